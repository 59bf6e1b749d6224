package cache

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/upstream"
)

// transfer reads a blob along a route. Each source resumes its own breaks; when one gives up, as a
// leader that dies does, the transfer carries on from the next at the same offset.
type transfer struct {
	ctx    context.Context
	route  route
	digest digest.Digest
	offset int64
	// opened ends with the blob that is being read.
	opened []*upstream.Blob
}

func openBlob(ctx context.Context, r route, dgst digest.Digest) (io.ReadCloser, int64, error) {
	t := &transfer{ctx: ctx, route: r, digest: dgst}
	if err := t.open(); err != nil {
		return nil, 0, err
	}
	return t, t.opened[0].Size, nil
}

func (t *transfer) open() error {
	tried := 0
	blob, err := ask(t.ctx, t.route, func(ctx context.Context, h hop) (*upstream.Blob, error) {
		tried++
		return h.source.Blob(ctx, h.repository, t.digest, oci.Range{Offset: t.offset})
	})
	t.route.hops = t.route.hops[tried:]
	if err == nil {
		t.opened = append(t.opened, blob)
	}
	return err
}

func (t *transfer) Read(p []byte) (int, error) {
	for {
		n, err := t.opened[len(t.opened)-1].Read(p)
		t.offset += int64(n)
		if err == nil || err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a broken connection, not the blob's end
			return n, err
		}
		if t.ctx.Err() != nil || t.open() != nil {
			return n, oci.Errorf(oci.UpstreamFailed, "the transfer broke off at byte %d: %v", t.offset, err)
		}
		if n > 0 {
			return n, nil
		}
	}
}

func (t *transfer) Close() (err error) {
	for _, blob := range t.opened {
		err = errors.Join(err, blob.Close())
	}
	return err
}

// Discredit is called by the store when the bytes do not match their digest.
func (t *transfer) Discredit() {
	for _, blob := range t.opened {
		blob.Discredit()
	}
}
