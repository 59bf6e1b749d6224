package imageset

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// MaxUnpackedLayerSize is how far into one layer a list is looked for.
	MaxUnpackedLayerSize = 16 << 30
	maxLinks             = 8
	maxZstdWindow        = 32 << 20

	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Layer is one layer of an image.
type Layer struct {
	MediaType string
	Open      func() (io.ReadCloser, error)
}

// Filesystem is the layers of an image for one platform, the lowest first.
type Filesystem []Layer

// entry is what the topmost layer that mentions a path says about it. The zero value is a removal.
type entry struct {
	exists  bool
	content []byte
	link    string
}

// read returns the content that the flattened filesystem has under those of the names that exist.
func (f Filesystem) read(ctx context.Context, names ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	targets := map[string]string{}
	for _, name := range names {
		targets[name] = name
	}
	for links := 0; len(targets) > 0; links++ {
		entries, err := f.lookUp(ctx, slices.Collect(maps.Values(targets)))
		if err != nil {
			return nil, err
		}
		for name, target := range targets {
			switch found := entries[target]; {
			case links > maxLinks || (links > 0 && !found.exists):
				return nil, fmt.Errorf("%s: %w: it is a link that leads to no file", name, ErrMalformedList)
			case found.link != "":
				targets[name] = found.link
				continue
			case found.exists:
				files[name] = found.content
			}
			delete(targets, name)
		}
	}
	return files, nil
}

func (f Filesystem) lookUp(ctx context.Context, open []string) (map[string]entry, error) {
	settled := map[string]entry{}
	for i, layer := range slices.Backward(f) {
		// Attestations ride in an index as images whose layers are not archives.
		if len(open) == 0 || !strings.Contains(layer.MediaType, "tar") {
			continue
		}
		if err := layer.scan(ctx, open, settled); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		open = slices.DeleteFunc(open, func(name string) bool { _, ok := settled[name]; return ok })
	}
	return settled, nil
}

// scan settles those of the names that the layer holds or hides.
func (l Layer) scan(ctx context.Context, names []string, settled map[string]entry) error {
	blob, err := l.Open()
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	unpacked, err := l.unpack(blob)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadLayer, err)
	}
	defer func() { _ = unpacked.Close() }()

	archive, total := tar.NewReader(unpacked), int64(0)
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrBadLayer, err)
		}
		if total += 512 + min(header.Size, MaxUnpackedLayerSize); total > MaxUnpackedLayerSize {
			return fmt.Errorf("%w: it unpacks to more than %d GiB", ErrBadLayer, MaxUnpackedLayerSize>>30)
		}
		name := clean(header.Name)
		if slices.Contains(names, name) {
			if settled[name], err = readEntry(header, archive); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		for _, wanted := range names {
			// A whiteout hides lower layers only, never a file of its own layer.
			if _, ok := settled[wanted]; !ok && hides(name, wanted) {
				settled[wanted] = entry{}
			}
		}
	}
	return ctx.Err()
}

func (l Layer) unpack(blob io.Reader) (io.ReadCloser, error) {
	switch {
	case strings.HasSuffix(l.MediaType, "gzip"):
		return gzip.NewReader(blob)
	case strings.HasSuffix(l.MediaType, "zstd"):
		decoder, err := zstd.NewReader(blob, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(blob), nil
	}
}

func readEntry(header *tar.Header, content io.Reader) (entry, error) {
	switch {
	case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
		return entry{exists: true, link: clean(path.Join(path.Dir(header.Name), header.Linkname))}, nil
	case header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink:
		return entry{exists: true, link: clean(header.Linkname)}, nil
	case header.Size > MaxListSize:
		return entry{}, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrListTooLarge, header.Size, MaxListSize)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return entry{}, fmt.Errorf("%w: %w", ErrBadLayer, err)
	}
	return entry{exists: true, content: data}, nil
}

// hides reports whether the archive member name is a whiteout that covers the file wanted.
func hides(name, wanted string) bool {
	directory, base := path.Split(name)
	if base == opaqueWhiteout {
		return strings.HasPrefix(wanted, directory)
	}
	hidden, ok := strings.CutPrefix(base, whiteoutPrefix)
	return ok && strings.HasPrefix(wanted+"/", directory+hidden+"/")
}

func clean(name string) string { return path.Clean("/" + name)[1:] }
