package fill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
)

// rememberedLists is far more than the releases and modules of one cluster.
const rememberedLists = 1024

// ErrNotHeld says that an image is not whole in the store, so what it lists is not known.
var ErrNotHeld = errors.New("not whole in the store")

// Releases reads what the release images in a store list, each image once.
type Releases struct {
	store *store.Store
	// reading lets one image be unpacked at a time.
	reading sync.Mutex
	lists   *lru.Cache[listKey, list]
}

type listKey struct {
	kind       imageset.Kind
	repository string
	digest     digest.Digest
}

type list struct {
	refs []imageset.Ref
	err  error
}

// NewReleases returns a reader of the releases in s.
func NewReleases(s *store.Store) *Releases {
	lists, _ := lru.New[listKey, list](rememberedLists) // fails only for a size below one
	return &Releases{store: s, lists: lists}
}

// Images returns the images that make up a release, its own first. With an error it returns those that
// are known: for ErrNotHeld, the last of them is the one to fetch next.
func (r *Releases) Images(ctx context.Context, release Release) ([]imageset.Ref, error) {
	return release.images(ctx, r.list)
}

// listReader returns what an image lists. Those images lie in the repository listedIn.
type listReader func(ctx context.Context, kind imageset.Kind, image imageset.Ref, listedIn string) ([]imageset.Ref, error)

func (release Release) images(ctx context.Context, list listReader) ([]imageset.Ref, error) {
	carriers := []imageset.Ref{release.Image}
	listed, err := list(ctx, release.Kind, release.Image, release.Image.Repository)
	if errors.Is(err, imageset.ErrNoList) {
		installer := imageset.Ref{Repository: imageset.InstallerRepository, Tag: release.Image.Tag}
		carriers = append(carriers, installer)
		noList := err
		if listed, err = list(ctx, imageset.Installer, installer, release.Image.Repository); err != nil {
			err = fmt.Errorf("%w; %s: %w", noList, installer, err)
		}
	}
	if err != nil {
		return carriers, fmt.Errorf("%s: %w", release.Key, err)
	}
	return append(carriers, listed...), nil
}

func (r *Releases) list(ctx context.Context, kind imageset.Kind, image imageset.Ref, listedIn string) ([]imageset.Ref, error) {
	dgst := localDigest(r.store, image)
	key := listKey{kind: kind, repository: listedIn, digest: dgst}
	if known, ok := r.lists.Get(key); ok {
		return known.refs, known.err
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	if dgst == "" || r.store.Whole(Stored(image.Repository), dgst) != nil {
		return nil, ErrNotHeld
	}
	platforms, err := r.filesystems(ctx, Stored(image.Repository), dgst)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotHeld
	} else if err != nil {
		return nil, err
	}
	refs, err := imageset.List(ctx, kind, listedIn, platforms)
	// The layers match their digests, so short of a failing disk the outcome is the image's for good.
	if ctx.Err() == nil && !errors.Is(err, store.ErrNotFound) {
		r.lists.Add(key, list{refs: refs, err: err})
	}
	return refs, err
}

// filesystems returns a held image's layers. It verifies them first: a list read from a damaged layer
// could make a store look full.
func (r *Releases) filesystems(ctx context.Context, repository string, dgst digest.Digest) ([]imageset.Filesystem, error) {
	return imageReader{
		manifest: func(reference string) ([]byte, error) {
			content, err := r.store.Manifest(repository, "", digest.Digest(reference))
			return content.Body, err
		},
		check: func(layer digest.Digest) error { return r.store.Verify(ctx, layer, nil) },
		open:  func(layer digest.Digest) (io.ReadCloser, error) { return r.store.Reader(repository, layer) },
	}.filesystems(string(dgst), 1)
}

// localDigest returns what ref stands for in the store, or "" for a tag that it does not have.
func localDigest(s *store.Store, ref imageset.Ref) digest.Digest {
	if ref.Tag == "" {
		return ref.Digest
	}
	record, _ := s.Tag(Stored(ref.Repository), ref.Tag)
	return record.Digest
}
