package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	chunkName = regexp.MustCompile(`(?i)^(.+)\.([0-9]{4,9})\.chunk$`)
	// ignoredName is for what `d8 mirror pull`, people and their desktops leave beside a bundle.
	ignoredName = regexp.MustCompile(`(?i)^\.|\.(gostsum|tmp|md5|sha256|sha256sum|txt|log)$|^(deckhousereleases\.yaml|thumbs\.db|desktop\.ini|sha256sums|md5sums|lost\+found|__macosx|system volume information|\$recycle\.bin)$`)
	// strayName is for a part of a bundle that was compressed, split by another tool or not fully downloaded.
	strayName = regexp.MustCompile(`(?i)\.tar\.|\.tgz$|\.chunk`)
)

// volume is a tar, or a directory with layouts in it.
type volume struct {
	name  string
	files []*File
}

func (b *Bundle) openVolumes(ctx context.Context, paths []string) (volumes []volume, err error) {
	var tars, trees []string
	for _, path := range paths {
		if filepath.Base(path) == indexFile {
			path = filepath.Dir(path)
		}
		info, err := os.Stat(path)
		switch match := chunkName.FindStringSubmatch(path); {
		case match != nil && err == nil:
			tars = append(tars, filepath.Clean(match[1])+chunked)
		case errors.Is(err, fs.ErrNotExist) && exists(path+".0000.chunk"):
			tars = append(tars, filepath.Clean(path)+chunked)
		case path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a file: a bundle is read in place, and cannot come from a pipe", path)
		case err != nil:
			return nil, err
		case info.IsDir():
			found, isTree, err := b.lookInto(path)
			if err != nil {
				return nil, err
			}
			if tars = append(tars, found...); isTree {
				trees = append(trees, filepath.Clean(path))
			}
		case !ignoredName.MatchString(filepath.Base(path)) || len(paths) == 1:
			tars = append(tars, filepath.Clean(path))
		}
	}
	room := MaxFiles
	for _, name := range slices.Concat(slices.Compact(slices.Sorted(slices.Values(tars))), trees) {
		read := b.readTar
		if slices.Contains(trees, name) {
			read = readTree
		}
		v, err := read(ctx, name, room)
		if err != nil {
			return nil, err
		}
		volumes, room = append(volumes, v), room-len(v.files)
	}
	return volumes, nil
}

// chunked ends the name of a tar that is in chunks.
const chunked = ".*.chunk"

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lookInto lists the tars of a directory. One with none, or with an index.json, is a tree of layouts.
func (b *Bundle) lookInto(dir string) (tars []string, isTree bool, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil || exists(filepath.Join(dir, indexFile)) {
		return nil, true, err
	}
	var others []string
	for _, entry := range entries {
		name := entry.Name()
		switch match := chunkName.FindStringSubmatch(name); {
		case ignoredName.MatchString(name):
		case match != nil:
			tars = append(tars, filepath.Join(dir, match[1])+chunked)
		case strings.EqualFold(filepath.Ext(name), ".tar") && !entry.IsDir():
			tars = append(tars, filepath.Join(dir, name))
		case strayName.MatchString(name) && !strings.ContainsAny(name, ":"):
			return nil, false, fmt.Errorf("%s is neither a tar nor a chunk of one: decompress it, finish copying it, or move it away", filepath.Join(dir, name))
		default:
			others = append(others, name)
		}
	}
	if len(tars) > 0 && len(others) > 0 {
		b.warn("%s holds more than tars, and these are left out: %.300s", dir, strings.Join(others, ", "))
	}
	return tars, len(tars) == 0, nil
}

// openChunks opens a tar, or all its chunks in order.
func (b *Bundle) openChunks(name string) (parts chunks, err error) {
	paths := []string{name}
	if whole, split := strings.CutSuffix(name, chunked); split {
		if paths, err = chunksOf(whole); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		b.open = append(b.open, file)
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		parts = append(parts, chunk{file, info.Size()})
	}
	return parts, nil
}

func chunksOf(tar string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(tar))
	if err != nil {
		return nil, err
	}
	numbered := map[int]string{}
	for _, entry := range entries {
		if match := chunkName.FindStringSubmatch(entry.Name()); match != nil && match[1] == filepath.Base(tar) {
			// The pattern allows only what fits.
			number, _ := strconv.Atoi(match[2])
			numbered[number] = filepath.Join(filepath.Dir(tar), entry.Name())
		}
	}
	paths := make([]string, len(numbered))
	for i := range paths {
		if paths[i] = numbered[i]; paths[i] == "" {
			return nil, fmt.Errorf("%w: %s.%04d.chunk is missing", ErrTruncated, tar, i)
		}
	}
	return paths, nil
}

func errTooManyFiles(name string) error {
	return fmt.Errorf("%s takes the bundle past its limit of %d files", name, MaxFiles)
}

func readTree(ctx context.Context, dir string, room int) (volume, error) {
	v, tree := volume{name: dir}, os.DirFS(dir)
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path != "." && ignoredName.MatchString(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		case len(v.files) >= room:
			return errTooManyFiles(dir)
		}
		// A link is followed. One that leads nowhere is as good as absent.
		if info, err := fs.Stat(tree, path); err == nil && info.Mode().IsRegular() {
			v.files = append(v.files, &File{dir, path, info.Size(), func() (io.ReadCloser, error) { return tree.Open(path) }})
		}
		return ctx.Err()
	})
	if err != nil {
		err = fmt.Errorf("read %s: %w", dir, err)
	}
	return v, err
}
