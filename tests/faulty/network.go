package faulty

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"

	"example.com/registry/tests/testca"
)

// Network connects clients to plain HTTP servers in memory. It resolves no name and opens no socket.
type Network struct {
	t       testing.TB
	mu      sync.Mutex
	servers map[string]*pipeListener
}

// NewNetwork returns a network whose servers end with the test.
func NewNetwork(t testing.TB) *Network {
	return &Network{t: t, servers: map[string]*pipeListener{}}
}

// Serve answers at host:port until stop is called, after which connections are refused.
func (n *Network) Serve(address string, handler http.Handler) (stop func()) {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	n.servers[address] = listener
	n.mu.Unlock()
	server := &http.Server{Handler: handler}
	// Serve returns when stop closes the server, and that has nothing to report.
	go func() { _ = server.Serve(listener) }()
	stop = func() { _, _ = listener.Close(), server.Close() }
	n.t.Cleanup(stop)
	return stop
}

// Dial has the signature of net.Dialer.DialContext.
func (n *Network) Dial(_ context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	listener := n.servers[address]
	n.mu.Unlock()
	if listener != nil {
		client, server := net.Pipe()
		select {
		case listener.conns <- server:
			return client, nil
		case <-listener.closed:
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

// ServeTLS answers on a loopback port until the test ends, with a certificate for that address
// and for names. It returns the address.
func ServeTLS(t testing.TB, ca *testca.Authority, handler http.Handler, names ...string) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server(append(names, "127.0.0.1")...).TLS()}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// Tunnel is a forward proxy for HTTPS that knows only the given names, and leads them to loopback addresses.
func Tunnel(addresses map[string]string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, known := addresses[r.Host]
		if !known || r.Method != http.MethodConnect {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = server.Close() }()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		// Either side's error only ends the tunnel.
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}()
		_, _ = io.Copy(server, client)
	})
}
