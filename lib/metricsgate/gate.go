// Package metricsgate publishes the metrics that the module's programs serve on a node's loopback, to callers whom
// Kubernetes authorizes. It is a process of its own, so that no scrape and no stranger reaches the pull path.
package metricsgate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

const (
	scrapeTimeout  = 10 * time.Second
	maxHeaderBytes = 16 << 10
	// The certificate only encrypts: it is made at each start, and nobody has it to verify.
	certificateLifetime = 10 * 365 * 24 * time.Hour
)

// Config is the gate's command line.
type Config struct {
	ListenAddress string
	// Kubeconfig says where the API server is. Its credentials are not used.
	Kubeconfig string
	// Store, Agent and Operator are the host:port of each program's metrics.
	Store, Agent, Operator string
}

// AddFlags defines the flags that fill c.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	loopback := func(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
	flags.StringVar(&c.ListenAddress, "listen-address", fmt.Sprintf(":%d", platform.MetricsGatePort), "host:port to publish on")
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "", "where the API server is (default in-cluster)")
	flags.StringVar(&c.Store, "store-address", loopback(platform.StoreMetricsPort), "what /metrics publishes")
	flags.StringVar(&c.Agent, "agent-address", loopback(platform.AgentMetricsPort), "what /metrics/agent publishes")
	flags.StringVar(&c.Operator, "operator-address", loopback(platform.OperatorMetricsPort), "what /metrics/operator publishes")
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	cluster, err := clientcmd.BuildConfigFromFlags("", config.Kubeconfig)
	if err != nil {
		return err
	}
	ask, err := askAPIServer(cluster)
	if err != nil {
		return err
	}
	pair, err := pki.NewAuthority(platform.MetricsWorkload, time.Now(), certificateLifetime)
	if err == nil {
		pair, err = pair.Issue(pki.Request{CommonName: platform.MetricsWorkload + " server"}, time.Now())
	}
	if err != nil {
		return err
	}
	certificate, err := pair.TLS()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.ListenAddress)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:     handler(config, newGuard(ask, log)),
		TLSConfig:   &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadTimeout: scrapeTimeout, WriteTimeout: 2 * scrapeTimeout, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		// Failed handshakes are strangers' doing, and would fill the log.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func handler(config Config, guard *guard) http.Handler {
	// Not the default transport, which would use the environment's proxy.
	client := &http.Client{Transport: &http.Transport{}, Timeout: scrapeTimeout}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	for path, address := range map[string]string{"/metrics": config.Store, "/metrics/agent": config.Agent, "/metrics/operator": config.Operator} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			status := http.StatusUnauthorized
			if token = strings.TrimSpace(token); token != "" && strings.EqualFold(scheme, "Bearer") {
				status = guard.check(r.Context(), token)
			}
			if status != http.StatusOK {
				http.Error(w, http.StatusText(status), status)
				return
			}
			relay(r.Context(), w, client, address)
		})
	}
	return mux
}

// relay makes a request of its own, so nothing of the caller's reaches the program.
func relay(ctx context.Context, w http.ResponseWriter, client *http.Client, address string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	response, err := client.Do(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		// Half a scrape must not pass for a whole one.
		panic(http.ErrAbortHandler)
	}
}
