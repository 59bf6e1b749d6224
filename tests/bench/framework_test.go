package bench

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFrameworkJudgesMedians(t *testing.T) {
	r := results{}
	for _, value := range []float64{9, 1, 2} {
		r.add("ours", Sample{"s": value})
		r.add("peer", Sample{"s": 6})
	}
	report, misses := r.judge(Row{Contenders: []Contender{{Name: "ours"}, {Name: "peer"}}, Targets: []Target{
		{Figure: "s", Peer: "peer", Factor: 3},
		{Figure: "s", Peer: "peer", Factor: 3.1},
		{Figure: "s", AtMost: 2},
		{Figure: "s", AtMost: 1, Or: &Target{Figure: "s", AtMost: 2}},
		{Figure: "s", AtMost: 1},
		{Figure: "s", Peer: "absent", Factor: 1},
	}})
	assert.Equal(t, []string{
		"MISSED: s: peer is 3x ours, at least 3.1x wanted",
		"MISSED: s: 2, at most 1 wanted",
		"MISSED: s: not measured",
	}, misses)
	assert.Contains(t, report, "| Figure | ours | peer |\n|---|---|---|\n| s | 2 (1 to 9) | 6, 3x |\n")
}

func TestFrameworkMeasuresAProcess(t *testing.T) {
	assert.Positive(t, CPU(t, os.Getpid()))
	assert.Greater(t, PeakMB(t, os.Getpid()), 1.0)
	assert.GreaterOrEqual(t, Descriptors(t, os.Getpid()), 3)
}
