package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/nodemetrics"
	"example.com/registry/lib/trace"
	"example.com/registry/lib/upstream"
)

const textfileInterval = 30 * time.Second

// monitor serves /metrics, trace.Path, and /readyz with the revision as its body, and keeps the textfile.
func (a *agent) monitor(ctx context.Context, listener net.Listener) {
	// The process's own metrics are left to the kubelet: in the textfile they would clash with node-exporter's.
	metrics := a.metrics()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", nodemetrics.ContentType)
		_, _ = w.Write(nodemetrics.Text(metrics...))
	})
	mux.HandleFunc("GET "+trace.Path, a.proxy.ServeTrace)
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if a.facts.Load().layout == nil {
			http.Error(w, "the agent has no layout yet", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, a.config.Revision)
	})
	defer ServeHTTP(listener, mux, a.troubles)()

	path := a.config.MetricsTextfile
	Every(ctx, textfileInterval, func() {
		if _, err := os.Stat(filepath.Dir(path)); err == nil && path != "" {
			a.troubles.Note("write the metrics file", nodefile.Write(path, nodemetrics.Text(metrics...), 0o644))
		}
	})
	// A file that stayed would go on telling of an agent that is gone.
	a.troubles.Note("remove the metrics file", nodefile.Remove(path))
}

// ServeHTTP answers probes and scrapes on listener until stop is called.
func ServeHTTP(listener net.Listener, handler http.Handler, troubles *Troubles) (stop func()) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			troubles.Note("answer probes", err)
		}
	}()
	return func() {
		troubles.Note("stop answering probes", server.Close())
		<-done
	}
}

func (a *agent) metrics() []nodemetrics.Metric {
	metrics := a.proxy.Metrics()
	gauge := func(name, help string, value func() float64) {
		metrics = append(metrics, nodemetrics.Gauge{Name: name, Help: help, Value: value})
	}
	flag := func(name, help string, holds func(*facts) bool) {
		gauge(name, help, func() float64 {
			if holds(a.facts.Load()) {
				return 1
			}
			return 0
		})
	}
	sources := func(failed bool) func() float64 {
		return func() float64 {
			return float64(len(slices.DeleteFunc(a.proxy.Primary(), func(s upstream.SourceState) bool { return (s.Failure != nil) != failed })))
		}
	}
	flag("ready", "1 if the agent has a layout to serve.", func(f *facts) bool { return f.layout != nil })
	flag("layout_from_disk", "1 if the layout served is not one just read from the API server.", (*facts).fromDisk)
	flag("containerd_configured", "1 unless some registry of the layout is known to bypass the agent.", func(f *facts) bool {
		return f.layout != nil && f.unwritten == nil && !f.bypassed()
	})
	flag("api_connected", "1 while the agent can watch its RegistryNode and its credentials.", func(*facts) bool {
		node, secret := a.node.Load(), a.secret.Load()
		return node != nil && node.Err == nil && secret != nil && secret.Err == nil
	})
	started := float64(time.Now().Unix())
	gauge("started_timestamp_seconds", "When this process started.", func() float64 { return started })
	gauge("goroutines", "Goroutines of this process.", func() float64 { return float64(runtime.NumGoroutine()) })
	gauge("sources_usable", "Sources of the primary set that are in use.", sources(false))
	gauge("sources_avoided", "Sources of the primary set that failed and have not recovered.", sources(true))
	gauge("certificate_expiry_timestamp_seconds", "When the certificate in use expires.", func() float64 {
		return float64(a.identity.Load().Certificate.Leaf.NotAfter.Unix())
	})
	return metrics
}
