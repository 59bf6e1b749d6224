package local

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/testca"
)

const ingressPort = 8443

// ingress ends a pusher's TLS and forwards to the leader's write listener with the module's client certificate.
// It follows the Lease, because an EndpointSlice may not name a loopback address.
type ingress struct {
	cluster *Cluster
	address string
	ca      []byte
	server  *http.Server

	// proxy is nil while there is no leader. builtFrom tells sync when to replace it.
	proxy     atomic.Pointer[httputil.ReverseProxy]
	builtFrom []byte
}

func startIngress(c *Cluster, log *slog.Logger) (*ingress, error) {
	authority := testca.New("ingress")
	i := &ingress{cluster: c, address: c.subnet.Address(ingressHost, ingressPort), ca: authority.CertPEM}
	listener, err := tls.Listen("tcp", i.address, &tls.Config{Certificates: []tls.Certificate{authority.Server(c.subnet.Host(ingressHost)).TLS()}})
	if err != nil {
		return nil, err
	}
	i.server = &http.Server{Handler: i, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	go func() { _ = i.server.Serve(listener) }()
	return i, nil
}

func (i *ingress) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	proxy := i.proxy.Load()
	if proxy == nil {
		http.Error(w, "the store has no leader", http.StatusServiceUnavailable)
		return
	}
	proxy.ServeHTTP(w, r)
}

func (i *ingress) sync(ctx context.Context) error {
	leader, err := i.cluster.Leader(ctx)
	if err != nil {
		return err
	}
	secret, err := i.cluster.Secret(ctx, platform.PushClientSecret)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if leader == nil || err != nil {
		i.proxy.Store(nil)
		i.builtFrom = nil
		return nil
	}
	inputs := slices.Concat([]byte(leader.Address), secret[platform.AccessTrustKey], secret[corev1.TLSCertKey])
	if bytes.Equal(inputs, i.builtFrom) {
		return nil
	}
	certificate, err := tls.X509KeyPair(secret[corev1.TLSCertKey], secret[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	transport := testca.Transport(secret[platform.AccessTrustKey], certificate)
	transport.TLSClientConfig.ServerName = platform.ServiceName
	backend := &url.URL{Scheme: "https", Host: net.JoinHostPort(leader.Address, strconv.Itoa(platform.StoreWritePort))}
	i.builtFrom = inputs
	i.proxy.Store(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  i.server.ErrorLog,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(backend)
			r.SetXForwarded()
			r.Out.Host = r.In.Host
		},
	})
	return nil
}

func (i *ingress) stop() { _ = i.server.Close() }
