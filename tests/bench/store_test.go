//go:build bench

package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

const releaseImages = 460

// Names of contenders.
const (
	distribution = "distribution"
	zot          = "zot"
	bare         = "bare server"
)

// server is a contender that is running.
type server struct {
	name     string
	pid      int
	target   fixture.Target
	profiler string
}

func peer(name string, s *bench.Server) server { return server{name, s.PID(), s.Target(), s.Profile} }

func distributionOn(t *testing.T, store string) *bench.Server {
	return bench.StartDistribution(t, bench.DistributionOptions{Root: filepath.Join(store, "local_data")})
}

func zotOn(t *testing.T, store string) *bench.Server {
	return bench.StartZot(t, bench.ZotOptions{Root: bench.ZotFiles(t, store)})
}

// reads is what to pull from the store, distribution, zot and the bare server, which all have the same files.
type reads struct {
	servers  []server
	objects  []object
	requests int
	// figure is the server's CPU seconds for each request, times scale.
	figure string
	scale  float64
}

func newReads(t *testing.T, images, layerSize int, pick func(storetest.Image, string) object) reads {
	r, path := reads{requests: 4000, figure: "CPU µs per request", scale: 1e6}, t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	for i := range images {
		tag := fmt.Sprint("v", i)
		r.objects = append(r.objects, pick(storetest.New(tag, storetest.Bytes(tag, layerSize)).Push(t, s, platform.InClusterPath, tag), tag))
	}
	require.NoError(t, s.Close())
	ours := replica.Launch(t, replica.Settings{Path: path})
	r.servers = []server{
		{"store", ours.Run.PID(), ours.Reader(), ours.Settings.Profile},
		peer(distribution, distributionOn(t, path)), peer(zot, zotOn(t, path)), peer(bare, bench.StartBare(t, bench.BareFiles(t, path))),
	}
	return r
}

func (r reads) from(s server, p *puller) bench.Contender {
	pull := func(t *testing.T, count int) {
		bench.Parallel(t, 8, count, func(i int) error {
			wanted := r.objects[i%len(r.objects)]
			_, err := p.get(wanted.path, wanted.size)
			return err
		})
	}
	warm := false
	return bench.Contender{Name: s.name, Run: func(t *testing.T) bench.Sample {
		if !warm {
			pull(t, max(len(r.objects), 8))
			warm = true
		}
		defer profile(t, s.name, s.profiler, 2)()
		cpu := bench.CPUDuring(t, s.pid, func() { pull(t, r.requests) })
		return bench.Sample{r.figure: cpu.Seconds() / float64(r.requests) * r.scale, "HTTP version": float64(p.protocol.Load())}
	}}
}

func (r reads) row(t *testing.T, ofDistribution, ofZot float64) bench.Row {
	row := bench.Row{Targets: []bench.Target{{Figure: r.figure, Peer: distribution, Factor: ofDistribution}, {Figure: r.figure, Peer: zot, Factor: ofZot}}}
	for _, s := range r.servers {
		row.Contenders = append(row.Contenders, r.from(s, newPuller(t, s.target)))
	}
	return row
}

func pickLayer(img storetest.Image, _ string) object { return layerOf(img, "") }

// zot reads a repository's whole index for each manifest, so one tag is its best case.
func TestStoreManifestByTag(t *testing.T) {
	pick := func(img storetest.Image, tag string) object { return manifestOf(img, "", tag) }
	for _, tags := range []int{1, releaseImages} {
		t.Run(fmt.Sprint("tags=", tags), func(t *testing.T) { bench.Compare(t, newReads(t, tags, 100, pick).row(t, 6, 3)) })
	}
}

func TestStoreBlob2KiB(t *testing.T) {
	bench.Compare(t, newReads(t, releaseImages, 2<<10, pickLayer).row(t, 4.5, 3))
}

func TestStoreBlob32KiB(t *testing.T) {
	bench.Compare(t, newReads(t, releaseImages/2, 32<<10, pickLayer).row(t, 4.5, 3))
}

func TestStoreBlob100MB(t *testing.T) {
	r := newReads(t, 1, 100e6, pickLayer)
	r.requests, r.figure, r.scale = 8, "CPU s per GB", 10
	t.Run("HTTP1", func(t *testing.T) {
		row := r.row(t, 1.15, 1.15)
		row.Repeats = 7
		for i := range row.Targets {
			row.Targets[i].Or = &bench.Target{Figure: r.figure, Peer: bare, Factor: 1 / 1.05}
		}
		bench.Compare(t, row)
	})
	// The client offers HTTP/2. The peers take it, and the store must not.
	t.Run("HTTP2", func(t *testing.T) {
		row := bench.Row{Repeats: 3, Targets: append(r.row(t, 1.15, 1.15).Targets, bench.Target{Figure: "HTTP version", AtMost: 1})}
		for _, s := range r.servers[:3] {
			row.Contenders = append(row.Contenders, r.from(s, newPuller(t, s.target).offerHTTP2()))
		}
		bench.Compare(t, row)
	})
}

func TestStorePush(t *testing.T) {
	release := fixture.Release("v1.78.0", fixture.Components{Images: releaseImages, ImageSize: 1_500_000_000 / releaseImages})
	release.Digests()
	push := func(t *testing.T, s server) bench.Sample {
		defer profile(t, s.name, s.profiler, 10)()
		// Over HTTP/2, which they would otherwise agree to, the peers need more.
		s.target.Transport = newPuller(t, s.target).transport
		began := time.Now()
		cpu := bench.CPUDuring(t, s.pid, func() { require.NoError(t, release.MirrorPush(t.Context(), s.target)) })
		return bench.Sample{"CPU s": cpu.Seconds(), "wall s": time.Since(began).Seconds(), "peak MB": bench.PeakMB(t, s.pid)}
	}
	to := func(name string, start func(*testing.T) *bench.Server) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample { return push(t, peer(name, start(t))) }}
	}
	bench.Compare(t, bench.Row{
		Repeats: 2, WritesMB: 2000,
		Contenders: []bench.Contender{
			{Name: "store", Run: func(t *testing.T) bench.Sample {
				ours := replica.Launch(t, replica.Settings{Path: bench.DataDir(t)})
				return push(t, server{"store", ours.Run.PID(), ours.Pusher(), ours.Settings.Profile})
			}},
			to(distribution, func(t *testing.T) *bench.Server { return bench.StartDistribution(t, bench.DistributionOptions{}) }),
			to(zot, func(t *testing.T) *bench.Server { return bench.StartZot(t, bench.ZotOptions{}) }),
			to("zot without syncs", func(t *testing.T) *bench.Server { return bench.StartZot(t, bench.ZotOptions{NoSync: true}) }),
			to(bare, func(t *testing.T) *bench.Server { return bench.StartBare(t, bench.DataDir(t)) }),
		},
		Targets: []bench.Target{{Figure: "CPU s", Peer: distribution, Factor: 1.9}, {Figure: "CPU s", Peer: zot, Factor: 1.5}, {Figure: "peak MB", AtMost: 96}},
	})
}
