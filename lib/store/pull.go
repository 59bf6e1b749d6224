package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"
)

// A range cannot complete before its whole blob is verified. So that its client does not take the
// wait for a stall, its last trickleBytes go out one at a time, for as long as the download advances.
const (
	trickleBytes = 4096
	tricklePause = 2 * time.Second
)

// Pull opens a blob for a client, from source if the store lacks it. Concurrent pulls and fetches
// of a blob share one download, which outlives them by up to FlightLinger. A blob for which there
// is no room is streamed to each client and not kept.
func (s *Store) Pull(ctx context.Context, repository string, dgst digest.Digest, source Source) (Blob, error) {
	if err := checkNames(repository, dgst); err != nil {
		return nil, err
	}
	for joins := 0; ; joins++ {
		if size, held := s.heldSize(dgst); held {
			if blob, err := s.openStored(dgst, size); !errors.Is(err, ErrNotFound) {
				return blob, err
			}
		}
		f, started, err := s.board(repository, dgst, source, nil, true)
		if err != nil {
			return nil, err
		}
		if f == nil {
			continue
		}
		state, err := f.await(ctx, func(state flightState) bool { return state.blob != nil })
		if err == nil && state.err == nil {
			return &arrivingBlob{flight: f, repository: repository, size: state.size, source: source}, nil
		}
		f.leave(true)
		switch {
		case err != nil:
			return nil, err
		case OutOfRoom(state.err):
			return s.relay(ctx, dgst, source)
		case started || joins > 0:
			// A second failure is believed, or a crowd would ask a dead source one by one.
			return nil, state.err
		}
	}
}

// arrivingBlob follows a flight.
type arrivingBlob struct {
	flight     *flight
	size       int64
	source     Source
	repository string
	// takeovers counts the failed fills that the reply has followed before.
	takeovers int
}

func (b *arrivingBlob) Size() int64 { return b.size }

func (b *arrivingBlob) Close() { b.flight.leave(true) }

func (b *arrivingBlob) CopyTo(ctx context.Context, w io.Writer, offset, length int64) error {
	s := b.flight.store
	start, end := offset, rangeEnd(offset, length, b.size)
	// Until the blob is verified, the byte that would complete the reply stays back.
	last := end - 1
	free := last
	if end < b.size {
		free -= trickleBytes
	}
	var sentAt time.Time
	for seen := int64(0); ; {
		state, err := b.flight.await(ctx, func(state flightState) bool {
			return state.written > seen && min(state.written-1, last) > offset
		})
		switch {
		case err != nil:
			return err
		case OutOfRoom(state.err):
			rest, err := s.relay(ctx, b.flight.digest, b.source)
			if err != nil {
				return err
			}
			defer rest.Close()
			return rest.copyAfter(w, state.blob.file, state.written, offset, end)
		case state.err != nil && b.flight.forFill && b.takeovers < maxTakeovers:
			return b.takeOver(ctx, w, state, start, offset, length)
		case state.err != nil:
			return state.err
		case state.done:
			return copyRange(&s.reading, w, state.blob.file, offset, min(state.written, end)-offset)
		}
		seen = state.written
		limit := min(state.written-1, free)
		if limit <= offset {
			if time.Since(sentAt) < tricklePause {
				continue
			}
			limit = offset + 1
		}
		if err := copyRange(&s.reading, w, state.blob.file, offset, limit-offset); err != nil {
			return err
		}
		offset, sentAt = limit, time.Now()
	}
}

func copyRange(buffers *readBuffers, w io.Writer, file *os.File, offset, length int64) error {
	n, err := buffers.Copy(w, io.NewSectionReader(file, offset, length))
	if err == nil && n < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

func rangeEnd(offset, length, size int64) int64 {
	switch {
	case length >= 0:
		return offset + length
	case size >= 0:
		return size
	}
	return 1<<63 - 1
}

// relayedBlob passes a blob from its source to one client, and keeps nothing.
type relayedBlob struct {
	digest  digest.Digest
	body    io.ReadCloser
	size    int64
	buffers *readBuffers
}

func (s *Store) relay(ctx context.Context, dgst digest.Digest, source Source) (*relayedBlob, error) {
	body, size, err := source(ctx)
	if err != nil {
		return nil, err
	}
	return &relayedBlob{digest: dgst, body: body, size: size, buffers: &s.reading}, nil
}

func (b *relayedBlob) Size() int64 { return b.size }

func (b *relayedBlob) Close() { closeRead(b.body) }

func (b *relayedBlob) CopyTo(_ context.Context, w io.Writer, offset, length int64) error {
	return b.copyAfter(w, nil, 0, offset, rangeEnd(offset, length, b.size))
}

// copyAfter writes the bytes from offset to end. The first have bytes come from head, not from the
// source: the client has seen some of those, so it is they that must match the digest.
func (b *relayedBlob) copyAfter(w io.Writer, head *os.File, have, offset, end int64) error {
	var whole io.Reader = b.body
	if have > 0 {
		if _, err := io.CopyN(io.Discard, b.body, have); err != nil {
			return err
		}
		whole = io.MultiReader(io.NewSectionReader(head, 0, have), b.body)
	}
	sum, out := sha256.New(), &window{w: w, offset: offset, end: end}
	if _, err := b.buffers.Copy(io.MultiWriter(sum, out), whole); err != nil {
		return err
	}
	if err := checkSum(sum, b.digest); err != nil {
		return wrongBytes(b.body, err)
	}
	_, err := w.Write(out.held)
	return err
}

// window passes on the part of a stream from offset to end, always one byte behind.
type window struct {
	w                     io.Writer
	position, offset, end int64
	held                  []byte
}

func (o *window) Write(p []byte) (int, error) {
	n := int64(len(p))
	part := p[min(max(o.offset-o.position, 0), n):min(max(o.end-o.position, 0), n)]
	o.position += n
	if len(part) == 0 {
		return len(p), nil
	}
	for _, ready := range [][]byte{o.held, part[:len(part)-1]} {
		if _, err := o.w.Write(ready); err != nil {
			return 0, err
		}
	}
	o.held = append(o.held[:0], part[len(part)-1])
	return len(p), nil
}
