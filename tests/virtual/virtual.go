// Package virtual runs tests in the virtual time of testing/synctest, where a wait costs nothing and a
// loaded machine changes no outcome. A goroutine that waits on a socket would hold that time up, so
// servers are reached through memory.
package virtual

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
)

// Run runs test in virtual time, beside other tests. It fails if a goroutine is left behind.
func Run(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

// Server is a plain HTTP server that only its Dial reaches.
type Server struct {
	server   *http.Server
	accepted chan net.Conn
	closed   chan struct{}
	// active counts the accepting loop and the open connections.
	active sync.WaitGroup
}

// Serve starts a server that ends with the test.
func Serve(t testing.TB, handler http.Handler) *Server {
	s := &Server{accepted: make(chan net.Conn), closed: make(chan struct{})}
	s.server = &http.Server{Handler: handler, ConnState: func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.active.Add(1)
		case http.StateClosed, http.StateHijacked:
			s.active.Done()
		}
	}}
	// The error says only that the server was closed.
	s.active.Go(func() { _ = s.server.Serve(listener{s}) })
	t.Cleanup(s.Close)
	return s
}

// Dial connects to the server, whatever the address.
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	select {
	case s.accepted <- theirs:
		return ours, nil
	case <-s.closed:
		return nil, &net.OpError{Op: "dial", Net: "memory", Err: syscall.ECONNREFUSED}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close breaks all connections and waits for their handlers.
func (s *Server) Close() {
	_ = s.server.Close() // Closing a listener in memory cannot fail.
	s.active.Wait()
}

// listener is closed once, by net/http.
type listener struct{ *Server }

func (l listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l listener) Close() error {
	close(l.closed)
	return nil
}

func (listener) Addr() net.Addr { return &net.UnixAddr{Net: "memory"} }
