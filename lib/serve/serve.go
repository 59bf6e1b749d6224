// Package serve is a replica's two listeners. The read listener serves pulls through the cache and
// accepts no write. The write listener takes pushes into the store and never asks the upstream, so
// that its answers tell the truth about the disk. Both always authenticate.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
)

// PeerPrefix is the path on the read listener under which Options.Peer is mounted.
const PeerPrefix = "/replication/"

// Limits on clients. A transfer as a whole has none.
const (
	MaxHeaderBytes = 32 << 10
	HeaderTimeout  = 15 * time.Second
	IdleTimeout    = 2 * time.Minute
	// DefaultStallTimeout is how long a body may make no progress, in either direction.
	DefaultStallTimeout = time.Minute

	// shutdownGrace is how long requests in progress get to finish. Agents resume the rest elsewhere.
	shutdownGrace = 5 * time.Second
)

// Options are the parts of a Server that do not change. Store and Cache are required.
type Options struct {
	Store *store.Store
	Cache *cache.Cache
	// Peer serves PeerPrefix, to the sync account only.
	Peer http.Handler
	// Admit is asked before each request to the write listener, and again before a push takes
	// effect. Its error, such as "this replica is not the leader", is sent with status 503 unless
	// it is an *oci.Error. If it is nil, pushes are always admitted.
	Admit func() error
	// Observe hears of every finished request.
	Observe      func(Event)
	StallTimeout time.Duration
	Now          func() time.Time
	Log          *slog.Logger
}

// Config is what may change while serving.
type Config struct {
	// An empty password closes its account.
	ReadPassword, PushPassword, SyncPassword string
	// Token, if set, is accepted as a Bearer token with the rights of the read account.
	Token       string
	Certificate *tls.Certificate
	// ClientCAs verify the certificate that the write listener demands. With none, it admits nobody.
	ClientCAs *x509.CertPool
	Aliases   []Alias
}

// Listener names one of the two.
type Listener string

// The listeners.
const (
	Read  Listener = "read"
	Write Listener = "write"
)

// Event describes a finished request.
type Event struct {
	Listener Listener
	// Kind is zero for a request that was not parsed.
	Kind   oci.Kind
	Status int
	// Sent counts the bytes of manifests, blobs and listings.
	Sent int64
	// Broken says that the reply was cut short after its status had gone out.
	Broken bool
}

// Server is safe for concurrent use. It answers nobody until Configure is called.
type Server struct {
	opts    Options
	buffers connBuffers
	// failures keeps an outage of the upstream from flooding the log. Observe hears of them all.
	failures rate.Sometimes

	configuring sync.Mutex
	settings    atomic.Pointer[settings]
}

// settings is a Config made ready for use.
type settings struct {
	logins  []login
	aliases []Alias
	tls     map[Listener]*tls.Config
}

// New returns a server.
func New(opts Options) *Server {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	opts.StallTimeout = cmp.Or(opts.StallTimeout, DefaultStallTimeout)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	s := &Server{opts: opts, buffers: newConnBuffers(), failures: rate.Sometimes{First: 20, Interval: time.Second}}
	s.settings.Store(&settings{})
	return s
}

// Configure applies to new requests and connections, and disturbs no transfer. A password or token
// that it replaces still works for PasswordGrace.
func (s *Server) Configure(config Config) {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	next := &settings{
		logins:  renewLogins(s.settings.Load().logins, config, s.opts.Now()),
		aliases: sortAliases(config.Aliases),
	}
	if config.Certificate != nil {
		read := &tls.Config{
			MinVersion:   tls.VersionTLS12,
			Certificates: []tls.Certificate{*config.Certificate},
			// HTTP/2 costs half as much again per byte, and one slow stream would hold up others.
			NextProtos: []string{"http/1.1"},
			// Small first records help browsers; here they only add work.
			DynamicRecordSizingDisabled: true,
		}
		write := read.Clone()
		write.ClientAuth = tls.RequireAndVerifyClientCert
		// A nil pool would mean the system's roots, and a resumed session would outlive a withdrawn CA.
		write.ClientCAs = cmp.Or(config.ClientCAs, x509.NewCertPool())
		write.SessionTicketsDisabled = true
		next.tls = map[Listener]*tls.Config{Read: read, Write: write}
	}
	s.settings.Store(next)
}

// Serve speaks TLS on a plain TCP listener until ctx ends, and closes it.
func (s *Server) Serve(ctx context.Context, which Listener, listener net.Listener) error {
	server := &http.Server{
		Handler:           s.Handler(which),
		ReadHeaderTimeout: HeaderTimeout,
		IdleTimeout:       IdleTimeout,
		MaxHeaderBytes:    MaxHeaderBytes,
		ConnContext:       withConn,
		// Failed handshakes are mostly port probes.
		ErrorLog: slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelDebug),
	}
	secured := tls.NewListener(&connListener{Listener: listener, server: s, readAhead: which == Write}, &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if config := s.settings.Load().tls[which]; config != nil {
				return config, nil
			}
			return nil, errors.New("no serving certificate yet")
		},
	})
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(secured) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
