package proxy

import (
	"errors"
	"net/http"
	"sync/atomic"

	"example.com/registry/lib/nodemetrics"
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
	requests, bytes, failures nodemetrics.Counter
	inFlight                  atomic.Int64
}

func newMetrics() *metrics {
	return &metrics{
		requests: nodemetrics.Counter{Name: "requests_total", Help: "Requests answered.", Labels: []string{"kind", "result", "way"}},
		bytes:    nodemetrics.Counter{Name: "blob_bytes_total", Help: "Bytes of blobs sent to clients.", Labels: []string{"way"}},
		failures: nodemetrics.Counter{
			Name: "source_failures_total", Help: "Failures of single sources, most of which failover hides.", Labels: []string{"cause", "source"},
		},
	}
}

// Metrics returns the proxy's own metrics.
func (m *metrics) Metrics() []nodemetrics.Metric {
	inFlight := nodemetrics.Gauge{Name: "requests_in_flight", Help: "Requests being answered.", Value: func() float64 { return float64(m.inFlight.Load()) }}
	return []nodemetrics.Metric{&m.requests, &m.bytes, &m.failures, inFlight}
}

func (m *metrics) answered(x *exchange, result string) {
	m.requests.Add(1, x.req.Kind.String(), result, string(x.Way))
}

func (m *metrics) sent(way route.Way, bytes int64) { m.bytes.Add(bytes, string(way)) }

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
	m.failures.Add(1, cause, source)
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
