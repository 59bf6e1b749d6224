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
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Endpoint says where a registry is and how to be let in. It is comparable, so that a caller can
// keep a Client, with its connections and tokens, for as long as the endpoint stays the same.
type Endpoint struct {
	// Scheme is "http" or "https" in any letter case; empty means https.
	Scheme string
	Host   string
	// Path is put before every repository.
	Path string
	// CA is a PEM bundle. It adds to the system's roots, which a redirect to a storage service needs.
	CA                 string
	Username, Password string
	// Direct marks one of the module's own replicas: the environment's proxy is not used, a CA
	// replaces the system's roots, and the text of its errors is trusted enough to be passed on.
	Direct bool
	// Relay leaves challenges to the caller: see Error.Challenges and WithHeader.
	Relay bool
}

// String names the endpoint without its credentials.
func (e Endpoint) String() string {
	return strings.TrimSuffix(e.Host+"/"+strings.Trim(e.Path, "/"), "/")
}

// URL returns the scheme and the host that are dialled, which for Docker Hub is not the one that images name.
func (e Endpoint) URL() string {
	origin := e.origin()
	return origin.String()
}

// DialledHost is the host of URL.
func (e Endpoint) DialledHost() string { return e.origin().Host }

func (e Endpoint) origin() url.URL {
	origin := url.URL{Scheme: cmp.Or(strings.ToLower(e.Scheme), "https"), Host: strings.ToLower(e.Host)}
	if name := strings.TrimSuffix(origin.Host, ":443"); name == "docker.io" || name == "index.docker.io" {
		origin.Host = "registry-1.docker.io"
	}
	return origin
}

// LogValue keeps credentials out of logs.
func (e Endpoint) LogValue() slog.Value { return slog.StringValue(e.String()) }

// DecodeAuth splits base64("user:password") at the first colon. An empty text is no credentials.
func DecodeAuth(encoded string) (username, password string, err error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	username, password, found := strings.Cut(string(decoded), ":")
	if err != nil || !found && len(decoded) > 0 {
		return "", "", errors.New(`credentials are not base64("user:password")`)
	}
	return username, password, nil
}

// BasicAuthorization returns the Authorization header for a user name and password.
func BasicAuthorization(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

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
	endpoint  Endpoint
	options   Options
	origin    url.URL
	transport *http.Transport
	auth      *authorizer
}

// New checks the endpoint and returns its client, without touching the network.
func New(endpoint Endpoint, options Options) (*Client, error) {
	origin, err := originOf(endpoint)
	if err != nil {
		return nil, err
	}
	roots, err := rootsOf(endpoint)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", endpoint, err)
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
	// HTTP/2 costs half as much CPU again per byte, and would put all transfers on one connection.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	c := &Client{endpoint: endpoint, options: options, origin: origin}
	c.transport = &http.Transport{
		Protocols:   &http1,
		Proxy:       options.Proxy,
		DialContext: options.Dial,
		TLSClientConfig: &tls.Config{
			RootCAs:            roots,
			Certificates:       options.Certificates,
			ClientSessionCache: tls.NewLRUClientSessionCache(8),
		},
		TLSHandshakeTimeout:    options.HeaderTimeout,
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
		// Requests are small, and large reads pass the buffer by.
		ReadBufferSize:     1 << 10,
		WriteBufferSize:    1 << 10,
		DisableCompression: true,
	}
	c.auth = newAuthorizer(c)
	return c, nil
}

// Endpoint returns what the client was made from.
func (c *Client) Endpoint() Endpoint { return c.endpoint }

// String names the endpoint.
func (c *Client) String() string { return c.endpoint.String() }

// Close drops idle connections. Transfers in progress carry on.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func originOf(endpoint Endpoint) (url.URL, error) {
	origin := endpoint.origin()
	if parsed, err := url.Parse("//" + origin.Host); err != nil || origin.Host == "" || parsed.Host != origin.Host {
		// The text is left out: a host that does not parse may be a URL with a password in it.
		return url.URL{}, errors.New("a registry's host must be a name or an address, with an optional port")
	}
	if origin.Scheme != "http" && origin.Scheme != "https" {
		return url.URL{}, fmt.Errorf("%s: scheme %q is neither HTTP nor HTTPS", endpoint, endpoint.Scheme)
	}
	return origin, nil
}

func rootsOf(endpoint Endpoint) (*x509.CertPool, error) {
	if strings.TrimSpace(endpoint.CA) == "" {
		return nil, nil
	}
	roots := x509.NewCertPool()
	if !endpoint.Direct {
		system, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("read the system's trust store: %w", err)
		}
		roots = system
	}
	if !roots.AppendCertsFromPEM([]byte(endpoint.CA)) {
		return nil, errors.New("ca holds no PEM certificate")
	}
	return roots, nil
}

type headerKey struct{}

// WithHeader returns a context whose requests carry header, to the endpoint itself only.
func WithHeader(ctx context.Context, header http.Header) context.Context {
	return context.WithValue(ctx, headerKey{}, header)
}
