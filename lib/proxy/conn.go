package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/registry/lib/oci"
)

const (
	// batchSize is how much goes out in one system call. TLS alone makes one for every 16 KiB.
	batchSize = 128 << 10
	// maxBatches covers containerd's three downloads, and bounds the memory. Further transfers write record by record.
	maxBatches = 4
	// batchDelay is the longest that a byte waits for its batch to fill.
	batchDelay = 5 * time.Millisecond
	// clientTimeout is how long a client may take no data before it is dropped.
	clientTimeout = 5 * time.Minute
)

// batchingListener wraps connections beneath TLS.
type batchingListener struct {
	net.Listener
	buffers oci.Buffers
	slots   *semaphore.Weighted
}

func newBatchingListener(listener net.Listener) *batchingListener {
	return &batchingListener{Listener: listener, buffers: oci.Buffers{Size: batchSize}, slots: semaphore.NewWeighted(maxBatches)}
}

func (l *batchingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchingConn{Conn: conn, listener: l}, nil
}

// batchingConn joins the writes of a transfer. Outside one, writes pass straight through.
type batchingConn struct {
	net.Conn
	listener *batchingListener

	mu sync.Mutex
	// buffer is set during a transfer, and holds pending bytes.
	buffer  *[]byte
	pending int
	timer   *time.Timer
	armed   bool
	err     error
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

func batchingConnOf(ctx context.Context) *batchingConn {
	conn, _ := ctx.Value(connKey{}).(*batchingConn)
	return conn
}

// batch begins a transfer, and returns the function that ends it.
func (c *batchingConn) batch() (end func()) {
	if !c.listener.slots.TryAcquire(1) {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer = c.listener.buffers.Get()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.flush()
		c.listener.buffers.Put(c.buffer)
		c.buffer = nil
		c.listener.slots.Release(1)
	}
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer != nil && len(p) > len(*c.buffer)-c.pending {
		c.flush()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.buffer == nil || len(p) > len(*c.buffer) {
		return c.send(p)
	}
	c.pending += copy((*c.buffer)[c.pending:], p)
	if c.timer == nil {
		c.timer = time.AfterFunc(batchDelay, c.flushLate)
	} else if !c.armed {
		c.timer.Reset(batchDelay)
	}
	c.armed = true
	return len(p), nil
}

func (c *batchingConn) flushLate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = false
	c.flush()
}

func (c *batchingConn) flush() {
	if c.pending > 0 && c.err == nil {
		_, c.err = c.send((*c.buffer)[:c.pending])
	}
	c.pending = 0
}

func (c *batchingConn) send(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(clientTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
