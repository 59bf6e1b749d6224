package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// spareAttempts is how many more tries than sources a transfer gets without gaining a byte.
const spareAttempts = 2

// Blob is Client.Blob with failover. When a transfer breaks or stalls, reading carries on at the
// same offset from the next source, or from the same one. Only tries that gain nothing are counted.
func (g *Group) Blob(ctx context.Context, repository string, dgst digest.Digest, part oci.Range) (*Blob, error) {
	t := &transfer{ctx: ctx, group: g, repository: repository, digest: dgst, size: -1, strikes: map[*member]int{}}
	if err := t.open(part); err != nil {
		return nil, err
	}
	first := t.current.value
	t.offset, t.left = first.Offset, first.Length
	t.startAudit(part)
	return &Blob{ReadCloser: t, Size: first.Size, Offset: first.Offset, Length: first.Length, discredit: t.discredit}, nil
}

// transfer reads a blob from as many sources as it takes. It is not safe for concurrent use.
type transfer struct {
	ctx        context.Context
	group      *Group
	repository string
	digest     digest.Digest
	// size and left are -1 while they are not known.
	size, offset, left int64

	// current has no value between a break and the next Read.
	current attempt[*Blob]
	used    []*member
	// breaks are those since the last byte, and strikes counts them by source.
	breaks  []*Error
	strikes map[*member]int
	// audit is set while the bytes are being hashed.
	audit digest.Verifier
	err   error
}

func (t *transfer) open(part oci.Range) error {
	size := t.size
	won, err := query[*Blob]{
		group:   t.group,
		blob:    t.digest,
		strikes: t.strikes,
		probe:   blobCheck(t.repository, t.digest),
		discard: func(blob *Blob) { closeBody(blob) },
		call: func(ctx context.Context, c *Client) (*Blob, error) {
			blob, err := c.Blob(ctx, t.repository, t.digest, part)
			if err != nil {
				return nil, err
			}
			if err := t.vet(c, blob, part, size); err != nil {
				closeBody(blob)
				return nil, err
			}
			return blob, nil
		},
	}.run(t.ctx)
	if err != nil {
		return err
	}
	t.current, t.size = won, max(size, won.value.Size)
	if !slices.Contains(t.used, won.member) {
		t.used = append(t.used, won.member)
	}
	return nil
}

// vet rejects a reply that cannot be the blob, before any of it is passed on.
func (t *transfer) vet(c *Client, blob *Blob, part oci.Range, size int64) error {
	if size >= 0 && blob.Size >= 0 && blob.Size != size {
		return c.unreachable(fmt.Errorf("the blob has %d bytes here and %d at another source", blob.Size, size))
	}
	limit := t.group.options.VerifyBelow
	if limit == 0 || part != (oci.Range{}) || blob.Size > limit {
		return nil
	}
	head, err := io.ReadAll(io.LimitReader(blob, limit+1))
	if err != nil {
		return err
	}
	if int64(len(head)) <= limit && t.digest.Algorithm().FromBytes(head) != t.digest {
		return c.unreachable(errWrongBytes)
	}
	blob.ReadCloser = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), blob.ReadCloser), blob.ReadCloser}
	return nil
}

func (t *transfer) Read(p []byte) (int, error) {
	for t.err == nil {
		if t.current.value == nil {
			t.err = t.resume()
			continue
		}
		started := time.Now()
		n, err := t.current.value.Read(p)
		t.auditBytes(p[:n], err == io.EOF) //nolint:errorlint // a wrapped io.EOF is a broken connection
		if n > 0 {
			t.offset += int64(n)
			t.left = max(t.left-int64(n), -1)
			t.breaks = nil
			clear(t.strikes)
		}
		if err == nil {
			return n, nil
		}
		if failure, ok := errors.AsType[*Error](err); ok {
			t.group.failed(t.current.member, failure, time.Since(started), blobCheck(t.repository, t.digest))
			t.breaks = append(t.breaks, failure)
			t.strikes[t.current.member]++
		} else {
			t.err = err
		}
		t.drop()
		if n > 0 {
			return n, t.err
		}
	}
	return 0, t.err
}

func (t *transfer) resume() error {
	if len(t.breaks) > len(t.group.members)+spareAttempts {
		return &GroupError{Failures: t.breaks}
	}
	if len(t.breaks) > len(t.group.members) {
		if err := pause(t.ctx, holdInterval); err != nil {
			return err
		}
	}
	err := t.open(oci.Range{Offset: t.offset, Length: max(t.left, 0)})
	if all, ok := errors.AsType[*GroupError](err); ok {
		// The break comes first: it is the cause, and keeps a blob that was there from passing as not found.
		all.Failures = append(t.breaks, all.Failures...)
	}
	return err
}

func (t *transfer) drop() {
	if t.current.value != nil {
		closeBody(t.current.value)
		t.current.release()
		t.current = attempt[*Blob]{}
	}
}

func (t *transfer) Close() error {
	t.drop()
	if t.audit != nil && t.offset > 0 {
		t.audit = nil
		go t.auditSize(context.WithoutCancel(t.ctx))
	}
	t.err = io.ErrClosedPipe
	return nil
}
