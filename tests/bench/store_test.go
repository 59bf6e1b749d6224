//go:build bench

package bench_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

const (
	releaseImages = 460
	// profilesVariable names a directory in which the rows of reads and pushes leave a CPU profile of each contender.
	profilesVariable = "BENCH_PROFILES"
)

// puller reads from one registry over HTTP/1.1.
type puller struct {
	transport     *http.Transport
	base          string
	authorization string
	buffers       oci.Buffers
}

func newPuller(t *testing.T, target fixture.Target) *puller {
	transport := target.Transport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.ForceAttemptHTTP2 = 256, false
	transport.TLSNextProto, transport.TLSClientConfig.NextProtos = map[string]func(string, *tls.Conn) http.RoundTripper{}, nil
	t.Cleanup(transport.CloseIdleConnections)
	p := &puller{transport: transport, base: "https://" + strings.Replace(target.Address, "/", "/v2/", 1)}
	if target.Username != "" {
		p.authorization = upstream.BasicAuthorization(target.Username, target.Password)
	}
	return p
}

// get reads a whole reply of the given size, and returns when its first byte came.
func (p *puller) get(path string, size int) (firstByte time.Time, err error) {
	req, err := http.NewRequest(http.MethodGet, p.base+path, nil)
	if err != nil {
		return firstByte, err
	}
	req.Header.Set("Accept", manifest.OCIImage)
	if p.authorization != "" {
		req.Header.Set("Authorization", p.authorization)
	}
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return firstByte, err
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.ReadFull(resp.Body, make([]byte, 1)); err != nil {
		return firstByte, err
	}
	firstByte = time.Now()
	rest, err := p.buffers.Copy(io.Discard, resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || rest+1 != int64(size)) {
		err = fmt.Errorf("%s: %s with %d bytes, not %d", path, resp.Status, rest+1, size)
	}
	return firstByte, err
}

// object is something to pull.
type object struct {
	path string
	size int
}

func manifestOf(img storetest.Image, repository, tag string) object {
	return object{repository + "/manifests/" + tag, len(img.Body)}
}

func layerOf(img storetest.Image, repository string) object {
	return object{repository + "/blobs/" + string(img.Layer()), len(img.Blobs[len(img.Blobs)-1])}
}

// reads is a store's files, and what to pull from them. Every server is given the same files.
type reads struct {
	path     string
	objects  []object
	requests int
	// figure is the server's CPU seconds for each request, times scale.
	figure string
	scale  float64
}

func smallReads(t *testing.T, images, layerSize int, pick func(storetest.Image, string) object) reads {
	r := reads{path: t.TempDir(), requests: 8000, figure: "CPU µs per request", scale: 1e6}
	s := storetest.Open(t, store.Options{Path: r.path})
	for i := range images {
		tag := fmt.Sprint("v", i)
		r.objects = append(r.objects, pick(storetest.New(tag, storetest.Bytes(tag, layerSize)).Push(t, s, platform.InClusterPath, tag), tag))
	}
	require.NoError(t, s.Close())
	return r
}

func (r reads) from(t *testing.T, name string, pid int, target fixture.Target, profiler string) bench.Contender {
	p := newPuller(t, target)
	pull := func(t *testing.T, count int) {
		bench.Parallel(t, 8, count, func(i int) error {
			wanted := r.objects[i%len(r.objects)]
			_, err := p.get(wanted.path, wanted.size)
			return err
		})
	}
	pull(t, max(len(r.objects), 8))
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		defer profile(t, name, profiler, 2)()
		cpu := bench.CPUDuring(t, pid, func() { pull(t, r.requests) })
		return bench.Sample{r.figure: cpu.Seconds() / float64(r.requests) * r.scale}
	}}
}

func (r reads) row(t *testing.T, factor float64) bench.Row {
	ours := replica.Launch(t, replica.Settings{Path: r.path})
	peer := bench.StartDistribution(t, bench.DistributionOptions{Root: filepath.Join(r.path, "local_data")})
	return bench.Row{
		Contenders: []bench.Contender{
			r.from(t, "store", ours.Run.PID(), ours.Reader(), ours.Settings.Profile),
			r.from(t, "distribution", peer.PID(), peer.Target(), peer.Profile),
		},
		Targets: []bench.Target{{Figure: r.figure, Peer: "distribution", Factor: factor}},
	}
}

func pickLayer(img storetest.Image, _ string) object { return layerOf(img, "") }

func TestStoreManifestByTag(t *testing.T) {
	pick := func(img storetest.Image, tag string) object { return manifestOf(img, "", tag) }
	bench.Compare(t, smallReads(t, releaseImages, 100, pick).row(t, 6))
}

func TestStoreBlob2KiB(t *testing.T) {
	bench.Compare(t, smallReads(t, releaseImages, 2<<10, pickLayer).row(t, 4.5))
}

func TestStoreBlob32KiB(t *testing.T) {
	bench.Compare(t, smallReads(t, releaseImages/2, 32<<10, pickLayer).row(t, 4.5))
}

func TestStoreBlob100MB(t *testing.T) {
	var file digest.Digest
	r := smallReads(t, 1, 100e6, func(img storetest.Image, tag string) object {
		file = img.Layer()
		return pickLayer(img, tag)
	})
	r.requests, r.figure, r.scale = 8, "CPU s per GB", 10
	row := r.row(t, 1.15)
	limit, target := startBare(t, storetest.BlobFile(r.path, file))
	row.Repeats, row.Contenders = 11, append(row.Contenders, r.from(t, "bare server", limit.PID(), target, ""))
	row.Targets[0].Or = &bench.Target{Figure: r.figure, Peer: "bare server", Factor: 1 / 1.05}
	bench.Compare(t, row)
}

func startBare(t *testing.T, file string) (*process.Process, fixture.Target) {
	program, err := tools.Build(t.Context(), "./tests/bench/bare")
	require.NoError(t, err)
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	dir, host, ca := t.TempDir(), subnet.Address(1, 5000), testca.New("bare")
	require.NoError(t, ca.Server(subnet.Host(1)).Write(dir+"/server"))
	run, err := process.Start(process.Spec{Name: "bare", Dir: dir, Path: program, Args: []string{host, dir + "/server", file}})
	require.NoError(t, err)
	t.Cleanup(run.Kill)
	require.NoError(t, run.Await(t.Context(), process.Listening("tcp", host)))
	return run, fixture.Target{Address: host + "/any", Transport: testca.Transport(ca.CertPEM)}
}

func TestStorePush(t *testing.T) {
	release := fixture.Release("v1.78.0", fixture.Components{Images: releaseImages, ImageSize: 1_500_000_000 / releaseImages})
	release.Digests()
	push := func(t *testing.T, name string, pid int, target fixture.Target, profiler string) bench.Sample {
		defer profile(t, name, profiler, 10)()
		began := time.Now()
		cpu := bench.CPUDuring(t, pid, func() { require.NoError(t, release.MirrorPush(t.Context(), target)) })
		return bench.Sample{"CPU s": cpu.Seconds(), "wall s": time.Since(began).Seconds(), "peak MB": bench.PeakMB(t, pid)}
	}
	bench.Compare(t, bench.Row{
		Repeats: 3,
		Contenders: []bench.Contender{
			{Name: "store", Run: func(t *testing.T) bench.Sample {
				ours := replica.Launch(t, replica.Settings{})
				return push(t, "store", ours.Run.PID(), ours.Pusher(), ours.Settings.Profile)
			}},
			{Name: "distribution", Run: func(t *testing.T) bench.Sample {
				peer := bench.StartDistribution(t, bench.DistributionOptions{})
				target := peer.Target()
				// Over HTTP/2, which it would otherwise agree to, distribution needs more.
				target.Transport = newPuller(t, target).transport
				return push(t, "distribution", peer.PID(), target, peer.Profile)
			}},
		},
		Targets: []bench.Target{{Figure: "CPU s", Peer: "distribution", Factor: 1.9}, {Figure: "peak MB", AtMost: 96}},
	})
}

// profile takes a CPU profile of the next few seconds, if asked to, and returns a function that waits for it.
func profile(t *testing.T, name, host string, seconds int) (wait func()) {
	dir, done := os.Getenv(profilesVariable), make(chan error, 1)
	if dir == "" || host == "" {
		return func() {}
	}
	go func() {
		resp, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", host, seconds))
		if err == nil {
			defer func() { _ = resp.Body.Close() }()
			var data []byte
			if data, err = io.ReadAll(resp.Body); err == nil {
				err = os.WriteFile(filepath.Join(dir, name+".pprof"), data, 0o644)
			}
		}
		done <- err
	}()
	return func() { require.NoError(t, <-done) }
}
