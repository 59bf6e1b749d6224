package serve

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
)

const (
	// framing leaves room beside a body for its headers and for those of its TLS records.
	framing = 4 << 10
	// readAhead is the size of the reads that take an upload off its socket.
	readAhead = 128 << 10
)

type connBuffers struct{ wide, narrow *oci.Buffers }

func newConnBuffers() connBuffers {
	return connBuffers{
		wide:   &oci.Buffers{Size: oci.DefaultBufferSize + framing},
		narrow: &oci.Buffers{Size: store.NarrowBuffer + framing},
	}
}

type connListener struct {
	net.Listener
	server    *Server
	readAhead bool
}

func (l *connListener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: raw, buffers: l.server.buffers, stall: l.server.opts.StallTimeout, readAhead: l.readAhead}, nil
}

// conn lies under TLS, which would otherwise make a system call for each record of 16 KiB.
type conn struct {
	net.Conn
	buffers connBuffers
	stall   time.Duration

	readAhead bool
	// reader is made at the first full record, so that only a connection that uploads pays for it.
	reader *bufio.Reader

	// mu is needed because TLS may write an alert while it reads.
	mu sync.Mutex
	// batch is not nil while writes are being gathered.
	batch []byte
}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	if secured, ok := c.(*tls.Conn); ok {
		return context.WithValue(ctx, connKey{}, secured.NetConn())
	}
	return ctx
}

func (c *conn) Read(p []byte) (int, error) {
	if c.readAhead && c.reader == nil && len(p) >= 16<<10 {
		c.reader = bufio.NewReaderSize(c.Conn, readAhead)
	}
	if c.reader != nil {
		return c.reader.Read(p)
	}
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.batch == nil {
		return c.send(p)
	}
	if len(c.batch)+len(p) > cap(c.batch) {
		if _, err := c.send(c.batch); err != nil {
			return 0, err
		}
		c.batch = c.batch[:0]
	}
	c.batch = append(c.batch, p...)
	return len(p), nil
}

// send gives up only when the client takes nothing at all for the length of a stall.
func (c *conn) send(p []byte) (sent int, err error) {
	for sent < len(p) {
		if err := c.SetWriteDeadline(time.Now().Add(c.stall)); err != nil {
			return sent, err
		}
		n, err := c.Conn.Write(p[sent:])
		sent += n
		if err != nil && (n == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			// Otherwise TLS would stall as long again, to say goodbye.
			return sent, errors.Join(err, c.Close())
		}
	}
	return sent, nil
}

// gather sends all that write produces, about size bytes, in one system call.
func (c *conn) gather(size int, write func() error) error {
	pool := c.buffers.wide
	if size <= store.NarrowBuffer {
		pool = c.buffers.narrow
	}
	buffer := pool.Get()
	defer pool.Put(buffer)
	c.mu.Lock()
	c.batch = (*buffer)[:0]
	c.mu.Unlock()

	writeErr := write()

	c.mu.Lock()
	defer c.mu.Unlock()
	_, sendErr := c.send(c.batch)
	c.batch = nil
	return errors.Join(writeErr, sendErr)
}
