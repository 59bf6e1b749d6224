package store

import (
	"bytes"
	"context"
	"io"
	"slices"

	"example.com/registry/lib/oci"
)

// maxTakeovers bounds how often one reply starts over, should it keep meeting fills that break.
const maxTakeovers = 3

// takeOver finishes a reply from the pull's own source, after the fill that it followed has failed.
// The client has had the bytes from start to offset, out of the fill's file.
func (b *arrivingBlob) takeOver(ctx context.Context, w io.Writer, failed flightState, start, offset, length int64) error {
	rest, err := b.flight.store.Pull(ctx, b.repository, b.flight.digest, b.source)
	if err != nil {
		return err
	}
	defer rest.Close()
	// The reply's length was made from the size that the fill's source stated.
	if b.size >= 0 && rest.Size() != b.size || rest.Size() >= 0 && rest.Size() < offset {
		return failed.err
	}
	if next, arriving := rest.(*arrivingBlob); arriving {
		next.takeovers = b.takeovers + 1
	}
	out := &sequel{w: w, sent: io.NewSectionReader(failed.blob.file, start, offset-start), left: offset - start}
	if err := rest.CopyTo(ctx, out, start, length); err != nil {
		return err
	}
	if out.left > 0 {
		return failed.err
	}
	return nil
}

// sequel passes on what follows the bytes that a client has had already. Those were never verified,
// so it fails unless the stream begins with the same.
type sequel struct {
	w    io.Writer
	sent io.Reader
	left int64
}

func (q *sequel) Write(p []byte) (int, error) {
	n := int(min(q.left, int64(len(p))))
	sent := make([]byte, min(n, NarrowBuffer))
	for part := range slices.Chunk(p[:n], NarrowBuffer) {
		if _, err := io.ReadFull(q.sent, sent[:len(part)]); err != nil {
			return 0, err
		}
		if !bytes.Equal(part, sent[:len(part)]) {
			return 0, oci.Errorf(oci.UpstreamFailed, "two sources sent different bytes")
		}
	}
	if q.left -= int64(n); n == len(p) {
		return n, nil
	}
	written, err := q.w.Write(p[n:])
	return n + written, err
}
