package oci

import (
	"io"
	"sync"
)

// DefaultBufferSize is large enough to make system calls a small part of a transfer's cost.
const DefaultBufferSize = 256 << 10

// Buffers is a pool of copy buffers. The zero value is ready to use and must not be copied.
type Buffers struct {
	// Size of each buffer; zero means DefaultBufferSize. It must not change after first use.
	Size int
	pool sync.Pool
}

// Get returns a buffer, to be handed back with Put.
func (b *Buffers) Get() *[]byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return buffer
	}
	size := b.Size
	if size == 0 {
		size = DefaultBufferSize
	}
	buffer := make([]byte, size)
	return &buffer
}

// Put takes back a buffer that nothing refers to any more.
func (b *Buffers) Put(buffer *[]byte) { b.pool.Put(buffer) }

// Copy is io.Copy through a pooled buffer. It hides ReadFrom and WriteTo, which over TLS fall
// back to small buffers of their own.
func (b *Buffers) Copy(dst io.Writer, src io.Reader) (int64, error) {
	buffer := b.Get()
	defer b.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, *buffer)
}
