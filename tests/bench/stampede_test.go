//go:build bench

package bench_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// coldUpstream has one image, adds 30 ms to each request and sends 100 MB/s in all.
type coldUpstream struct {
	*httptest.Server
	image     storetest.Image
	downloads atomic.Int64
}

type cappedWriter struct {
	http.ResponseWriter
	r    *http.Request
	link *rate.Limiter
}

func (w cappedWriter) Write(p []byte) (int, error) {
	if err := w.link.WaitN(w.r.Context(), len(p)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

func (w cappedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func newColdUpstream(t *testing.T, size int) *coldUpstream {
	origin := replica.Start(t, replica.Options{})
	u := &coldUpstream{image: storetest.New("cold", storetest.Bytes("cold", size)).Push(t, origin.Store, platform.InClusterPath, "v1")}
	handler, link := origin.Server.Handler(serve.Read), rate.NewLimiter(100e6, 8*oci.DefaultBufferSize)
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(30 * time.Millisecond)
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			u.downloads.Add(1)
		}
		r.SetBasicAuth(platform.ReadAccount, replica.ReadPassword)
		handler.ServeHTTP(cappedWriter{w, r, link}, r)
	}))
	t.Cleanup(u.Close)
	return u
}

// stampede has each client resolve the tag and then read the layer, all at once.
func (u *coldUpstream) stampede(t *testing.T, clients, pid int, target fixture.Target) bench.Sample {
	p, firstBytes := newPuller(t, target), [2][]float64{make([]float64, clients), make([]float64, clients)}
	// Naming the layer hashes it, which must not be timed.
	objects := []object{manifestOf(u.image, "", "v1"), layerOf(u.image, "")}
	u.downloads.Store(0)
	began := time.Now()
	cpu := bench.CPUDuring(t, pid, func() {
		bench.Parallel(t, clients, clients, func(i int) error {
			for step, wanted := range objects {
				firstByte, err := p.get(wanted.path, wanted.size)
				if err != nil {
					return err
				}
				firstBytes[step][i] = firstByte.Sub(began).Seconds()
			}
			return nil
		})
	})
	return bench.Sample{
		"manifest s": bench.Median(firstBytes[0]), "first byte s": bench.Median(firstBytes[1]), "all done s": time.Since(began).Seconds(), "CPU s": cpu.Seconds(),
		"downloads": float64(u.downloads.Load()), "peak MB": bench.PeakMB(t, pid),
	}
}

func (u *coldUpstream) throughStore(name string, clients int) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		endpoint := upstream.Endpoint{Scheme: "http", Host: u.Listener.Addr().String(), Path: platform.InClusterPath}
		ours := replica.Launch(t, replica.Settings{Upstream: &endpoint})
		return u.stampede(t, clients, ours.Run.PID(), ours.Reader())
	}}
}

func TestStoreStampede(t *testing.T) {
	u := newColdUpstream(t, 100e6)
	bench.Compare(t, bench.Row{
		Repeats: 3,
		Contenders: []bench.Contender{u.throughStore("store", 50), {Name: "distribution", Run: func(t *testing.T) bench.Sample {
			peer := bench.StartDistribution(t, bench.DistributionOptions{ProxyOf: u.URL})
			return u.stampede(t, 50, peer.PID(), peer.Target())
		}}},
		Targets: []bench.Target{
			{Figure: "first byte s", Peer: "distribution", Factor: 6},
			{Figure: "all done s", Peer: "distribution", Factor: 1.5},
			{Figure: "downloads", AtMost: 1},
			{Figure: "peak MB", AtMost: 96},
		},
	})
}

// Memory may grow by what a TLS connection needs, and by nothing that depends on the blob.
func TestStoreMemory(t *testing.T) {
	small, large := newColdUpstream(t, 20e6), newColdUpstream(t, 400e6)
	bench.Compare(t, bench.Row{
		Repeats: 1,
		Contenders: []bench.Contender{
			small.throughStore("200 clients of 20 MB", 200), small.throughStore("20 clients of 20 MB", 20), large.throughStore("20 clients of 400 MB", 20),
		},
		Targets: []bench.Target{{Figure: "peak MB", AtMost: 96}},
	})
}
