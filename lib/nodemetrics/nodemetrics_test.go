package nodemetrics

import (
	"bytes"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrometheusReadsTheText(t *testing.T) {
	pulls := &Counter{Name: "pulls_total", Help: "Pulls.", Labels: []string{"kind", "way"}}
	pulls.Add(2, "tag", "route")
	pulls.Add(1, "blob", "route")
	pulls.Add(3, "tag", "route")
	text := Text(pulls, Gauge{Name: "start_seconds", Help: "Start.", Value: func() float64 { return 1799082001 }},
		&Counter{Name: "unused_total", Help: "Nothing yet."})

	assert.Contains(t, string(text), "d8_registry_agent_pulls_total{kind=\"blob\",way=\"route\"} 1\nd8_registry_agent_pulls_total{kind=\"tag\",way=\"route\"} 5\n")
	assert.Contains(t, string(text), "\nd8_registry_agent_start_seconds 1.799082001e+09\n")
	problems, err := promlint.New(bytes.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}
