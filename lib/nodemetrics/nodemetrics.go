// Package nodemetrics writes the agent's counters and gauges in Prometheus's text format. Prometheus's own
// client links protobuf, which would stay in the memory of every node.
package nodemetrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// ContentType is that of Text.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

const prefix = "d8_registry_agent_"

// Metric is a Gauge or a *Counter. Names, help and label values must be plain ASCII, never a user's text.
type Metric interface {
	appendTo(text []byte) []byte
}

// Text returns the present values.
func Text(metrics ...Metric) (text []byte) {
	for _, metric := range metrics {
		text = metric.appendTo(text)
	}
	return text
}

// Gauge asks for its value each time.
type Gauge struct {
	Name, Help string
	Value      func() float64
}

func (g Gauge) appendTo(text []byte) []byte {
	return fmt.Appendf(appendHead(text, g.Name, g.Help, "gauge"), "%s%s %g\n", prefix, g.Name, g.Value())
}

// Counter has one series for each set of label values that it has been given.
type Counter struct {
	Name, Help string
	Labels     []string

	mu     sync.Mutex
	series map[string]int64
}

// Add takes one value for each label.
func (c *Counter) Add(n int64, values ...string) {
	pairs := make([]string, len(c.Labels))
	for i, label := range c.Labels {
		pairs[i] = label + `="` + values[i] + `"`
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.series == nil {
		c.series = map[string]int64{}
	}
	c.series[strings.Join(pairs, ",")] += n
}

func (c *Counter) appendTo(text []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	text = appendHead(text, c.Name, c.Help, "counter")
	for _, labels := range slices.Sorted(maps.Keys(c.series)) {
		text = fmt.Appendf(text, "%s%s{%s} %d\n", prefix, c.Name, labels, c.series[labels])
	}
	return text
}

func appendHead(text []byte, name, help, kind string) []byte {
	return fmt.Appendf(text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", prefix+name, help, kind)
}
