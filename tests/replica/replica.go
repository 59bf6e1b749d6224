// Package replica runs a store, its cache and both listeners without Kubernetes: inside a test, or
// as a process of its own that can be killed and measured.
package replica

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/testca"
)

// The passwords of the three accounts.
const (
	ReadPassword = "read-secret"
	PushPassword = "push-secret"
	SyncPassword = "sync-secret"
)

// Access is the way into a replica.
type Access struct {
	// ReadHost and WriteHost are the listeners, as address:port.
	ReadHost, WriteHost string
	CA                  *testca.Authority
	// Client is the certificate that the write listener wants, and Transport presents it.
	Client    testca.Pair
	Transport *http.Transport
}

func newAccess(t testing.TB) Access {
	ca := testca.New("store")
	client := ca.Client("pusher")
	transport := testca.Transport(ca.CertPEM, client.TLS())
	t.Cleanup(transport.CloseIdleConnections)
	return Access{CA: ca, Client: client, Transport: transport}
}

// Reader is the read listener with the read account.
func (a Access) Reader() fixture.Target {
	return fixture.Target{Address: a.ReadHost + "/" + platform.InClusterPath, Username: platform.ReadAccount, Password: ReadPassword, Transport: a.Transport}
}

// Pusher is the write listener with the push account.
func (a Access) Pusher() fixture.Target {
	return fixture.Target{Address: a.WriteHost + "/" + platform.InClusterPath, Username: platform.PushAccount, Password: PushPassword, Transport: a.Transport}
}

// Endpoint is the read listener as another replica reaches it.
func (a Access) Endpoint() upstream.Endpoint {
	return upstream.Endpoint{
		Host: a.ReadHost, Path: platform.InClusterPath, CA: string(a.CA.CertPEM),
		Username: platform.SyncAccount, Password: SyncPassword, Direct: true,
	}
}

// Config returns a configuration with the three passwords.
func Config(certificate tls.Certificate, clientCA []byte) serve.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(clientCA)
	return serve.Config{ReadPassword: ReadPassword, PushPassword: PushPassword, SyncPassword: SyncPassword, Certificate: &certificate, ClientCAs: pool}
}

// Options configure a Replica. The path defaults to a new directory and the reserve to none. The
// store's clock is everybody's.
type Options struct {
	Store store.Options
	Serve serve.Options
}

// Replica runs inside the test's process.
type Replica struct {
	Access
	Path   string
	Store  *store.Store
	Cache  *cache.Cache
	Server *serve.Server
	// Config is what Server was configured with.
	Config serve.Config
	// Stop ends the replica before the test does.
	Stop func()
}

// open returns a replica that does not listen yet.
func open(t testing.TB, opts Options) *Replica {
	t.Helper()
	if opts.Store.Path == "" {
		opts.Store.Path = t.TempDir()
	}
	if opts.Store.Limits.Reserve == nil {
		opts.Store.Limits.Reserve = new(int64)
	}
	s, err := store.Open(opts.Store)
	require.NoError(t, err)
	r := &Replica{Access: newAccess(t), Path: opts.Store.Path, Store: s, Cache: cache.New(s, cache.Options{Now: opts.Store.Now})}
	opts.Serve.Store, opts.Serve.Cache, opts.Serve.Now = s, r.Cache, opts.Store.Now
	r.Server, r.Config = serve.New(opts.Serve), Config(r.CA.Server("127.0.0.1").TLS(), r.CA.CertPEM)
	r.Server.Configure(r.Config)
	return r
}

// Start starts a replica that ends with the test.
func Start(t testing.TB, opts Options) *Replica {
	t.Helper()
	r := open(t, opts)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	for which, host := range map[serve.Listener]*string{serve.Read: &r.ReadHost, serve.Write: &r.WriteHost} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		*host = listener.Addr().String()
		serving.Go(func() { assert.NoError(t, r.Server.Serve(ctx, which, listener)) })
	}
	r.Stop = sync.OnceFunc(func() {
		r.Transport.CloseIdleConnections()
		cancel()
		serving.Wait()
		assert.NoError(t, r.Store.Close())
	})
	t.Cleanup(r.Stop)
	return r
}

// Group returns the endpoints as one source, in order of preference.
func Group(t testing.TB, endpoints ...upstream.Endpoint) *upstream.Group {
	t.Helper()
	var tiers [][]*upstream.Client
	for _, endpoint := range endpoints {
		client, err := upstream.New(endpoint, upstream.Options{})
		require.NoError(t, err)
		t.Cleanup(client.Close)
		tiers = append(tiers, []*upstream.Client{client})
	}
	return upstream.NewGroup(tiers, upstream.GroupOptions{})
}
