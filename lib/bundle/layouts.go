package bundle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

const indexFile = v1.ImageIndexFile

var (
	blobPath   = regexp.MustCompile(`^(?:(.*)/)?blobs/(sha256|sha384|sha512)/([0-9a-f]+)$`)
	moduleName = regexp.MustCompile(`^module-(.+?)\.tar(\.\*\.chunk)?$`)
)

// layout is a directory with an index.json.
type layout struct {
	index *File
	// dir is its path, which in a bundle of `d8 mirror` is its repository.
	dir     string
	entries []v1.Descriptor
}

// reader turns volumes into a bundle's images.
type reader struct {
	*Bundle
	options Options
	// files holds every copy of each blob and manifest, and order ranks their digests by place.
	files         map[digest.Digest][]*File
	order         map[digest.Digest]int
	manifests     map[digest.Digest]*Manifest
	manifestBytes int64
	blobs         map[digest.Digest]*Blob
	images        map[imageset.Ref]Image
	// sources holds the outside name that each repository was given to.
	sources map[string]string
}

func newReader(b *Bundle, options Options) *reader {
	return &reader{
		Bundle: b, options: options, files: map[digest.Digest][]*File{}, order: map[digest.Digest]int{},
		manifests: map[digest.Digest]*Manifest{}, blobs: map[digest.Digest]*Blob{}, images: map[imageset.Ref]Image{}, sources: map[string]string{},
	}
}

func (r *reader) read(ctx context.Context, volumes []volume) error {
	var layouts []layout
	for _, v := range volumes {
		found, err := r.scan(ctx, v)
		if err != nil {
			return err
		}
		layouts = append(layouts, found...)
	}
	for _, l := range layouts {
		if err := r.add(ctx, l, len(layouts) == 1); err != nil {
			return err
		}
	}
	if len(r.images) == 0 {
		return errors.New("the bundle holds no images")
	}
	for _, ref := range slices.SortedFunc(maps.Keys(r.images), imageset.Compare) {
		r.Images = append(r.Images, r.images[ref])
	}
	// An image that lost its tag to a later one is not pushed, and neither are its blobs.
	wanted, visited := map[*Blob]bool{}, map[*Manifest]bool{}
	for _, image := range r.Images {
		image.walk(visited, func(m *Manifest) {
			for _, blob := range m.Blobs {
				if !wanted[blob] {
					wanted[blob], blob.Repository = true, image.Repository
				}
			}
		})
	}
	r.Blobs = slices.SortedFunc(maps.Keys(wanted), func(a, b *Blob) int { return cmp.Compare(r.order[a.Digest], r.order[b.Digest]) })
	return nil
}

// scan notes a volume's blobs and returns its layouts.
func (r *reader) scan(ctx context.Context, v volume) (layouts []layout, err error) {
	// begun holds the directories with some part of a layout.
	begun := map[string]bool{}
	for _, file := range v.files {
		if match := blobPath.FindStringSubmatch(file.Path); match != nil {
			dgst := digest.Digest(match[2] + ":" + match[3])
			begun[match[1]], r.order[dgst] = true, cmp.Or(r.order[dgst], len(r.order)+1)
			r.files[dgst] = append(r.files[dgst], file)
		} else if dir, name := path.Split(file.Path); name == v1.ImageLayoutFile {
			begun[strings.TrimSuffix(dir, "/")] = true
		} else if name == indexFile {
			l := layout{index: file, dir: strings.TrimSuffix(dir, "/")}
			if l.entries, err = readIndex(ctx, file); err != nil {
				return nil, err
			}
			layouts = append(layouts, l)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(begun)) {
		if !slices.ContainsFunc(layouts, func(l layout) bool { return l.dir == dir }) {
			return nil, fmt.Errorf("%w: %s has part of a layout but no %.300q", ErrTruncated, v.name, path.Join(dir, indexFile))
		}
	}
	if len(layouts) == 0 {
		return nil, r.noLayout(v)
	}
	// Older releases of d8 left the module's path out of its tar.
	if match := moduleName.FindStringSubmatch(filepath.Base(v.name)); match != nil && !slices.ContainsFunc(layouts, layout.isBelowModules) {
		for i := range layouts {
			if layouts[i].fromMirror() {
				layouts[i].dir = path.Join(modulesPath, match[1], layouts[i].dir)
			}
		}
	}
	return layouts, nil
}

func (r *reader) noLayout(v volume) error {
	hint := ""
	for _, file := range v.files {
		switch {
		case path.Base(file.Path) == "manifest.json":
			hint = "; for the older format of `docker save`, convert it with `skopeo copy docker-archive:FILE oci:DIR`"
		case hint == "" && (strings.HasSuffix(file.Path, ".tar") || chunkName.MatchString(file.Path)):
			hint = fmt.Sprintf("; it holds %.300q, so unpack it or name that directory", file.Path)
		}
	}
	// d8 writes an empty tar for a kind of content that it found none of.
	if len(v.files) == 0 {
		r.warn("%s is empty", v.name)
		return nil
	}
	return fmt.Errorf("%s holds no OCI layout, which is a directory with an %s%s", v.name, indexFile, hint)
}

func readIndex(ctx context.Context, file *File) ([]v1.Descriptor, error) {
	body, err := file.readAll(ctx, MaxIndexSize)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(body) {
		return nil, fmt.Errorf("%w: %s is not in UTF-8", ErrDamaged, file)
	}
	var index v1.Index
	// No digest covers this file, so an editor may have saved it.
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &index); err != nil {
		return nil, fmt.Errorf("%w: %s is not an index in JSON: %w", ErrDamaged, file, err)
	}
	if index.SchemaVersion != 2 {
		return nil, fmt.Errorf("%w: %s has schemaVersion %d, not 2", ErrDamaged, file, index.SchemaVersion)
	}
	return index.Manifests, nil
}

func (r *reader) add(ctx context.Context, l layout, alone bool) error {
	fromMirror := l.fromMirror()
	for _, entry := range l.entries {
		if fromMirror && entry.Annotations[shortTag] == "" {
			r.warn("%.80s of %s has no tag, and is left out as `d8 mirror push` would", entry.Digest, l.index)
			continue
		}
		image, err := r.place(l, entry, alone)
		if err != nil {
			return fmt.Errorf("%s: %w", l.index, err)
		}
		if image.Manifest, err = r.manifest(ctx, l.index, manifest.Ref{Digest: entry.Digest, Size: entry.Size}, 1); err != nil {
			return err
		}
		if earlier, taken := r.images[image.Ref()]; taken && earlier.Digest != image.Digest && r.Unplaced == nil {
			r.warn("%s is in the bundle twice; the later one, %s, wins", image.Ref(), image.Digest)
		}
		r.images[image.Ref()] = image
	}
	return nil
}

// copies returns the files of what owner names, which all have the stated size.
func (r *reader) copies(owner *File, ref manifest.Ref) ([]*File, error) {
	if _, err := oci.ParseDigest(string(ref.Digest)); err != nil {
		return nil, fmt.Errorf("%w: %s names the invalid digest %.100q", ErrDamaged, owner, ref.Digest)
	}
	files := r.files[ref.Digest]
	if len(files) == 0 {
		return nil, fmt.Errorf("%w: %s names %s, which is not there", ErrTruncated, owner, ref.Digest)
	}
	for _, file := range files {
		if kind := ErrDamaged; file.Size != ref.Size {
			if file.Size < ref.Size {
				kind = ErrTruncated
			}
			return nil, fmt.Errorf("%w: %s has %d bytes, not %d", kind, file, file.Size, ref.Size)
		}
	}
	return files, nil
}

func (r *reader) manifest(ctx context.Context, owner *File, ref manifest.Ref, depth int) (*Manifest, error) {
	files, err := r.copies(owner, ref)
	if err != nil {
		return nil, err
	}
	if known := r.manifests[ref.Digest]; known != nil {
		return known, nil
	}
	if depth > manifest.MaxDepth {
		return nil, fmt.Errorf("%s: indexes are nested more than %d deep", owner, manifest.MaxDepth)
	}
	m := &Manifest{Digest: ref.Digest}
	for _, file := range files {
		if m.Body, err = file.readAll(ctx, oci.MaxManifestSize); err != nil {
			return nil, err
		}
		if ref.Digest.Algorithm().FromBytes(m.Body) != ref.Digest {
			return nil, file.mismatch()
		}
	}
	if r.manifestBytes += ref.Size; r.manifestBytes > MaxManifestBytes {
		return nil, fmt.Errorf("the bundle's manifests pass their limit of %d bytes", MaxManifestBytes)
	}
	content, err := manifest.Parse(m.Body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0], err)
	}
	m.MediaType = content.MediaType
	for _, ref := range content.Children {
		child, err := r.manifest(ctx, files[0], ref, depth+1)
		if err != nil {
			return nil, err
		}
		m.Children = append(m.Children, child)
	}
	for _, ref := range content.Blobs {
		copies, err := r.copies(files[0], ref)
		if err != nil {
			return nil, err
		}
		r.blobs[ref.Digest] = cmp.Or(r.blobs[ref.Digest], &Blob{Ref: ref, Copies: copies})
		m.Blobs = append(m.Blobs, r.blobs[ref.Digest])
	}
	r.manifests[m.Digest] = m
	return m, nil
}
