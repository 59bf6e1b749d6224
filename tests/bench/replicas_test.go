//go:build bench

package bench_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
)

// replicas are three real ones, which have filled from their upstream.
type replicas struct {
	*syncers
	upstream *slowUpstream
	// apps have two layers of 1 MB, of which they share one. small and large are for containerd.
	apps         fixture.Bundle
	small, large fixture.Artifact
}

func TestReplicas(t *testing.T) {
	r := replicas{syncers: newSyncers(t, 3), upstream: newSlowUpstream(t)}
	base := fixture.Layer("base", 1e6)
	for i := range 50 {
		r.apps = append(r.apps, fixture.Artifact{Repository: "app", Tag: fmt.Sprint("v", i), Content: fixture.ImageOf(base, fixture.Layer(fmt.Sprint(i), 1e6))})
	}
	r.small = fixture.Artifact{Repository: "small", Tag: "v1", Content: fixture.Image("small", 1e6)}
	r.large = fixture.Artifact{Repository: "large", Tag: "v1", Content: fixture.ImageOf(fixture.Layer("a", 100e6), fixture.Layer("b", 50e6), fixture.Layer("c", 50e6))}
	all, source := append(fixture.Bundle{r.small, r.large}, r.apps...), &v1alpha1.Source{}
	require.NoError(t, all.Upload(t.Context(), r.upstream.origin.Pusher()))
	for _, image := range all {
		source.Images = append(source.Images, image.Repository+":"+image.Tag)
	}
	address := v1alpha1.Address{Host: r.upstream.Host, Path: "/" + platform.InClusterPath, CA: string(r.upstream.ca.CertPEM)}
	r.apply(v1alpha1.RegistryStorageSpec{Upstream: &v1alpha1.MirroredEndpoint{Endpoint: v1alpha1.Endpoint{Address: address}}, Source: source})
	r.start()
	r.await(func(entry v1alpha1.ReplicaStatus) bool { return entry.Full && int(entry.VerifiedDigests) >= len(all) })

	t.Run("Containerd", r.containerdRows)
	t.Run("Throughput", r.throughput)
	t.Run("Stampede", r.stampede)
	t.Run("ConcurrentPulls", r.concurrentPulls)
}

// stampede asks all three for the same cold layer.
func (r replicas) stampede(t *testing.T) {
	var round int
	bench.Compare(t, bench.Row{
		Repeats: 3,
		Contenders: []bench.Contender{{Name: "three replicas", Run: func(t *testing.T) bench.Sample {
			round++
			return r.upstream.add(t, fmt.Sprint("cold", round), 100e6).stampede(t, 50, r.servers()...)
		}}},
		Targets: []bench.Target{{Figure: layerDownloads, AtMost: 1}, {Figure: "peak MB", AtMost: 96}},
	})
}

// agents starts nodes that know nothing of each other.
func (r replicas) agents(t *testing.T, count int, hosts ...string) (agents []server) {
	for range count {
		h := startAgentHop(t, agenttest.New(t), r.layout(hosts...))
		agents = append(agents, server{pid: h.pid, target: fixture.Target{Address: h.ListenAddress + "/" + platform.InClusterPath, Transport: h.client.Transport}})
	}
	return agents
}

// parts returns an image's manifest, and then its config and layers.
func parts(t *testing.T, artifact fixture.Artifact) []object {
	image, below := artifact.Content.(v1.Image), "/"+artifact.Repository
	size, err := image.Size()
	require.NoError(t, err)
	described, err := image.Manifest()
	require.NoError(t, err)
	objects := []object{{below + "/manifests/" + artifact.Tag, int(size)}}
	for _, blob := range append([]v1.Descriptor{described.Config}, described.Layers...) {
		objects = append(objects, object{below + "/blobs/" + blob.Digest.String(), int(blob.Size)})
	}
	return objects
}

// getAll reads objects at once, as containerd does an image's blobs.
func (p *puller) getAll(objects []object) error {
	errs := make([]error, len(objects))
	var downloads sync.WaitGroup
	for i, wanted := range objects {
		downloads.Go(func() { _, errs[i] = p.get(wanted.path, wanted.size) })
	}
	downloads.Wait()
	return errors.Join(errs...)
}

func (r replicas) throughput(t *testing.T) {
	const figure, link, pulls = "seconds for 120 MB", 20e6, 60
	var capped []string
	for _, host := range r.hosts() {
		capped = append(capped, capLink(t, host, link))
	}
	objects := parts(t, r.apps[0])
	contender := func(name string, hosts ...string) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			nodes, began := r.agents(t, 4, hosts...), time.Now()
			bench.Parallel(t, len(nodes), len(nodes), func(i int) (err error) {
				p := newPuller(t, nodes[i].target)
				for range pulls / len(nodes) {
					err = errors.Join(err, p.getAll(objects[:1]), p.getAll(objects[1:]))
				}
				return err
			})
			return bench.Sample{figure: time.Since(began).Seconds()}
		}}
	}
	bench.Compare(t, bench.Row{
		Repeats:    2,
		Contenders: []bench.Contender{contender("three replicas", capped...), contender("one replica", capped[0])},
		Targets:    []bench.Target{{Figure: figure, Peer: "one replica", Factor: 2.5}},
	})
}
