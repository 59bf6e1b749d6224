//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/collect"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// scaledImageSize makes a release 74 MB, so that two stores of ten fit in memory. FillTenTimesTheSize has the bytes.
const scaledImageSize = 160_000

func versionOf(release int) string { return fmt.Sprintf("v1.%d.0", 60+release) }

// releasesOf returns so many releases of 460 images, which share only a base layer.
func releasesOf(count int, imageSize int64) (all fixture.Bundle) {
	for i := range count {
		all = append(all, fixture.Release(versionOf(i), fixture.Components{Images: releaseImages, ImageSize: imageSize})...)
	}
	return all
}

// shelf is a store of pushed releases, under two later ones of a single image.
type shelf struct {
	path     string
	releases int
	digests  int32
	// latest is the manifest of the last release.
	latest object
}

func newShelf(t *testing.T, releases int) shelf {
	content := releasesOf(releases, scaledImageSize)
	for i := range 2 {
		content = append(content, fixture.Release(versionOf(releases+i), fixture.Components{Images: 1, ImageSize: 100})[:2]...)
	}
	r := replica.Start(t, replica.Options{})
	bench.Parallel(t, 4, len(content), func(i int) error { return content[i:i+1].Upload(t.Context(), r.Pusher()) })
	r.Stop()
	last := content[len(content)-2]
	size, err := last.Content.(v1.Image).Size()
	require.NoError(t, err)
	return shelf{r.Path, releases, int32(len(content.Digests())), object{"/manifests/" + last.Tag, int(size)}}
}

// TestReleases takes a store of ten releases, and one of one, through start, verification, replication and collection.
func TestReleases(t *testing.T) {
	bench.InMemory(t)
	life := func(name string, releases int) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			s, c, sample := newShelf(t, releases), newSyncers(t, 2), bench.Sample{}
			s.replicate(t, c, sample)
			t.Run("Start", func(t *testing.T) { s.start(t, c) })
			s.verifyAndCollect(t, sample)
			return sample
		}}
	}
	row := bench.Row{Repeats: 1, WritesMB: 2000, Contenders: []bench.Contender{life("ten releases", 10), life("one release", 1)}}
	// Linear growth, with a quarter allowed for noise and for caches that a large store outgrows.
	for _, figure := range []string{"start until full: CPU s", "replicate: CPU s of both", "verify every byte: CPU s", "collect: CPU s"} {
		row.Targets = append(row.Targets, bench.Target{Figure: figure, Peer: "one release", Factor: 1 / 12.5})
	}
	row.Targets = append(row.Targets, bench.Target{Figure: "start until full: peak MB", AtMost: 96}, bench.Target{Figure: "replicate: peak MB of either", AtMost: 96})
	bench.Compare(t, row)
}

// replicate starts a replica on the store, and then an empty one beside it.
func (s shelf) replicate(t *testing.T, c *syncers, sample bench.Sample) {
	full := func(entry v1alpha1.ReplicaStatus) bool { return entry.Full && entry.VerifiedDigests >= s.digests }
	c.stores[0] = s.path
	c.apply(v1alpha1.RegistryStorageSpec{Source: &v1alpha1.Source{ExpectedDigests: s.digests}})
	c.startNext()
	c.await(full)
	first := c.runs[0]
	sample["start until full: s"] = time.Since(first.StartedAt).Seconds()
	sample["start until full: CPU s"], sample["start until full: peak MB"] = bench.CPU(t, first.PID()).Seconds(), bench.PeakMB(t, first.PID())

	c.await(hasRole)
	sending := bench.CPUDuring(t, first.PID(), func() {
		c.startNext()
		c.await(full)
	})
	second := c.runs[1]
	sample["replicate: s"], sample["replicate: CPU s of both"] = time.Since(second.StartedAt).Seconds(), (sending + bench.CPU(t, second.PID())).Seconds()
	sample["replicate: peak MB of either"] = max(bench.PeakMB(t, first.PID()), bench.PeakMB(t, second.PID()))
	second.Stop(time.Minute)
	first.Stop(time.Minute)
}

// start compares the first replica, which has stopped, with the peers on the same files.
func (s shelf) start(t *testing.T, c *syncers) {
	row := bench.Row{
		Contenders: []bench.Contender{starting("syncer", c.runs[0].Spec, c.servers()[0].target, s.latest)},
		Targets:    []bench.Target{{Figure: firstRequest, AtMost: 1000}},
	}
	add := func(name string, peer *bench.Server) {
		peer.Kill()
		row.Contenders = append(row.Contenders, starting(name, peer.Spec, peer.Target(), s.latest))
	}
	add(distribution, distributionOn(t, s.path))
	add(zot, zotOn(t, s.path))
	bench.Compare(t, row)
}

// verifyAndCollect runs in this process, since a replica paces its scrub and a collection waits for its turn.
func (s shelf) verifyAndCollect(t *testing.T, sample bench.Sample) {
	// The clock is long past the protection of what was pushed.
	opened := storetest.Open(t, store.Options{Path: s.path, Now: new(storetest.Clock).Now})
	measure := func(figure string, work func()) {
		runtime.GC()
		sample[figure] = bench.CPUDuring(t, os.Getpid(), work).Seconds()
	}
	measure("verify every byte: CPU s", func() {
		for _, blob := range opened.Blobs() {
			require.NoError(t, opened.Verify(t.Context(), blob.Digest, nil))
			sample["size, GB"] += float64(blob.Size) / 1e9
		}
	})
	measure("collect: CPU s", func() {
		needs := retention.Needs{Platform: retention.Versions{Deployed: versionOf(s.releases + 1), Previous: versionOf(s.releases)}}
		result, err := collect.New(collect.Options{Store: opened}).Collect(t.Context(), needs)
		require.NoError(t, err)
		require.Len(t, result.RemovedVersions, s.releases)
		require.Greater(t, result.RemovedManifests, s.releases*releaseImages)
	})
}
