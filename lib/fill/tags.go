package fill

import (
	"cmp"
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// A tag gets a new stamp only for a value that the upstream has just given. Under a new stamp, what
// another replica has merely kept would win over the later values of the rest.

// tag points a tag at what the origin has under it, once that image is whole here.
func (b *Batch) tag(ctx context.Context, origin *Source, ref imageset.Ref) error {
	confirming := ctx
	if origin.Leader {
		confirming = upstream.WithHeader(ctx, cache.Confirming.Header())
	}
	known, ok := b.store.Tag(Stored(ref.Repository), ref.Tag)
	if !ok {
		body, err := b.manifest(confirming, origin, ref.Repository, ref.Tag)
		if err == nil {
			return b.complete(ctx, origin, ref.Repository, ref.Tag, body, 1)
		}
		if !origin.Leader || !errors.Is(err, upstream.ErrNotFound) {
			return err
		}
		lastKnown, err := b.resolve(upstream.WithHeader(ctx, cache.Held.Header()), origin, ref)
		if err != nil {
			return err
		}
		return b.borrow(ctx, origin, ref, lastKnown)
	}
	current, err := b.resolve(confirming, origin, ref)
	// An image whose tag has left the source may still be there by its digest.
	if current == known.Digest || errors.Is(err, upstream.ErrNotFound) {
		return b.Image(ctx, origin, ref.Repository, known.Digest)
	}
	if err != nil {
		return err
	}
	if err := b.Image(ctx, origin, ref.Repository, current); err != nil {
		return err
	}
	return b.point(ctx, ref, current, store.Copied)
}

func (b *Batch) resolve(ctx context.Context, source *Source, ref imageset.Ref) (dgst digest.Digest, err error) {
	err = b.request(ctx, source, ref.Repository, func(from upstream.Source, name string) error {
		descriptor, err := from.Resolve(ctx, name, ref.Tag)
		dgst = descriptor.Digest
		return err
	})
	return dgst, err
}

// takeTag points a tag at a peer's value. A cached one keeps the stamp of the peer's record. A pushed one
// gets its record by replication.
func (b *Batch) takeTag(ctx context.Context, peers *Source, ref imageset.Ref, offered digest.Digest, record store.TagRecord) error {
	if err := b.Image(ctx, peers, ref.Repository, offered); err != nil {
		return err
	}
	if err := b.point(ctx, ref, offered, store.Borrowed); err != nil || record.Digest != offered || record.Pushed {
		return err
	}
	return b.store.ApplyTag(Stored(ref.Repository), record)
}

// borrow copies what other replicas have of an image, whole or not, and tags it with no stamp if that has
// brought its manifest here.
func (b *Batch) borrow(ctx context.Context, replicas *Source, ref imageset.Ref, dgst digest.Digest) error {
	err := b.Image(ctx, replicas, ref.Repository, dgst)
	tagErr := b.point(ctx, ref, dgst, store.Borrowed)
	return cmp.Or(err, tagErr)
}

// point points ref's tag at a manifest that the store holds.
func (b *Batch) point(ctx context.Context, ref imageset.Ref, dgst digest.Digest, arrival store.Arrival) error {
	held, err := b.store.Manifest(Stored(ref.Repository), "", dgst)
	if err == nil {
		_, err = b.store.PutManifest(ctx, Stored(ref.Repository), ref.Tag, held.Body, arrival)
	}
	return err
}
