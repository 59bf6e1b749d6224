//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
)

// pushesPulled bounds how many of the pushes containerd pulls at the end. The disks are checked for all.
const pushesPulled = 50

// converge waits until nothing shows of a fault.
func (s *storm) converge(t *testing.T) {
	pushed := s.pusher.acknowledged()
	s.await(t, s.settled)
	s.await(t, s.replicated)
	s.await(t, s.inUseHeld)
	s.await(t, func(context.Context) error {
		if len(s.pusher.acknowledged()) == len(pushed) {
			return errors.Join(errors.New("no push has succeeded since the fault"), s.pusher.lastError())
		}
		return s.everyMasterHas(pushed)
	})
}

// everyMasterHas passes when each master's disk has the blobs and the tag of each image.
func (s *storm) everyMasterHas(images fixture.Bundle) error {
	for _, master := range s.masters() {
		for _, image := range images {
			if err := holds(master, image); err != nil {
				return err
			}
			link, err := os.ReadFile(filepath.Join(storeOf(master), "docker/registry/v2/repositories", platform.InClusterPath,
				image.Repository, "_manifests/tags", image.Tag, "current/link"))
			if err != nil || string(link) != image.Digest().String() {
				return errors.Join(fmt.Errorf("%s lacks the tag %s:%s", master.Name, image.Repository, image.Tag), err)
			}
		}
	}
	return nil
}

// blobsSound passes when every blob in a master's tree has the digest that it is filed under.
func blobsSound(master *cluster.Node) error {
	var wrong error
	err := walkFiles(filepath.Join(storeOf(master), blobTree), func(path string, content []byte) {
		if name := filepath.Base(filepath.Dir(path)); digest.FromBytes(content).Encoded() != name {
			wrong = fmt.Errorf("%s has wrong bytes in the blob %s", master.Name, name)
		}
	})
	return errors.Join(err, wrong)
}

// blobSound passes when a master has a good copy of a blob.
func blobSound(master *cluster.Node, blob v1.Hash) error {
	content, err := os.ReadFile(blobFile(storeOf(master), blob))
	if err == nil && digest.FromBytes(content).Encoded() != blob.Hex {
		return fmt.Errorf("%s has wrong bytes in the blob %s", master.Name, blob.Hex)
	}
	return err
}

func firstLayer(t *testing.T, artifact fixture.Artifact) v1.Hash {
	manifest, err := artifact.Content.(v1.Image).Manifest()
	require.NoError(t, err)
	return manifest.Layers[0].Digest
}

var errWrongImage = errors.New("a wrong image completed a pull")

// pull has a node pull an image by its tag, or by digest if it has none, and remove it again.
func (s *storm) pull(ctx context.Context, node *cluster.Node, artifact fixture.Artifact) error {
	ctx, cancel := context.WithTimeout(ctx, process.Patience)
	defer cancel()
	want, err := artifact.Content.(v1.Image).ConfigName()
	if err != nil {
		return err
	}
	version := ":" + artifact.Tag
	if artifact.Tag == "" {
		version = "@" + artifact.Digest().String()
	}
	got, err := node.Pull(ctx, platform.InClusterAddress+"/"+artifact.Repository+version, nil)
	if err != nil {
		return err
	}
	if got != want.String() {
		return fmt.Errorf("%w: %s%s is %s, not %s", errWrongImage, artifact.Repository, version, got, want)
	}
	s.traffic.pulls.Add(1)
	return node.RemoveImage(ctx, got)
}

// endAirGapped shows that the gate still opens, and that the pushes can be had with no upstream left.
func (s *storm) endAirGapped(t *testing.T) {
	defer s.reportFailedPulls(t)
	s.change(t, chaos.AirGap)()
	s.converge(t)
	s.traffic.rush()
	s.pusher.stop()
	s.traffic.stop(s.Nodes()...)
	pushed := s.pusher.acknowledged()
	s.await(t, func(context.Context) error { return s.everyMasterHas(pushed) })
	for i := 0; i < len(pushed); i += 1 + len(pushed)/pushesPulled {
		require.NoError(t, s.pull(t.Context(), s.node(chaos.Worker), pushed[i]))
	}
	for _, master := range s.masters() {
		require.NoError(t, blobsSound(master))
	}
}

// reportFailedPulls fails the test for each pull that has failed since the last call.
func (s *storm) reportFailedPulls(t *testing.T) {
	s.traffic.mu.Lock()
	failures := s.traffic.failures
	s.traffic.failures = nil
	s.traffic.mu.Unlock()
	if len(failures) > 0 {
		t.Errorf("%d rounds of traffic failed, first at %v", len(failures), failures[0])
	}
	for _, node := range s.Nodes() {
		failed := failedPulls(t, node)
		if fresh := failed[s.failedPulls[node]:]; len(fresh) > 0 {
			t.Errorf("containerd failed %d pulls on %s, first: %s", len(fresh), node.Name, fresh[0])
		}
		s.failedPulls[node] = len(failed)
	}
}
