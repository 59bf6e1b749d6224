//go:build bench

package bench_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/registry/tests/bench"
)

const failedPulls = "failed pulls"

func (r replicas) concurrentPulls(t *testing.T) {
	t.Run("ByAgents", func(t *testing.T) {
		bench.Compare(t, bench.Row{Repeats: 1, Targets: []bench.Target{{Figure: failedPulls, AtMost: 0}}, Contenders: []bench.Contender{
			{Name: "1,000 on 20 nodes", Run: func(t *testing.T) bench.Sample { return r.pullAtOnce(t, 1000, r.agents(t, 20, r.hosts()...)) }},
			{Name: "100 on 2 nodes", Run: func(t *testing.T) bench.Sample { return r.pullAtOnce(t, 100, r.agents(t, 2, r.hosts()...)) }},
		}})
	})
	t.Run("Direct", func(t *testing.T) {
		bench.Compare(t, bench.Row{Repeats: 1, Targets: []bench.Target{{Figure: failedPulls, AtMost: 0}}, Contenders: []bench.Contender{
			{Name: "1,000", Run: func(t *testing.T) bench.Sample { return r.pullAtOnce(t, 1000, r.servers()) }},
			{Name: "100", Run: func(t *testing.T) bench.Sample { return r.pullAtOnce(t, 100, r.servers()) }},
		}})
	})
}

// pullAtOnce gives each blob of each pull a connection of its own, which first reads the manifest. Then all blobs
// are asked for at once, with no second try.
func (r replicas) pullAtOnce(t *testing.T, pulls int, from []server) bench.Sample {
	var images [][]object
	for _, app := range r.apps {
		images = append(images, parts(t, app))
	}
	// A new process has no peak from an earlier load.
	r.restart()
	sample := bench.Sample{}
	for _, run := range r.runs {
		sample["replicas' CPU s"] -= bench.CPU(t, run.PID()).Seconds()
	}
	const blobs = 3
	connections := make([]*puller, pulls*blobs)
	for i := range connections {
		connections[i] = newPuller(t, from[i/blobs%len(from)].target)
		connections[i].transport.IdleConnTimeout = 0
	}
	imageOf := func(connection int) []object { return images[connection/blobs/len(from)%len(images)] }
	began := time.Now()
	// One process stands for all the clients, and could not finish thousands of handshakes within a server's patience.
	bench.Parallel(t, 128, len(connections), func(i int) error { return connections[i].getAll(imageOf(i)[:1]) })

	var pulling sync.WaitGroup
	var failed atomic.Int64
	for first := 0; first < len(connections); first += blobs {
		pulling.Go(func() {
			var downloads errgroup.Group
			for i, blob := range imageOf(first)[1:] {
				downloads.Go(func() error { return connections[first+i].getAll([]object{blob}) })
			}
			if err := downloads.Wait(); err != nil && failed.Add(1) <= 5 {
				t.Error(err)
			}
		})
	}
	done := make(chan struct{})
	go func() { pulling.Wait(); close(done) }()
	for tick, running := time.Tick(100*time.Millisecond), true; running; {
		select {
		case <-tick:
		case <-done:
			running = false
		}
		for _, run := range r.runs {
			sample["most descriptors of a replica"] = max(sample["most descriptors of a replica"], float64(bench.Descriptors(t, run.PID())))
		}
	}
	sample[allDone], sample[failedPulls] = time.Since(began).Seconds(), float64(failed.Load())
	for _, run := range r.runs {
		sample["replicas' CPU s"] += bench.CPU(t, run.PID()).Seconds()
		sample["peak MB of a replica"] = max(sample["peak MB of a replica"], bench.PeakMB(t, run.PID()))
	}
	return sample
}
