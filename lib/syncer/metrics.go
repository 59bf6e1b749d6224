package syncer

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/serve"
)

const metricPrefix = "d8_registry_syncer_"

// metrics has labels from fixed sets only: none names a repository, a peer or a client.
type metrics struct {
	registry                       *prometheus.Registry
	requests, scrubbed             *prometheus.CounterVec
	sentBytes, broken, copiedBytes prometheus.Counter
	sweptAt                        prometheus.Gauge
}

func newMetrics(s *Syncer) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix(metricPrefix, registry))
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts{Name: name, Help: help} }
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	reported := func(name, help string, value func(v1alpha1.ReplicaStatus) float64) {
		gauge(name, help, func() float64 {
			entry := s.entry(s.snapshot())
			if entry.Store == nil {
				entry.Store = &v1alpha1.StoreStatus{}
			}
			return value(entry)
		})
	}
	type entry = v1alpha1.ReplicaStatus
	reported("leader", "1 while this replica holds the lease.", func(e entry) float64 { return oneIf(e.Role == v1alpha1.RoleLeader) })
	reported("full", "1 while it holds the expected set.", func(e entry) float64 { return oneIf(e.Full) })
	reported("failing", "1 while its entry has an error.", func(e entry) float64 { return oneIf(e.Error != "") })
	reported("declared_digests", "Digests in the expected set.", func(e entry) float64 { return float64(e.DeclaredDigests) })
	reported("verified_digests", "Those of them that are whole on disk.", func(e entry) float64 { return float64(e.VerifiedDigests) })
	reported("single_copy_images", "Pushed images that no answering peer has.", func(e entry) float64 { return float64(e.SingleCopyImages) })
	reported("store_writable", "1 while the store takes writes.", func(e entry) float64 { return oneIf(e.Store.Writable) })
	reported("store_used_bytes", "Size of blobs and open uploads.", func(e entry) float64 { return float64(e.Store.UsedBytes) })
	reported("store_budget_bytes", "The store's budget, or 0.", func(e entry) float64 { return float64(e.Store.BudgetBytes) })
	gauge("replication_behind_images", "Pushed images still to take from peers.", func() float64 { return float64(s.replicator.Status().Behind) })
	gauge("peers_answering", "Other replicas that answer.", func() float64 { return float64(s.peers.Answering()) })
	gauge("filling", "1 while anything is being copied.", func() float64 { return oneIf(s.copier.Busy()) })
	with.NewCounterFunc(counter("cache_hits_total", "Manifests and blobs served from disk."), func() float64 { return float64(s.cache.Stats().Hits) })
	with.NewCounterFunc(counter("cache_misses_total", "Those asked of another source."), func() float64 { return float64(s.cache.Stats().Misses) })
	m := &metrics{
		registry:    registry,
		requests:    with.NewCounterVec(counter("requests_total", "Requests answered."), []string{"listener", "kind", "code"}),
		sentBytes:   with.NewCounter(counter("sent_bytes_total", "Bytes of manifests, blobs and listings sent.")),
		broken:      with.NewCounter(counter("broken_replies_total", "Replies cut short after their status.")),
		copiedBytes: with.NewCounter(counter("copied_bytes_total", "Blob bytes fetched by fills, replication and repairs.")),
		scrubbed:    with.NewCounterVec(counter("scrub_blobs_total", "Blobs that the scrub checked, found damaged, and repaired."), []string{"result"}),
		sweptAt:     with.NewGauge(prometheus.GaugeOpts{Name: "scrub_finished_timestamp_seconds", Help: "End of the last sweep."}),
	}
	// From zero, so that what the first sweep finds shows as a rise.
	for _, result := range []string{"checked", "damaged", "repaired"} {
		m.scrubbed.WithLabelValues(result)
	}
	return m
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (m *metrics) observe(event serve.Event) {
	m.requests.WithLabelValues(string(event.Listener), event.Kind.String(), strconv.Itoa(event.Status)).Inc()
	m.sentBytes.Add(float64(event.Sent))
	if event.Broken {
		m.broken.Inc()
	}
}

func (m *metrics) copied(bytes int64) { m.copiedBytes.Add(float64(bytes)) }

func (m *metrics) swept(result fill.ScrubResult) {
	m.scrubbed.WithLabelValues("checked").Add(float64(result.Checked))
	m.scrubbed.WithLabelValues("damaged").Add(float64(result.Damaged))
	m.scrubbed.WithLabelValues("repaired").Add(float64(result.Repaired))
	m.sweptAt.SetToCurrentTime()
}

// serveMetrics serves until ctx ends. The replica stops being ready when running does.
func (s *Syncer) serveMetrics(ctx, running context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))
	// Neither probe depends on the API server, the lease or a source: a restart would cure none of them.
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if running.Err() != nil {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		} else if !s.snapshot().ready() {
			http.Error(w, errNoAccess.Error(), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: serve.HeaderTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
