package store

import (
	"io"
	"sync/atomic"

	"example.com/registry/lib/oci"
)

// Large buffers save system calls, but a slow client holds one for long. Only so many readers get one.
const (
	wideReaders = 16
	// NarrowBuffer is the size of the writes that the others make.
	NarrowBuffer = 32 << 10
)

type readBuffers struct {
	wide, narrow oci.Buffers
	readers      atomic.Int32
}

// pool returns the pool that one reader takes its buffer from, until it calls done.
func (b *readBuffers) pool() (pool *oci.Buffers, done func()) {
	if b.readers.Add(1) > wideReaders {
		b.readers.Add(-1)
		return &b.narrow, func() {}
	}
	return &b.wide, func() { b.readers.Add(-1) }
}

func (b *readBuffers) Copy(w io.Writer, r io.Reader) (int64, error) {
	pool, done := b.pool()
	defer done()
	return pool.Copy(w, r)
}
