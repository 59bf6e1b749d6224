package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Limits on clients.
const (
	maxHeaderBytes    = 64 << 10
	readHeaderTimeout = 30 * time.Second
	idleTimeout       = 2 * time.Minute
)

// Listen opens the proxy's port so that another process of the same user can open it too. That
// lets a stand-in answer while one agent makes way for the next.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return errors.Join(controlErr, err)
	}}
	return config.Listen(ctx, "tcp", address)
}

// Serve answers HTTPS on listener until ctx ends. It then takes no new connection, and gives the
// requests in progress up to drain to finish.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener, certificate func() *tls.Certificate, drain time.Duration) error {
	// HTTP/1.1 gives each layer a connection of its own, at two thirds of the CPU.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	var open sync.WaitGroup
	server := &http.Server{
		Handler:           p,
		Protocols:         &http1,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
		ConnContext:       withConn,
		ErrorLog:          slog.NewLogLogger(p.options.Logger.Handler(), slog.LevelDebug),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed:
				open.Done()
			}
		},
		TLSConfig: &tls.Config{
			// Nobody records loopback, and the post-quantum exchange would enlarge every connection's stack.
			CurvePreferences:            []tls.CurveID{tls.X25519, tls.CurveP256},
			DynamicRecordSizingDisabled: true,
			GetCertificate:              func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil },
		},
	}
	// Server.Shutdown would drop a connection that was accepted but has not sent its request yet.
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	err := server.ServeTLS(newBatchingListener(listener), "", "")
	if ctx.Err() != nil {
		err = nil
	}
	server.SetKeepAlivesEnabled(false)
	overdue := time.AfterFunc(drain, func() { _ = server.Close() })
	defer overdue.Stop()
	open.Wait()
	return err
}
