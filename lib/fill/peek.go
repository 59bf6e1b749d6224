package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/upstream"
)

// peekLimit bounds the reading of one list from one source.
const peekLimit = 5 * time.Minute

// Peek is Images for a store that may lack the room for a release's image: what is not held is read
// from the peers or else the origin, and nothing is stored.
func (r *Releases) Peek(ctx context.Context, release Release, sources Sources) ([]imageset.Ref, error) {
	return release.images(ctx, func(ctx context.Context, kind imageset.Kind, image imageset.Ref, listedIn string) ([]imageset.Ref, error) {
		refs, err := r.list(ctx, kind, image, listedIn)
		// A tag that is held says which image is meant, whatever a source has under it.
		reference := cmp.Or(string(localDigest(r.store, image)), image.Tag)
		for _, source := range []*Source{sources.Peers, sources.Origin} {
			if source == nil || !errors.Is(err, ErrNotHeld) {
				continue
			}
			from, name := source.route(image.Repository)
			refs, err = remote{from, name}.list(ctx, kind, reference, listedIn)
			if err != nil && !errors.Is(err, imageset.ErrNoList) {
				err = fmt.Errorf("%w, and not read from elsewhere: %w", ErrNotHeld, err)
			}
		}
		return refs, err
	})
}

// remote is a repository of a source.
type remote struct {
	upstream.Source
	name string
}

func (r remote) list(ctx context.Context, kind imageset.Kind, reference, listedIn string) ([]imageset.Ref, error) {
	ctx, cancel := context.WithTimeout(ctx, peekLimit)
	defer cancel()
	// Closing a layer that does not match its digest sets unverified: a list read from it could give away
	// images that must stay.
	var unverified error
	platforms, err := imageReader{
		manifest: func(reference string) ([]byte, error) {
			fetched, err := r.Manifest(ctx, r.name, reference)
			return fetched.Body, err
		},
		check: func(digest.Digest) error { return nil },
		open: func(layer digest.Digest) (io.ReadCloser, error) {
			body, err := r.Blob(ctx, r.name, layer, oci.Range{})
			if err != nil {
				return nil, err
			}
			sum := digest.SHA256.Digester()
			return &checkedLayer{Reader: io.TeeReader(body, sum.Hash()), body: body, sum: sum, want: layer, unverified: &unverified}, nil
		},
	}.filesystems(reference, 1)
	if err != nil {
		return nil, err
	}
	refs, err := imageset.List(ctx, kind, listedIn, platforms)
	if unverified != nil {
		return nil, unverified
	}
	return refs, err
}

// checkedLayer is compared with its digest when it is closed, since an archive ends before its blob does.
type checkedLayer struct {
	io.Reader
	body       io.Closer
	sum        digest.Digester
	want       digest.Digest
	unverified *error
}

func (l *checkedLayer) Close() error {
	if _, err := io.Copy(io.Discard, l.Reader); err != nil {
		*l.unverified = fmt.Errorf("layer %s: %w", l.want, err)
	} else if l.sum.Digest() != l.want {
		*l.unverified = fmt.Errorf("layer %s does not match its digest", l.want)
	}
	return l.body.Close()
}
