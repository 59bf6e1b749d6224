package kubelet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubelet/pkg/cri/streaming/portforward"
)

// port is where the API server looks for a kubelet.
const port = 10250

// serveForwards answers the API server's port-forwards, with the protocol code that container runtimes use.
func serveForwards(config Config) (*http.Server, error) {
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(config.Plane.CA.CertPEM)
	listener, err := tls.Listen("tcp", net.JoinHostPort(config.Address, strconv.Itoa(port)), &tls.Config{
		Certificates: []tls.Certificate{config.Plane.CA.Server(config.Address).TLS()},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    clients,
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, localhost(config.Address), r.PathValue("pod"), "", &portforward.V4Options{},
			time.Hour, time.Minute, portforward.SupportedProtocols)
	})
	server := &http.Server{Handler: mux, ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn)}
	go func() { _ = server.Serve(listener) }()
	return server, nil
}

// localhost is the address that stands for a node's own.
type localhost string

func (l localhost) PortForward(ctx context.Context, _ string, _ types.UID, port int32, stream io.ReadWriteCloser) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(string(l), strconv.Itoa(int(port))))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// A connection that breaks is for its two ends to notice.
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(stream, conn)
	return nil
}
