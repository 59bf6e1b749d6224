package cache

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/store"
)

// BlobSize answers a HEAD, without fetching the blob. The size is -1 if a source does not tell it.
func (c *Cache) BlobSize(ctx context.Context, reach Reach, repository string, dgst digest.Digest) (int64, error) {
	size, err := c.store.BlobSize(repository, dgst)
	if !errors.Is(err, store.ErrNotFound) {
		return size, err
	}
	route := c.route(reach, repository).withPeers()
	if len(route.hops) == 0 {
		return 0, err
	}
	// Blob would serve it from whichever repository holds it.
	if size, err := c.store.SizeAnywhere(dgst); err == nil {
		return size, nil
	}
	return ask(ctx, route, func(ctx context.Context, h hop) (int64, error) {
		return h.source.StatBlob(ctx, h.repository, dgst)
	})
}

// Blob opens a blob, which must be closed. If the stored copy turns out damaged on the way, the rest
// comes from the blob's sources.
func (c *Cache) Blob(ctx context.Context, reach Reach, repository string, dgst digest.Digest) (store.Blob, error) {
	blob, err := c.open(ctx, reach, repository, dgst)
	if err != nil || blob.Size() <= store.SmallBlob {
		return blob, err
	}
	return &mendingBlob{Blob: blob, reopen: func(ctx context.Context) (store.Blob, error) {
		return c.open(ctx, reach, repository, dgst)
	}}, nil
}

func (c *Cache) open(ctx context.Context, reach Reach, repository string, dgst digest.Digest) (store.Blob, error) {
	blob, err := c.store.OpenBlob(repository, dgst)
	if !errors.Is(err, store.ErrNotFound) {
		c.hits.Add(1)
		return blob, err
	}
	route := c.route(reach, repository).withPeers()
	if len(route.hops) == 0 {
		return nil, err
	}
	c.misses.Add(1)
	return c.store.Pull(ctx, repository, dgst, func(ctx context.Context) (io.ReadCloser, int64, error) {
		return openBlob(ctx, route, dgst)
	})
}

type mendingBlob struct {
	store.Blob
	reopen func(context.Context) (store.Blob, error)
}

func (b *mendingBlob) CopyTo(ctx context.Context, w io.Writer, offset, length int64) error {
	if length < 0 {
		length = b.Size() - offset
	}
	out := &countingWriter{Writer: w}
	damage := b.Blob.CopyTo(ctx, out, offset, length)
	if !errors.Is(damage, store.ErrUnreadable) {
		return damage
	}
	rest, err := b.reopen(ctx)
	if err != nil {
		return err
	}
	defer rest.Close()
	// The reply's length is out already, and a file that was adopted cut short gave a wrong one.
	if rest.Size() >= 0 && rest.Size() != b.Size() {
		return damage
	}
	return rest.CopyTo(ctx, w, offset+out.written, length-out.written)
}

type countingWriter struct {
	io.Writer
	written int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.written += int64(n)
	return n, err
}
