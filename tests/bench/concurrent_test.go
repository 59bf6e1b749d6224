//go:build bench

package bench_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

// pullAtOnce gives each pull connections of its own and no second try. None goes on to its blobs until all have
// their manifest, so all are under way together.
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
	var resolving, pulling sync.WaitGroup
	var failed atomic.Int64
	resolving.Add(pulls)
	began, done := time.Now(), make(chan struct{})
	for i := range pulls {
		p, image := newPuller(t, from[i%len(from)].target), images[i/len(from)%len(images)]
		pulling.Go(func() {
			err := p.getAll(image[:1])
			resolving.Done()
			resolving.Wait()
			if err == nil {
				err = p.getAll(image[1:])
			}
			if err != nil && failed.Add(1) <= 5 {
				t.Error(err)
			}
		})
	}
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
