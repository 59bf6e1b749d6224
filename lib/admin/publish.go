package admin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// leaderMemory is how long the lease is not read again.
const leaderMemory = time.Second

// WritePort is the write listener of whichever replica leads. As an http.RoundTripper it ignores the host of a
// request, presents the client certificate, and adds no account. It must be closed.
type WritePort struct {
	// Username and Password are those of the push account.
	Username, Password string

	cluster   *Cluster
	transport *http.Transport

	mu     sync.Mutex
	leader string
	readAt time.Time
	// moved is set once a second leader has been seen.
	moved bool
}

// OpenWritePort fails if the cluster takes no pushes.
func (c *Cluster) OpenWritePort(ctx context.Context) (*WritePort, error) {
	storage, err := singleton(ctx, c, &v1alpha1.RegistryStorage{})
	switch {
	case err != nil:
		return nil, err
	case storage == nil:
		return nil, errNoCache
	case !storage.Spec.Publish:
		return nil, errors.New("publishing is turned off: see the setting storage.publish")
	}
	account, err := c.storeSecret(ctx, platform.PushSecret)
	if err != nil {
		return nil, err
	}
	return &WritePort{
		Username: string(account["username"]), Password: string(account["password"]),
		cluster: c, transport: c.storeTransport(platform.StoreWritePort),
	}, nil
}

// Close ends the tunnels.
func (p *WritePort) Close() { p.transport.CloseIdleConnections() }

// RoundTrip implements http.RoundTripper.
func (p *WritePort) RoundTrip(request *http.Request) (*http.Response, error) {
	leader, err := p.currentLeader(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = "https", leader
	return p.transport.RoundTrip(request)
}

func (p *WritePort) currentLeader(ctx context.Context) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) < leaderMemory {
		return p.leader, nil
	}
	leader, err := p.cluster.Leader(ctx)
	if err != nil {
		return "", err
	}
	p.moved = p.moved || p.leader != "" && p.leader != leader
	p.leader, p.readAt = leader, time.Now()
	return leader, nil
}

// soleLeader returns the node that all requests went to, or nothing if there were several.
func (p *WritePort) soleLeader() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moved {
		return ""
	}
	return p.leader
}

// Serve forwards plain HTTP from a listener until ctx ends. The replica checks each request's account, so reaching
// the listener is not enough to push.
func (p *WritePort) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{ReadHeaderTimeout: handshakeTimeout, Handler: &httputil.ReverseProxy{
		Transport: p,
		Rewrite:   func(*httputil.ProxyRequest) {},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				p.cluster.Say("Warning: " + err.Error())
			}
			// Pushers try again after a 503.
			oci.WriteError(w, oci.Errorf(oci.Unavailable, "cannot reach the store's leader: %v", err))
		},
	}}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
