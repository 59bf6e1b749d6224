package proxy

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// Values of the label result that no status stands for.
const (
	resultCanceled = "canceled"
	resultAborted  = "aborted"
)

// metrics take their labels from fixed sets, never from a request or a layout.
type metrics struct {
	requests, bytes, failures *prometheus.CounterVec
	inFlight                  prometheus.Gauge
}

func newMetrics() *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "d8_registry_agent_" + name, Help: help}, labels)
	}
	return &metrics{
		requests: counter("requests_total", "Requests answered.", "way", "kind", "result"),
		bytes:    counter("blob_bytes_total", "Bytes of blobs sent to clients.", "way"),
		failures: counter("source_failures_total", "Failures of single sources, most of which failover hides.", "source", "cause"),
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts{Name: "d8_registry_agent_requests_in_flight", Help: "Requests being answered."}),
	}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range m.collectors() {
		collector.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, collector := range m.collectors() {
		collector.Collect(out)
	}
}

func (m *metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.bytes, m.failures, m.inFlight}
}

func (m *metrics) answered(x *exchange, result string) {
	m.requests.WithLabelValues(string(x.Way), x.req.Kind.String(), result).Inc()
}

func (m *metrics) sent(way route.Way, bytes int64) {
	m.bytes.WithLabelValues(string(way)).Add(float64(bytes))
}

func (m *metrics) sourceFailed(way route.Way, endpoint upstream.Endpoint, failure *upstream.Error) {
	source := string(way)
	if way == route.ToPrimary {
		source = "upstream"
		if endpoint.Direct {
			source = "storage"
		}
	}
	cause := "unreachable"
	switch {
	case errors.Is(failure, upstream.ErrDenied):
		cause = "denied"
	case errors.Is(failure, upstream.ErrRateLimited):
		cause = "rate_limited"
	}
	m.failures.WithLabelValues(source, cause).Inc()
}

func resultOf(status int) string {
	switch {
	case status < http.StatusBadRequest:
		return "ok"
	case status == http.StatusNotFound:
		return "not_found"
	case status < http.StatusTooManyRequests:
		return "refused"
	}
	return "failed"
}
