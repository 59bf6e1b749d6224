//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/testca"
)

const (
	firstByte      = "first byte s"
	allDone        = "all done s"
	layerDownloads = "downloads of the layer"
)

// slowUpstream serves a store anonymously. It adds 30 ms to each request and sends 100 MB/s in all.
type slowUpstream struct {
	bench.Origin
	ca     *testca.Authority
	origin *replica.Replica
	// downloads counts the requests that read the blob at the path that watched ends in.
	requests, downloads atomic.Int64
	watched             atomic.Pointer[string]
}

func newSlowUpstream(t *testing.T) *slowUpstream {
	u := &slowUpstream{ca: testca.New("upstream"), origin: replica.Start(t, replica.Options{})}
	handler, link := u.origin.Server.Handler(serve.Read), rate.NewLimiter(100e6, 8*oci.DefaultBufferSize)
	u.Host = faulty.ServeTLS(t, u.ca, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(distantDelay)
		u.requests.Add(1)
		if watched := u.watched.Load(); watched != nil && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, *watched) {
			u.downloads.Add(1)
		}
		r.SetBasicAuth(platform.ReadAccount, replica.ReadPassword)
		handler.ServeHTTP(cappedReply{w, cappedLink{r.Context(), w, link}}, r)
	}))
	u.CAFile = filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(u.CAFile, u.ca.CertPEM, 0o644))
	return u
}

// coldImage is an image of one layer at a slowUpstream.
type coldImage struct {
	upstream        *slowUpstream
	manifest, layer object
}

func (u *slowUpstream) add(t *testing.T, tag string, size int) coldImage {
	image := storetest.New(tag, storetest.Bytes(tag, size)).Push(t, u.origin.Store, platform.InClusterPath, tag)
	return coldImage{u, manifestOf(image, "", tag), layerOf(image, "")}
}

// stampede has each client resolve the tag and then read the layer, all at once and spread over the servers.
func (c coldImage) stampede(t *testing.T, clients int, servers ...server) bench.Sample {
	sample, firstBytes := bench.Sample{}, [2][]float64{make([]float64, clients), make([]float64, clients)}
	var pullers []*puller
	for _, s := range servers {
		pullers = append(pullers, newPuller(t, s.target))
		sample["CPU s"] -= bench.CPU(t, s.pid).Seconds()
	}
	c.upstream.watched.Store(&c.layer.path)
	requests, downloads, began := c.upstream.requests.Load(), c.upstream.downloads.Load(), time.Now()
	bench.Parallel(t, clients, clients, func(i int) error {
		for step, wanted := range []object{c.manifest, c.layer} {
			at, err := pullers[i%len(pullers)].get(wanted.path, wanted.size)
			if err != nil {
				return err
			}
			firstBytes[step][i] = at.Sub(began).Seconds()
		}
		return nil
	})
	sample[allDone], sample["manifest s"], sample[firstByte] = time.Since(began).Seconds(), bench.Median(firstBytes[0]), bench.Median(firstBytes[1])
	sample["upstream requests"], sample[layerDownloads] = float64(c.upstream.requests.Load()-requests), float64(c.upstream.downloads.Load()-downloads)
	for _, s := range servers {
		sample["CPU s"] += bench.CPU(t, s.pid).Seconds()
		sample["peak MB"] = max(sample["peak MB"], bench.PeakMB(t, s.pid))
	}
	return sample
}

func (c coldImage) throughStore(name string, clients int) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		endpoint := upstream.Endpoint{Host: c.upstream.Host, Path: platform.InClusterPath, CA: string(c.upstream.ca.CertPEM)}
		ours := replica.Launch(t, replica.Settings{Path: bench.DataDir(t), Upstream: &endpoint})
		return c.stampede(t, clients, server{pid: ours.Run.PID(), target: ours.Reader()})
	}}
}

func TestStoreStampede(t *testing.T) {
	const clients = 50
	u := newSlowUpstream(t)
	image := u.add(t, "cold", 100e6)
	through := func(name string, start func(*testing.T) *bench.Server) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample { return image.stampede(t, clients, peer(name, start(t))) }}
	}
	bench.Compare(t, bench.Row{
		Repeats: 3, WritesMB: 400,
		Contenders: []bench.Contender{
			image.throughStore("store", clients),
			through(distribution, func(t *testing.T) *bench.Server {
				return bench.StartDistribution(t, bench.DistributionOptions{ProxyOf: &u.Origin})
			}),
			through(zot, func(t *testing.T) *bench.Server { return bench.StartZot(t, bench.ZotOptions{ProxyOf: &u.Origin}) }),
			through("zot, streaming", func(t *testing.T) *bench.Server {
				return bench.StartZot(t, bench.ZotOptions{ProxyOf: &u.Origin, Stream: true})
			}),
			through("bare server, warm", func(t *testing.T) *bench.Server { return bench.StartBare(t, bench.BareFiles(t, u.origin.Path)) }),
		},
		Targets: []bench.Target{
			{Figure: firstByte, Peer: distribution, Factor: 6}, {Figure: allDone, Peer: distribution, Factor: 1.5},
			{Figure: firstByte, Peer: zot, Factor: 6}, {Figure: allDone, Peer: zot, Factor: 1.5},
			{Figure: firstByte, Peer: "zot, streaming", Factor: 1}, {Figure: allDone, Peer: "zot, streaming", Factor: 1},
			{Figure: layerDownloads, AtMost: 1}, {Figure: "peak MB", AtMost: 96}, {Figure: "peak MB", Peer: zot, Factor: 1},
		},
	})
}

// Memory may grow by what a TLS connection needs, and by nothing that depends on the blob.
func TestStoreMemory(t *testing.T) {
	u := newSlowUpstream(t)
	small, large := u.add(t, "small", 20e6), u.add(t, "large", 400e6)
	row := bench.Row{Repeats: 1, Targets: []bench.Target{{Figure: "peak MB", AtMost: 96}}}
	for _, load := range []struct {
		clients int
		image   coldImage
	}{{200, small}, {20, small}, {20, large}} {
		row.Contenders = append(row.Contenders, load.image.throughStore(fmt.Sprintf("%d clients of %d MB", load.clients, load.image.layer.size/1e6), load.clients))
	}
	bench.Compare(t, row)
}
