package bench

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// CPU returns the processor time, user and system, that a running process has used so far.
func CPU(t testing.TB, pid int) time.Duration {
	t.Helper()
	// The process's scheduler clock, as clock_getcpuclockid(3) names it. /proc counts only in ticks.
	var used unix.Timespec
	require.NoError(t, unix.ClockGettime(int32(^pid<<3|2), &used))
	return time.Duration(used.Nano())
}

// CPUDuring returns the processor time that a process uses while work runs.
func CPUDuring(t testing.TB, pid int, work func()) time.Duration {
	t.Helper()
	before := CPU(t, pid)
	work()
	return CPU(t, pid) - before
}

// PeakMB returns the most resident memory that a running process has had, in units of 10^6 bytes.
func PeakMB(t testing.TB, pid int) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	require.NoError(t, err)
	return kib * 1024 / 1e6
}

// Descriptors returns how many files and sockets a running process has open.
func Descriptors(t testing.TB, pid int) int {
	t.Helper()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	assert.NoError(t, err)
	return len(open)
}

// Parallel calls work with each number below count, from so many goroutines, and fails the test on an error.
func Parallel(t testing.TB, goroutines, count int, work func(i int) error) {
	t.Helper()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range goroutines {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && assert.NoError(t, work(i)); {
				i = int(next.Add(1)) - 1
			}
		})
	}
	workers.Wait()
	if t.Failed() {
		t.FailNow()
	}
}
