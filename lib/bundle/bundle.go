// Package bundle reads `d8 mirror` bundles, and OCI layouts or their tars, in place. Nothing is unpacked.
package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

// Limits on one bundle. A release has some 500 images in a few thousand files.
const (
	MaxFiles     = 1_000_000
	MaxIndexSize = 32 << 20
	// MaxManifestBytes bounds all manifests together, which are held in memory.
	MaxManifestBytes = 256 << 20
)

// What can be wrong with the bytes of a bundle.
var (
	ErrTruncated = errors.New("the bundle is truncated")
	ErrDamaged   = errors.New("the bundle is damaged")
)

// Options say where images go that do not say so themselves. All paths are relative to the primary's.
type Options struct {
	// Repository is that of a plain OCI layout. With several layouts it is put before their paths.
	Repository string
	// From is host/path: an image that is named below it keeps the rest of its name.
	From string
	// ModulesPath replaces "modules", for the modules of another source.
	ModulesPath string
}

// Manifest is a manifest or an index that matches its digest.
type Manifest struct {
	Digest    digest.Digest
	MediaType string
	Body      []byte
	Children  []*Manifest
	Blobs     []*Blob
}

// walk visits the manifest and all below it, less those already visited.
func (m *Manifest) walk(visited map[*Manifest]bool, visit func(*Manifest)) {
	if visited[m] {
		return
	}
	visited[m] = true
	visit(m)
	for _, child := range m.Children {
		child.walk(visited, visit)
	}
}

// Image is an entry of a layout, at its place below the primary's path.
type Image struct {
	Repository string
	// Tag is empty for an image that a plain layout does not name. `d8 mirror` tags those with their digest.
	Tag string
	*Manifest
}

// Named reports whether the image has a tag that says more than its digest.
func (i Image) Named() bool { return i.Tag != "" && i.Tag != i.Digest.Encoded() }

// Ref names the image by its tag, or else by its digest.
func (i Image) Ref() imageset.Ref {
	if i.Tag != "" {
		return imageset.Ref{Repository: i.Repository, Tag: i.Tag}
	}
	return imageset.Ref{Repository: i.Repository, Digest: i.Digest}
}

// Blob is a layer or a config.
type Blob struct {
	manifest.Ref
	// Repository is that of the first image that names it.
	Repository string
	// Copies has at least one, since each layout has its own. Their content has not been checked.
	Copies []*File
}

// Bundle has all the parts that its images name, each at its stated size. It must be closed.
type Bundle struct {
	// Images are sorted by name.
	Images []Image
	// Blobs are distinct, in the order of the files.
	Blobs []*Blob
	// Catalogues holds, for each repository such as "modules", the names of what the bundle has below it.
	Catalogues map[string][]string
	// Unplaced, if set, says that the options do not give each image a repository, so it cannot be pushed.
	Unplaced error
	// Warnings tell of what was left out.
	Warnings []string

	open []io.Closer
}

// Open reads the directories, tars or chunks at paths as one bundle. It checks all but the content of blobs.
func Open(ctx context.Context, paths []string, options Options) (_ *Bundle, err error) {
	b := &Bundle{Catalogues: map[string][]string{}}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if options, err = options.clean(); err != nil {
		return nil, err
	}
	volumes, err := b.openVolumes(ctx, paths)
	if err != nil {
		return nil, err
	}
	if err := newReader(b, options).read(ctx, volumes); err != nil {
		return nil, err
	}
	return b, nil
}

// Close releases the files, which were only read.
func (b *Bundle) Close() {
	for _, file := range b.open {
		_ = file.Close()
	}
}

// Digests counts the distinct manifests that a push puts in the store, and those of them that the layouts list.
// The rest are parts of indexes. The store counts them too, so with the smaller number as expectedDigests it
// would seem complete too early.
func (b *Bundle) Digests() (all, listed int) {
	visited, distinct := map[*Manifest]bool{}, map[*Manifest]bool{}
	for _, image := range b.Images {
		distinct[image.Manifest] = true
		image.walk(visited, func(*Manifest) {})
	}
	return len(visited), len(distinct)
}

// Size returns the bytes of the distinct blobs, which the store needs room for, and those of all their copies.
func (b *Bundle) Size() (distinct, all int64) {
	for _, blob := range b.Blobs {
		distinct, all = distinct+blob.Size, all+blob.Size*int64(len(blob.Copies))
	}
	return distinct, all
}

// Verify checks every copy of every blob against its digest. progress hears of the bytes read, concurrently.
func (b *Bundle) Verify(ctx context.Context, parallel int, progress func(bytes int64)) error {
	var buffers oci.Buffers
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, blob := range b.Blobs {
		for _, file := range blob.Copies {
			group.Go(func() error { return file.Verify(ctx, blob.Digest, &buffers, progress) })
		}
	}
	return group.Wait()
}

// Summary is what `kubectl registry bundle inspect` shows.
type Summary struct {
	Repositories    []Repository `json:"repositories"`
	Blobs           int          `json:"blobs"`
	Size            int64        `json:"size"`
	ExpectedDigests int          `json:"expectedDigests"`
	// ListedDigests leaves out the parts of indexes.
	ListedDigests int `json:"listedDigests"`
}

// Repository is one repository of a Summary.
type Repository struct {
	Name    string   `json:"name"`
	Digests int      `json:"digests"`
	Tags    []string `json:"tags"`
}

// Summary counts the bundle's content.
func (b *Bundle) Summary() Summary {
	summary := Summary{Blobs: len(b.Blobs)}
	summary.ExpectedDigests, summary.ListedDigests = b.Digests()
	summary.Size, _ = b.Size()
	repositories, seen := map[string]Repository{}, map[imageset.Ref]bool{}
	for _, image := range b.Images {
		repository, known := repositories[image.Repository]
		if !known {
			repository = Repository{Name: image.Repository, Tags: []string{}}
		}
		if ref := (imageset.Ref{Repository: image.Repository, Digest: image.Digest}); !seen[ref] {
			seen[ref] = true
			repository.Digests++
		}
		if image.Named() {
			repository.Tags = append(repository.Tags, image.Tag)
		}
		repositories[image.Repository] = repository
	}
	summary.Repositories = slices.SortedFunc(maps.Values(repositories), func(a, b Repository) int { return cmp.Compare(a.Name, b.Name) })
	return summary
}

func (b *Bundle) warn(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}
