// Package upstream is the module's one client for reading from registries.
//
// A Client speaks to one endpoint. A Group spreads requests over several that hold the same
// content, and hides the failure of any of them. Both take repositories relative to the
// endpoint's path, and both return errors that match one of this package's Err values and
// hold no credential.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Defaults of Options.
const (
	DefaultHeaderTimeout = 10 * time.Second
	DefaultBusyTimeout   = 90 * time.Second
	DefaultStallTimeout  = 10 * time.Second
)

// Options tune a Client. The zero value suits production.
type Options struct {
	// HeaderTimeout bounds the wait for a reply from a source that shows no sign of life.
	HeaderTimeout time.Duration
	// BusyTimeout bounds the wait for a reply from a source that keeps answering pings
	// meanwhile, as a cache does while it waits for its own upstream.
	BusyTimeout time.Duration
	// StallTimeout bounds the wait for the next byte of a body. A transfer as a whole has no limit.
	StallTimeout time.Duration
	// Header is sent with every request to the endpoint itself.
	Header http.Header
	// Certificates are presented to a server that asks for one.
	Certificates []tls.Certificate
	// Proxy replaces http.ProxyFromEnvironment for endpoints that are not Direct.
	Proxy func(*http.Request) (*url.URL, error)
	// Dial replaces the TCP dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client reads from one endpoint. It is safe for concurrent use.
type Client struct {
	endpoint Endpoint
	options  Options
	origin   url.URL
	auth     *authorizer
	// heard counts the reads that brought bytes from the endpoint.
	heard atomic.Uint64

	mu        sync.Mutex
	transport *http.Transport
}

// New checks the endpoint and returns its client, without touching the network.
func New(endpoint Endpoint, options Options) (*Client, error) {
	origin, err := originOf(endpoint)
	if err != nil {
		return nil, err
	}
	if endpoint.hasCA() && !x509.NewCertPool().AppendCertsFromPEM([]byte(endpoint.CA)) {
		return nil, fmt.Errorf("%s: ca holds no PEM certificate", endpoint)
	}
	options.HeaderTimeout = cmp.Or(options.HeaderTimeout, DefaultHeaderTimeout)
	options.BusyTimeout = cmp.Or(options.BusyTimeout, DefaultBusyTimeout)
	options.StallTimeout = cmp.Or(options.StallTimeout, DefaultStallTimeout)
	if options.Dial == nil {
		options.Dial = (&net.Dialer{Timeout: options.HeaderTimeout}).DialContext
	}
	switch {
	case endpoint.Direct:
		options.Proxy = nil
	case options.Proxy == nil:
		options.Proxy = http.ProxyFromEnvironment
	}
	c := &Client{endpoint: endpoint, options: options, origin: origin}
	c.auth = newAuthorizer(c)
	return c, nil
}

// connect makes the transport on first use. Its copy of the system's roots is too large to keep
// for each of the hundreds of registries that a node may know and never pull from.
func (c *Client) connect() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		return c.transport
	}
	// HTTP/2 costs half as much CPU again per byte, and would put all transfers on one connection.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	c.transport = &http.Transport{
		Protocols:   &http1,
		Proxy:       c.options.Proxy,
		DialContext: c.options.Dial,
		TLSClientConfig: &tls.Config{
			RootCAs:            c.endpoint.roots(),
			Certificates:       c.options.Certificates,
			ClientSessionCache: tls.NewLRUClientSessionCache(8),
		},
		TLSHandshakeTimeout:    c.options.BusyTimeout,
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
		// Requests are small, and large reads pass the buffer by.
		ReadBufferSize:     1 << 10,
		WriteBufferSize:    1 << 10,
		DisableCompression: true,
	}
	return c.transport
}

// Endpoint returns what the client was made from.
func (c *Client) Endpoint() Endpoint { return c.endpoint }

// String names the endpoint.
func (c *Client) String() string { return c.endpoint.String() }

// Close drops idle connections. Transfers in progress carry on.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}

type headerKey struct{}

// WithHeader returns a context whose requests carry header, to the endpoint itself only.
func WithHeader(ctx context.Context, header http.Header) context.Context {
	return context.WithValue(ctx, headerKey{}, header)
}
