//go:build cluster && chaos

package cluster_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

const (
	storeDisk     = "/opt"
	storeDiskSize = 4 << 30
	// liedAbout starts the repositories that no source has a sound copy of, whose pulls have to fail.
	liedAbout = "lied-about/"
)

// inject starts a fault, and returns what ends it.
func (s *storm) inject(t *testing.T, kind chaos.Kind, node *cluster.Node) (heal func()) {
	ctx := t.Context()
	switch kind {
	case chaos.KillAgent:
		return s.kill(t, agentOf(node), node)
	case chaos.KillInstaller:
		return s.kill(t, platform.InstallerWorkload, node)
	case chaos.KillReplica:
		return s.kill(t, platform.StoreWorkload, node)
	case chaos.KillController:
		return s.kill(t, platform.ControllerWorkload, s.Nodes()...)
	case chaos.KillOperator:
		return s.kill(t, platform.OperatorWorkload, s.Nodes()...)
	case chaos.FreezeAgent:
		return s.freeze(t, agentOf(node), node)
	case chaos.FreezeInstaller:
		return s.freeze(t, platform.InstallerWorkload, node)
	case chaos.FreezeReplica:
		return s.freeze(t, platform.StoreWorkload, node)
	case chaos.FreezeController:
		return s.freeze(t, platform.ControllerWorkload, s.Nodes()...)
	case chaos.FreezeOperator:
		return s.freeze(t, platform.OperatorWorkload, s.Nodes()...)
	case chaos.PowerOff:
		s.traffic.stop(node)
		require.NoError(t, node.PowerOff(ctx))
		return func() {
			require.NoError(t, node.Boot(ctx, nil))
			s.startTraffic(node)
		}
	case chaos.Partition:
		require.NoError(t, node.CutOff(ctx))
		return func() { require.NoError(t, node.Reconnect(ctx)) }
	case chaos.FullDisk:
		return s.fillDisk(t, node)
	case chaos.FlipBit:
		return s.flipStoredBit(t, node)
	case chaos.WipeStore:
		s.wipe(t, node)
		return func() {}
	case chaos.StopUpstream:
		require.NoError(t, s.upstream.Stop())
		return func() { require.NoError(t, s.upstream.Start(ctx)) }
	case chaos.StallUpstream:
		return s.stallUpstream(t)
	case chaos.LyingUpstream:
		return s.lie(t)
	case chaos.StopAPIServer:
		s.traffic.stopPods(s.Nodes()...)
		require.NoError(t, s.StopAPIServer())
		return func() {
			require.NoError(t, s.StartAPIServer(ctx))
			s.traffic.startPods(s.node(chaos.Worker))
		}
	}
	require.FailNow(t, "unknown kind of fault", kind)
	return nil
}

// signal signals a pod on each of the nodes that runs it, and returns those containers.
func (s *storm) signal(t *testing.T, pod, signal string, nodes []*cluster.Node) map[*cluster.Node]string {
	containers := map[*cluster.Node]string{}
	s.await(t, func(ctx context.Context) error {
		for _, node := range nodes {
			if container, err := node.Container(ctx, pod); err == nil {
				if err := node.Signal(ctx, pod, signal); err != nil {
					return err
				}
				containers[node] = container
			}
		}
		if len(containers) == 0 {
			return fmt.Errorf("%s does not run", pod)
		}
		return nil
	})
	return containers
}

func (s *storm) kill(t *testing.T, pod string, nodes ...*cluster.Node) (heal func()) {
	killed := s.signal(t, pod, "SIGKILL", nodes)
	return func() {
		for node, container := range killed {
			s.await(t, func(ctx context.Context) error { return replaced(ctx, node, pod, container) })
		}
	}
}

func (s *storm) freeze(t *testing.T, pod string, nodes ...*cluster.Node) (heal func()) {
	s.signal(t, pod, "SIGSTOP", nodes)
	return func() { s.signal(t, pod, "SIGCONT", nodes) }
}

// fillDisk shrinks the store's filesystem to what it holds.
func (s *storm) fillDisk(t *testing.T, node *cluster.Node) (heal func()) {
	disk := node.Path(storeDisk)
	resize := func(size uint64) error {
		return syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
	}
	s.await(t, func(context.Context) error {
		var usage syscall.Statfs_t
		if err := syscall.Statfs(disk, &usage); err != nil {
			return err
		}
		return resize((usage.Blocks - usage.Bfree) * uint64(usage.Bsize))
	})
	return func() { require.NoError(t, resize(storeDiskSize)) }
}

// flipStoredBit damages a layer that the traffic pulls. Only the replica can heal that.
func (s *storm) flipStoredBit(t *testing.T, node *cluster.Node) (heal func()) {
	pulled := s.workloads[slices.IndexFunc(s.workloads, func(a fixture.Artifact) bool { return a.Repository == pullByAddress })]
	flipBit(t, storeOf(node), pulled)
	return func() { s.await(t, func(context.Context) error { return blobsSound(node) }) }
}

// flipBit inverts one bit of an image's first layer in a tree of distribution's format. A second call undoes it.
func flipBit(t *testing.T, root string, artifact fixture.Artifact) {
	manifest, err := artifact.Content.(v1.Image).Manifest()
	require.NoError(t, err)
	layer := manifest.Layers[0]
	file, err := os.OpenFile(filepath.Join(root, blobTree, layer.Digest.Hex[:2], layer.Digest.Hex, "data"), os.O_RDWR, 0)
	require.NoError(t, err)
	middle := make([]byte, 1)
	_, err = file.ReadAt(middle, layer.Size/2)
	require.NoError(t, err)
	middle[0] ^= 1
	_, err = file.WriteAt(middle, layer.Size/2)
	require.NoError(t, errors.Join(err, file.Close()))
}

// wipe empties a running replica's directory, once no push has its only copy there.
func (s *storm) wipe(t *testing.T, node *cluster.Node) {
	s.pusher.pushing.Lock()
	defer s.pusher.pushing.Unlock()
	s.await(t, func(context.Context) error { return s.everyMasterHas(s.pusher.acknowledged()) })
	s.await(t, func(context.Context) error {
		entries, err := os.ReadDir(storeOf(node))
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(storeOf(node), entry.Name())))
		}
		return err
	})
}

func upstreamDir(upstream *fixture.Upstream) string { return filepath.Dir(upstream.CAFile) }

// stallUpstream leaves the upstream's port open and silent.
func (s *storm) stallUpstream(t *testing.T) (heal func()) {
	written, err := os.ReadFile(upstreamDir(s.upstream) + ".pid")
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { require.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// lie has the upstream send a wrong layer for a new image. The pull must fail, leave nothing wrong on any replica,
// and succeed once the upstream is honest.
func (s *storm) lie(t *testing.T) (heal func()) {
	// An upstream that is not in effect yet would never be asked.
	if s.settings.Primary.Upstream != nil {
		s.await(t, s.settled)
		s.await(t, func(context.Context) error { return s.holdsPassword(s.node(chaos.Worker)) })
	}
	repository := liedAbout + strings.ToLower(rand.Text())
	artifact := fixture.Artifact{Repository: repository, Tag: "1", Content: fixture.Image(repository, 256<<10)}
	require.NoError(t, fixture.Bundle{artifact}.Upload(t.Context(), s.upstream.Target()))
	root := filepath.Join(upstreamDir(s.upstream), "data")
	flipBit(t, root, artifact)
	require.Error(t, s.pullOnWorker(t.Context(), artifact), "a wrong layer completed a pull")
	for _, master := range s.masters() {
		require.NoError(t, blobsSound(master))
	}
	return func() {
		flipBit(t, root, artifact)
		s.await(t, func(ctx context.Context) error { return s.pullOnWorker(ctx, artifact) })
	}
}
