//go:build bench

package fanout

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/bench"
)

// counts are numbers of requests, by verb and resource: "PATCH registrynodes/status".
type counts map[string]int

// cpu is processor time in seconds.
type cpu struct{ apiServer, controller, operator float64 }

func (c *cluster) cpu(t *testing.T) cpu {
	return cpu{bench.CPU(t, c.apiServer).Seconds(), bench.CPU(t, c.controller.PID()).Seconds(), bench.CPU(t, c.operator.PID()).Seconds()}
}

func (c cpu) minus(earlier cpu) cpu {
	return cpu{c.apiServer - earlier.apiServer, c.controller - earlier.controller, c.operator - earlier.operator}
}

// cost is what some work and its aftermath took.
type cost struct {
	seconds float64
	cpu     cpu
	// requests are as the API server counted them, when they ended.
	requests counts
	// agentBytes passed between the agents and the API server, both ways, with TLS.
	agentBytes int64
}

// writes leaves out the leases, which are renewed for as long as a process lives.
func (c cost) writes() counts {
	writes := maps.Clone(c.requests)
	maps.DeleteFunc(writes, func(request string, _ int) bool {
		verb, resource, _ := strings.Cut(request, " ")
		return resource == "leases" || slices.Contains([]string{"GET", "LIST", "WATCH"}, verb)
	})
	return writes
}

func (c *cluster) cost(t *testing.T, work func()) cost {
	requests := c.metrics(t).byRequest("apiserver_request_total")
	began, used, passed := time.Now(), c.cpu(t), c.relay.bytes.Load()
	work()
	spent := cost{seconds: time.Since(began).Seconds(), requests: counts{}}
	c.settle(t)
	spent.cpu, spent.agentBytes = c.cpu(t).minus(used), c.relay.bytes.Load()-passed
	for request, count := range c.metrics(t).byRequest("apiserver_request_total") {
		if count > requests[request] {
			spent.requests[request] = count - requests[request]
		}
	}
	return spent
}

// measure prints the cost of work.
func (c *cluster) measure(t *testing.T, name string, work func()) cost {
	spent := c.cost(t, work)
	fmt.Printf("%s: %.2f s\n  CPU-s: API server %.2f, controller %.2f, operator %.2f\n  requests: %v\n",
		name, spent.seconds, spent.cpu.apiServer, spent.cpu.controller, spent.cpu.operator, spent.requests)
	if spent.agentBytes > 0 {
		fmt.Printf("  bytes for each agent: %d\n", spent.agentBytes/int64(c.nodes))
	}
	return spent
}

// settle waits until a second passes with next to no work.
func (c *cluster) settle(t *testing.T) {
	for deadline := time.Now().Add(longestChange); ; {
		before := c.cpu(t)
		time.Sleep(time.Second)
		used := c.cpu(t).minus(before)
		if used.apiServer < 0.08 && used.controller+used.operator < 0.04 {
			return
		}
		require.True(t, time.Now().Before(deadline), "a second still takes %+v", used)
	}
}

// metrics are the API server's.
type metrics map[string]*dto.MetricFamily

func (c *cluster) metrics(t *testing.T) metrics {
	text, err := c.Clientset.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	require.NoError(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	require.NoError(t, err)
	require.Contains(t, families, "apiserver_request_total")
	return families
}

// byRequest sums a counter or a gauge. Discovery and other paths with no resource are left out.
func (m metrics) byRequest(name string) counts {
	sums := counts{}
	for _, series := range m[name].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["resource"] != "" {
			request := strings.TrimSuffix(labels["verb"]+" "+labels["resource"]+"/"+labels["subresource"], "/")
			sums[request] += int(series.GetCounter().GetValue() + series.GetGauge().GetValue())
		}
	}
	return sums
}

// held returns the watches that the API server holds, and its heap and stacks after a garbage collection.
func (c *cluster) held(t *testing.T) (watches counts, megabytes float64) {
	// The second collection empties the pools.
	for range 2 {
		_, err := c.Clientset.CoreV1().RESTClient().Get().AbsPath("/debug/pprof/heap").Param("gc", "1").DoRaw(t.Context())
		require.NoError(t, err)
	}
	now := c.metrics(t)
	for _, name := range []string{"go_memstats_heap_alloc_bytes", "go_memstats_stack_inuse_bytes"} {
		require.Contains(t, now, name)
		megabytes += now[name].GetMetric()[0].GetGauge().GetValue() / 1e6
	}
	return now.byRequest("apiserver_longrunning_requests"), megabytes
}
