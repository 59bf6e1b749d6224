// Package bench runs this project's programs beside their peers and prints the ratios.
//
// A row is a test under the build tag bench that calls Compare, so `make bench BENCH=Push` picks
// rows by name. Contenders take turns, so that a change in the machine's load falls on all alike,
// and each figure is the median of the repeats. A missed target fails the row.
package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/require"
)

// RepeatsVariable names the environment variable that overrides every row's number of repeats.
const RepeatsVariable = "BENCH_REPEATS"

const defaultRepeats = 5

// Sample is the figures of one run, by a name that includes the unit. Less is better for all of them.
type Sample map[string]float64

// Contender is a program under measurement.
type Contender struct {
	Name string
	// Run does the work once. It is a subtest, so what it starts ends with it.
	Run func(t *testing.T) Sample
}

// Target is a bound on a figure of the first contender, which is ours.
type Target struct {
	Figure string
	// Peer's figure must be at least Factor times ours. "Within 2x of the peer" is a Factor of 0.5.
	Peer   string
	Factor float64
	// AtMost bounds our figure itself, when there is no Peer.
	AtMost float64
	// Or is another target that will do instead, such as being close to the physical limit.
	Or *Target
}

// Row is one comparison.
type Row struct {
	// Repeats defaults to five.
	Repeats    int
	Contenders []Contender
	Targets    []Target
}

// Compare runs a row, prints its figures and checks its targets.
func Compare(t *testing.T, row Row) {
	t.Helper()
	repeats := cmp.Or(row.Repeats, defaultRepeats)
	if text := os.Getenv(RepeatsVariable); text != "" {
		var err error
		repeats, err = strconv.Atoi(text)
		require.True(t, err == nil && repeats > 0, "%s must be a positive number", RepeatsVariable)
	}
	results := results{}
	for repeat := range repeats {
		for i := range row.Contenders {
			// Each repeat starts with another contender.
			contender := row.Contenders[(i+repeat)%len(row.Contenders)]
			if !t.Run(contender.Name, func(t *testing.T) { results.add(contender.Name, contender.Run(t)) }) {
				t.FailNow()
			}
		}
	}
	report, misses := results.judge(row)
	fmt.Printf("\n%s: median of %d (least to most)\n%s\n", t.Name(), repeats, report)
	for _, miss := range misses {
		t.Error(miss)
	}
}

// results has every value measured, by figure and contender.
type results map[string]map[string][]float64

func (r results) add(contender string, sample Sample) {
	for figure, value := range sample {
		if r[figure] == nil {
			r[figure] = map[string][]float64{}
		}
		r[figure][contender] = append(r[figure][contender], value)
	}
}

func (r results) judge(row Row) (report string, misses []string) {
	var text strings.Builder
	ours := row.Contenders[0].Name
	for _, figure := range slices.Sorted(maps.Keys(r)) {
		for _, contender := range row.Contenders {
			values := r[figure][contender.Name]
			if len(values) == 0 {
				continue
			}
			fmt.Fprintf(&text, "  %s\t%s\t%.4g\t(%.4g to %.4g)\t", figure, contender.Name, Median(values), slices.Min(values), slices.Max(values))
			if own := r[figure][ours]; contender.Name != ours && len(own) > 0 {
				fmt.Fprintf(&text, "%.2fx ours", Median(values)/Median(own))
			}
			text.WriteString("\n")
		}
	}
	for _, target := range row.Targets {
		verdict, met := r.check(target, ours)
		if !met {
			misses = append(misses, verdict)
		}
		fmt.Fprintf(&text, "  %s\n", verdict)
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	// Writing to memory cannot fail.
	_, _ = table.Write([]byte(text.String()))
	_ = table.Flush()
	return aligned.String(), misses
}

func (r results) check(target Target, ours string) (verdict string, met bool) {
	own, theirs := r[target.Figure][ours], r[target.Figure][target.Peer]
	switch {
	case len(own) == 0 || target.Peer != "" && len(theirs) == 0:
		verdict = "not measured"
	case target.Peer == "":
		met, verdict = Median(own) <= target.AtMost, fmt.Sprintf("%.4g, at most %.4g wanted", Median(own), target.AtMost)
	default:
		ratio := Median(theirs) / Median(own)
		met, verdict = ratio >= target.Factor, fmt.Sprintf("%s is %.2fx ours, at least %.3gx wanted", target.Peer, ratio, target.Factor)
	}
	if !met && target.Or != nil {
		other, met := r.check(*target.Or, ours)
		return other + "; instead of: " + verdict, met
	}
	if met {
		return "met: " + target.Figure + ": " + verdict, true
	}
	return "MISSED: " + target.Figure + ": " + verdict, false
}

// Median returns the middle value.
func Median(values []float64) float64 { return Quantile(values, 0.5) }

// Quantile returns the value below which a share q of the values lie.
func Quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	low := int(position)
	return sorted[low] + (position-float64(low))*(sorted[min(low+1, len(sorted)-1)]-sorted[low])
}
