// Package bench runs this project's programs beside their peers and prints the ratios.
//
// A row is a test under the build tag bench that calls Compare, so `make bench BENCH=Push` picks
// rows by name. Contenders take turns, so that a change in the machine's load falls on all alike,
// and each figure is the median of the repeats. A missed target fails the row.
package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// RepeatsVariable names the environment variable that overrides every row's number of repeats.
const RepeatsVariable = "BENCH_REPEATS"

// resultsVariable names a file to which every row's table is appended.
const resultsVariable = "BENCH_RESULTS"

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
	Repeats int
	// Once is for work that cannot be done again, whatever the number of repeats.
	Once bool
	// WritesMB is about how much a run writes to files. So much memory is touched before each.
	WritesMB   int
	Contenders []Contender
	Targets    []Target
}

// Compare runs a row, prints its figures and checks its targets. A contender that fails drops out, and the others go on.
func Compare(t *testing.T, row Row) {
	t.Helper()
	repeats := cmp.Or(row.Repeats, defaultRepeats)
	if text := os.Getenv(RepeatsVariable); text != "" {
		var err error
		repeats, err = strconv.Atoi(text)
		require.True(t, err == nil && repeats > 0, "%s must be a positive number", RepeatsVariable)
	}
	if row.Once {
		repeats = 1
	}
	results, failed := results{}, map[string]bool{}
	for repeat := range repeats {
		for i := range row.Contenders {
			// Each repeat starts with another contender.
			if contender := row.Contenders[(i+repeat)%len(row.Contenders)]; !failed[contender.Name] {
				touchMemory(t, row.WritesMB)
				failed[contender.Name] = !t.Run(contender.Name, func(t *testing.T) { results.add(contender.Name, contender.Run(t)) })
			}
		}
	}
	report, misses := results.judge(row)
	for _, contender := range row.Contenders {
		if failed[contender.Name] {
			report += "- FAILED: " + contender.Name + "\n"
		}
	}
	publish(t, fmt.Sprintf("\n### %s\n\nMedian of %d (least to most), and how many times the first column that is.\n\n%s", t.Name(), repeats, report))
	for _, miss := range misses {
		t.Error(miss)
	}
}

func publish(t *testing.T, report string) {
	fmt.Println(report)
	if name := os.Getenv(resultsVariable); name != "" {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		require.NoError(t, err)
		_, err = file.WriteString(report)
		assert.NoError(t, errors.Join(err, file.Close()))
	}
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
