//go:build bench

package bench_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/collect"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/tools"
)

// garbageShare is one in how many images has lost its tag.
const garbageShare = 5

func litterImage(i, repositories int) (img storetest.Image, below, tag string) {
	tag = fmt.Sprint("t", i)
	return storetest.New(tag, storetest.Bytes(fmt.Sprint("base", i%7), 100), storetest.Bytes(tag, 100)), fmt.Sprint("/r", i/garbageShare%repositories), tag
}

// litter returns a store path with so many images. It writes the tree itself, without the store's syncs.
func litter(t *testing.T, images, repositories int) string {
	path := t.TempDir()
	write := func(file string, content []byte) {
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, content, 0o644))
	}
	for i := range images {
		img, below, tag := litterImage(i, repositories)
		dir := filepath.Join(storetest.Tree(path), "repositories", platform.InClusterPath+below)
		for _, blob := range img.Blobs {
			dgst := digest.FromBytes(blob)
			write(storetest.BlobFile(path, dgst), blob)
			write(filepath.Join(dir, "_layers/sha256", dgst.Encoded(), "link"), []byte(dgst))
		}
		write(storetest.BlobFile(path, img.Digest), img.Body)
		write(filepath.Join(dir, "_manifests/revisions/sha256", img.Digest.Encoded(), "link"), []byte(img.Digest))
		write(filepath.Join(dir, "_manifests/tags", tag, "current/link"), []byte(img.Digest))
	}
	s, err := store.Open(store.Options{Path: path})
	require.NoError(t, err)
	for i := 0; i < images; i += garbageShare {
		_, below, tag := litterImage(i, repositories)
		require.NoError(t, s.DeleteTag(platform.InClusterPath+below, tag))
	}
	require.NoError(t, s.Close())
	return path
}

func collectAll(t *testing.T, s *store.Store, images int) {
	result, err := collect.New(collect.Options{Store: s}).Collect(t.Context(), retention.Needs{})
	assert.NoError(t, err)
	assert.Equal(t, 3*images/garbageShare, result.RemovedBlobs)
}

// ownCollection measures this process, in which the store then does nothing else.
func ownCollection(name string, images, repositories int) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		path := litter(t, images, repositories)
		runtime.GC()
		var s *store.Store
		start := bench.CPUDuring(t, os.Getpid(), func() { s = storetest.Open(t, store.Options{Path: path}) })
		cpu := bench.CPUDuring(t, os.Getpid(), func() { collectAll(t, s, images) })
		return bench.Sample{"CPU s": cpu.Seconds(), "CPU µs per manifest": cpu.Seconds() * 1e6 / float64(images), "CPU s to open the store": start.Seconds()}
	}}
}

func TestCollection5000(t *testing.T) {
	const images, repositories = 5000, 500
	bench.InMemory(t)
	bench.Compare(t, bench.Row{
		Repeats: 1,
		Contenders: []bench.Contender{ownCollection("store", images, repositories), {Name: distribution, Run: func(t *testing.T) bench.Sample {
			path := litter(t, images, repositories)
			config := bench.DistributionConfig(t, filepath.Join(path, "local_data"), "")
			cmd := exec.CommandContext(t.Context(), tools.Path(t, tools.Distribution), "garbage-collect", "--delete-untagged", "--quiet", config)
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			garbage, _, _ := litterImage(0, repositories)
			require.NoFileExists(t, storetest.BlobFile(path, garbage.Layer()))
			return bench.Sample{"CPU s": (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()}
		}}, zotCollection(images, repositories), bareWalk(images, repositories)},
		Targets: []bench.Target{{Figure: "CPU s", Peer: distribution, Factor: 2}, {Figure: "CPU s", Peer: zot, Factor: 2}},
	})
}

func zotCollection(images, repositories int) bench.Contender {
	return bench.Contender{Name: zot, Run: func(t *testing.T) bench.Sample {
		root := bench.ZotFiles(t, litter(t, images, repositories))
		run := bench.StartZotCollection(t, root)
		for i := 0; i < images; i += garbageShare {
			garbage, below, _ := litterImage(i, repositories)
			require.NoError(t, run.Await(t.Context(), func(context.Context) error {
				if _, err := os.Stat(filepath.Join(root, platform.InClusterPath+below, "blobs/sha256", garbage.Layer().Encoded())); err == nil {
					return fmt.Errorf("the layer of image %d is still there", i)
				}
				return nil
			}))
		}
		return bench.Sample{"CPU s": bench.CPU(t, run.PID()).Seconds()}
	}}
}

// bareWalk is the limit for a collector that has no index: it reads every file of the tree, and removes none.
func bareWalk(images, repositories int) bench.Contender {
	return bench.Contender{Name: "bare walk", Run: func(t *testing.T) bench.Sample {
		tree := os.DirFS(storetest.Tree(litter(t, images, repositories)))
		runtime.GC()
		return bench.Sample{"CPU s": bench.CPUDuring(t, os.Getpid(), func() {
			require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					_, err = fs.ReadFile(tree, name)
				}
				return err
			}))
		}).Seconds()}
	}}
}

// One repository is the worst case for anything that searches within one. Linear growth is the same
// cost for each manifest; the factor allows a fifth for noise and for caches that a large store outgrows.
func TestCollectionGrowth(t *testing.T) {
	bench.InMemory(t)
	bench.Compare(t, bench.Row{
		Repeats:    1,
		Contenders: []bench.Contender{ownCollection("50,000", 50000, 1), ownCollection("5,000", 5000, 1)},
		Targets:    []bench.Target{{Figure: "CPU µs per manifest", Peer: "5,000", Factor: 0.8}},
	})
}

func TestCollectionPullLatency(t *testing.T) {
	const images = 5000
	bench.InMemory(t)
	pulls := func(name string, meanwhile func(*testing.T, *store.Store)) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			r := replica.Start(t, replica.Options{Store: store.Options{Path: litter(t, images, 1)}})
			p := newPuller(t, r.Reader())
			var latencies []float64
			pull := func(i int) {
				img, below, tag := litterImage(i*garbageShare%images+1, 1)
				began := time.Now()
				for _, wanted := range []object{manifestOf(img, below, tag), layerOf(img, below)} {
					_, err := p.get(wanted.path, wanted.size)
					require.NoError(t, err)
				}
				latencies = append(latencies, float64(time.Since(began).Microseconds()))
			}
			for i := range images / garbageShare {
				pull(i)
			}
			latencies = nil
			busy, done := context.WithCancel(t.Context())
			go func() {
				defer done()
				meanwhile(t, r.Store)
			}()
			for i := 0; busy.Err() == nil; i++ {
				pull(i)
			}
			return bench.Sample{"median µs": bench.Median(latencies), "95th percentile µs": bench.Quantile(latencies, 0.95)}
		}}
	}
	bench.Compare(t, bench.Row{
		Repeats: 3,
		Contenders: []bench.Contender{
			pulls("collecting", func(t *testing.T, s *store.Store) { collectAll(t, s, images) }),
			pulls("idle", func(*testing.T, *store.Store) { time.Sleep(time.Second) }),
		},
		Targets: []bench.Target{{Figure: "median µs", Peer: "idle", Factor: 0.5}, {Figure: "95th percentile µs", Peer: "idle", Factor: 0.5}},
	})
}
