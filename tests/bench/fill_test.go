//go:build bench

package bench_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

const (
	fillSeconds     = "fill, s"
	fillCPU         = "fill, CPU-s"
	fillPeak        = "resident, MB"
	fillAgainAsked  = "again, requests by digest"
	fillAgainSecond = "again, s"
)

func fillTargets(peer string, factor float64) []bench.Target {
	targets := []bench.Target{{Figure: fillPeak, AtMost: 96}, {Figure: fillAgainAsked, AtMost: 0}}
	if peer != "" {
		targets = append(targets, bench.Target{Figure: fillSeconds, Peer: peer, Factor: factor})
	}
	return targets
}

func TestFillOneRepository(t *testing.T) {
	d := startDistant(t, releaseImages)
	bench.Compare(t, bench.Row{Repeats: 3, WritesMB: 2000, Targets: fillTargets("crane", 2.5), Contenders: []bench.Contender{d.syncer(d.release(), 1), d.crane(), d.bareDownload()}})
}

func TestFillManyRepositories(t *testing.T) {
	d := startDistant(t, releaseImages)
	bench.Compare(t, bench.Row{Repeats: 1, WritesMB: 2000, Targets: fillTargets("skopeo", 4), Contenders: []bench.Contender{d.syncer(d.list(), 1), d.skopeo()}})
}

// Three replicas, so that the memory includes following the peers.
func TestFillThreeReplicas(t *testing.T) {
	d := startDistant(t, releaseImages)
	bench.Compare(t, bench.Row{Repeats: 1, Targets: fillTargets("", 0), Contenders: []bench.Contender{d.syncer(d.release(), 3)}})
}

// This row writes 15 GB.
func TestFillTenTimesTheSize(t *testing.T) {
	d := startDistant(t, 10*releaseImages)
	bench.Compare(t, bench.Row{Repeats: 1, Targets: fillTargets("", 0), Contenders: []bench.Contender{d.syncer(d.release(), 1), d.bareDownload()}})
}

func (d *distant) spec(path string) v1alpha1.RegistryStorageSpec {
	address := v1alpha1.Address{Host: d.host, Path: path, CA: string(d.ca.CertPEM)}
	return v1alpha1.RegistryStorageSpec{Upstream: &v1alpha1.MirroredEndpoint{Endpoint: v1alpha1.Endpoint{Address: address}}}
}

func (d *distant) release() v1alpha1.RegistryStorageSpec {
	spec := d.spec("/one")
	spec.Set.Platform = distantVersion
	return spec
}

func (d *distant) list() v1alpha1.RegistryStorageSpec {
	spec := d.spec("/many")
	spec.Source = &v1alpha1.Source{}
	for i := range d.images {
		spec.Source.Images = append(spec.Source.Images, fmt.Sprintf("image-%d:v1", i))
	}
	return spec
}

// syncer is the real program on a real API server. It is timed from the write of the spec until the status
// says that every replica is full, and again from a restart until it says so once more.
func (d *distant) syncer(spec v1alpha1.RegistryStorageSpec, replicas int) bench.Contender {
	return bench.Contender{Name: "syncer", Run: func(t *testing.T) bench.Sample {
		c := newSyncers(t, replicas)
		c.start()
		c.apply(v1alpha1.RegistryStorageSpec{Upstream: spec.Upstream})
		c.await(hasRole)
		full := func(entry v1alpha1.ReplicaStatus) bool { return entry.Full && int(entry.VerifiedDigests) >= d.images }

		sample, started, sent := bench.Sample{}, time.Now(), d.sent.Load()
		c.apply(spec)
		c.await(full)
		sample[fillSeconds] = time.Since(started).Seconds()
		sample["from the upstream, GB"] = float64(d.sent.Load()-sent) / 1e9
		for _, run := range c.runs {
			sample[fillCPU] += bench.CPU(t, run.PID()).Seconds()
			sample[fillPeak] = max(sample[fillPeak], bench.PeakMB(t, run.PID()))
		}

		asked := d.byDigest.Load()
		sample[fillAgainSecond] = c.restart().Seconds()
		// The leader goes on to confirm its tags.
		c.await(func(entry v1alpha1.ReplicaStatus) bool { return full(entry) && hasRole(entry) })
		time.Sleep(3 * time.Second)
		sample[fillAgainAsked] = float64(d.byDigest.Load() - asked)
		return sample
	}}
}

// copier is a tool that copies from the distant registry into stock distribution, twice.
func (d *distant) copier(name string, copyAll func(t *testing.T, to string, run func(program string, args ...string) error)) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		to, home := bench.StartDistribution(t, bench.DistributionOptions{}), t.TempDir()
		trusted := filepath.Join(home, "ca.crt")
		require.NoError(t, os.WriteFile(trusted, slices.Concat(d.ca.CertPEM, to.CA), 0o600))
		run := func(program string, args ...string) error {
			command := exec.CommandContext(t.Context(), program, args...)
			command.Env = []string{"HOME=" + home, "SSL_CERT_FILE=" + trusted, "SSL_CERT_DIR=" + home}
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output[max(0, len(output)-2000):])
			}
			return nil
		}
		sample := bench.Sample{}
		for _, figure := range []string{fillSeconds, fillAgainSecond} {
			started, asked := time.Now(), d.byDigest.Load()
			copyAll(t, to.Host, run)
			sample[figure], sample[fillAgainAsked] = time.Since(started).Seconds(), float64(d.byDigest.Load()-asked)
		}
		return sample
	}}
}

func (d *distant) crane() bench.Contender {
	return d.copier("crane", func(t *testing.T, to string, run func(string, ...string) error) {
		require.NoError(t, run(tools.Path(t, tools.Crane), "copy", "-a", "-j", "64", d.host+"/one", to+"/one"))
	})
}

func (d *distant) skopeo() bench.Contender {
	return d.copier("skopeo", func(t *testing.T, to string, run func(string, ...string) error) {
		program := tools.Path(t, tools.Skopeo)
		bench.Parallel(t, 16, d.images, func(i int) error {
			image := fmt.Sprintf("/many/image-%d:v1", i)
			return run(program, "copy", "--quiet", "--insecure-policy", "docker://"+d.host+image, "docker://"+to+image)
		})
	})
}

// bareDownload is the limit: it knows every digest beforehand, and only fetches, hashes, writes and syncs.
func (d *distant) bareDownload() bench.Contender {
	return bench.Contender{Name: "bare download", Run: func(t *testing.T) bench.Sample {
		transport, dir, digests := testca.Transport(d.ca.CertPEM), bench.DataDir(t), slices.Collect(maps.Keys(d.objects))
		transport.MaxIdleConnsPerHost = 64
		defer transport.CloseIdleConnections()
		var buffers oci.Buffers
		started := time.Now()
		bench.Parallel(t, 64, len(digests), func(i int) error {
			response, err := (&http.Client{Transport: transport}).Get("https://" + d.host + "/v2/one/blobs/" + string(digests[i]))
			if err != nil {
				return err
			}
			file, err := os.Create(filepath.Join(dir, digests[i].Encoded()))
			if err == nil {
				_, err = buffers.Copy(io.MultiWriter(file, sha256.New()), response.Body)
				err = errors.Join(err, file.Sync(), file.Close())
			}
			return errors.Join(err, response.Body.Close())
		})
		return bench.Sample{fillSeconds: time.Since(started).Seconds()}
	}}
}
