package fill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// partsAtOnce is how many layers of one image, or images of one index, are copied side by side.
const partsAtOnce = 4

// Batch is a number of copies that slow down and give up together.
type Batch struct {
	store      *store.Store
	downloaded func(bytes int64)
	pace       store.Pace

	mu        sync.Mutex
	throttles map[upstream.Source]*throttle
	// refusal is the first write that the store refused. Asking sources for more would be in vain.
	refusal error
}

// request makes one request to a source, in its turn and with retries.
func (b *Batch) request(ctx context.Context, source *Source, repository string, send func(from upstream.Source, name string) error) error {
	from, name := source.route(repository)
	b.mu.Lock()
	t, refusal := b.throttles[from], b.refusal
	if t == nil {
		t = newThrottle(func() bool { return b.store.LiveMisses() > 0 })
		b.throttles[from] = t
	}
	b.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	err := t.do(ctx, func() error { return send(from, name) })
	if _, refused := errors.AsType[*store.Refusal](err); refused {
		b.mu.Lock()
		b.refusal = err
		b.mu.Unlock()
	}
	return err
}

// Image makes an image whole in the store, asking source only for the parts that are not there.
func (b *Batch) Image(ctx context.Context, source *Source, repository string, dgst digest.Digest) error {
	return b.image(ctx, source, repository, dgst, 1)
}

func (b *Batch) image(ctx context.Context, source *Source, repository string, dgst digest.Digest, depth int) error {
	if b.store.Whole(Stored(repository), dgst) == nil {
		return nil
	}
	if held, err := b.store.Manifest(Stored(repository), "", dgst); err == nil {
		return b.complete(ctx, source, repository, "", held.Body, depth)
	}
	body, err := b.manifest(ctx, source, repository, string(dgst))
	if err != nil {
		return err
	}
	return b.complete(ctx, source, repository, "", body, depth)
}

func (b *Batch) manifest(ctx context.Context, source *Source, repository, reference string) (body []byte, err error) {
	err = b.request(ctx, source, repository, func(from upstream.Source, name string) error {
		fetched, err := from.Manifest(ctx, name, reference)
		body = fetched.Body
		return err
	})
	return body, err
}

// complete copies all that a manifest names, and then stores it.
func (b *Batch) complete(ctx context.Context, source *Source, repository, tag string, body []byte, depth int) error {
	parsed, err := manifest.Parse(body)
	if err != nil {
		return err
	}
	if parsed.IsIndex() && depth >= manifest.MaxDepth {
		return errTooDeep
	}
	// One failure does not cancel the rest: what arrives now need not be fetched next time.
	var parts errgroup.Group
	parts.SetLimit(partsAtOnce)
	children := make([]error, len(parsed.Children))
	for i, child := range parsed.Children {
		parts.Go(func() error {
			children[i] = b.image(ctx, source, repository, child.Digest, depth+1)
			return children[i]
		})
	}
	for _, blob := range parsed.Blobs {
		parts.Go(func() error { return b.blob(ctx, source, repository, blob) })
	}
	err = parts.Wait()
	if parsed.IsIndex() && errors.Is(err, upstream.ErrNotFound) {
		// A registry may hold only some platforms of an index. Those should still pull from here.
		if _, known := b.store.Tag(Stored(repository), tag); !known {
			if _, putErr := b.store.PutManifest(ctx, Stored(repository), tag, body, store.PulledThrough); putErr != nil {
				return putErr
			}
		}
		// Not found lets the upstream go, so it is the verdict only once all that the source has is here.
		for _, failed := range children {
			if failed != nil && !errors.Is(failed, upstream.ErrNotFound) {
				return failed
			}
		}
	}
	if err != nil {
		return err
	}
	_, err = b.store.PutManifest(ctx, Stored(repository), tag, body, store.Copied)
	return err
}

func (b *Batch) blob(ctx context.Context, source *Source, repository string, ref manifest.Ref) error {
	if _, err := b.store.Link(Stored(repository), ref.Digest); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	err := b.request(ctx, source, repository, func(from upstream.Source, name string) error {
		open := func(ctx context.Context) (io.ReadCloser, int64, error) {
			blob, err := from.Blob(ctx, name, ref.Digest, oci.Range{})
			if err != nil {
				return nil, 0, err
			}
			return blob, ref.Size, nil
		}
		downloaded, err := b.store.Fetch(ctx, Stored(repository), ref.Digest, open, b.pace)
		if reply, ok := errors.AsType[*oci.Error](err); ok && reply.Code == oci.UpstreamFailed {
			// The store has discredited the source of the wrong bytes, so the next try starts at a mirror.
			return fmt.Errorf("%w: %w", upstream.ErrUnreachable, err)
		}
		if downloaded {
			b.downloaded(ref.Size)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("blob %s: %w", ref.Digest, err)
	}
	return nil
}
