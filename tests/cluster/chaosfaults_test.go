//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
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
			s.resumeTraffic()
		}
	case chaos.Partition:
		require.NoError(t, node.CutOff(ctx))
		return func() { require.NoError(t, node.Reconnect(ctx)) }
	case chaos.FullDisk:
		s.await(t, func(context.Context) error { return node.FillStoreDisk() })
		return func() { require.NoError(t, node.FreeStoreDisk()) }
	case chaos.FlipBit:
		return s.flipStoredBit(t, node)
	case chaos.WipeStore:
		s.wipe(t, node)
		return func() {}
	case chaos.StopUpstream:
		require.NoError(t, s.upstream.Stop())
		return func() { require.NoError(t, s.upstream.Start(ctx)) }
	case chaos.StallUpstream:
		return suspend(t, s.upstreamDir()+".pid")
	case chaos.WrongLayer, chaos.WrongManifest:
		// The lie is told of images that pullCold publishes.
		return func() {}
	case chaos.FreezeAPIServer:
		s.traffic.stopPods(s.Nodes()...)
		thaw := suspend(t, filepath.Join(s.Logs, "apiserver.pid"))
		return func() {
			thaw()
			s.resumeTraffic()
		}
	case chaos.StopAPIServer:
		s.traffic.stopPods(s.Nodes()...)
		require.NoError(t, s.StopAPIServer())
		return func() {
			require.NoError(t, s.StartAPIServer(ctx))
			s.resumeTraffic()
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

// suspend leaves the ports of a server of the hub open and silent.
func suspend(t *testing.T, pidFile string) (heal func()) {
	written, err := os.ReadFile(pidFile)
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(written)))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { require.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// flipStoredBit damages a layer that the traffic pulls. Only the replica can heal that.
func (s *storm) flipStoredBit(t *testing.T, node *cluster.Node) (heal func()) {
	pulled := s.workloads[slices.IndexFunc(s.workloads, func(a fixture.Artifact) bool { return a.Repository == pullByAddress })]
	layer := firstLayer(t, pulled)
	flipBit(t, blobFile(storeOf(node), layer))
	return func() { s.await(t, func(context.Context) error { return blobSound(node, layer) }) }
}

// flipBit inverts one bit in the middle of a file, in place. A second call undoes it.
func flipBit(t *testing.T, path string) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	info, err := file.Stat()
	require.NoError(t, err)
	middle := make([]byte, 1)
	_, err = file.ReadAt(middle, info.Size()/2)
	require.NoError(t, err)
	middle[0] ^= 1
	_, err = file.WriteAt(middle, info.Size()/2)
	require.NoError(t, errors.Join(err, file.Close()))
}

// wipe empties a running replica's directory, once nothing has its only copy there.
func (s *storm) wipe(t *testing.T, node *cluster.Node) {
	s.pusher.pushing.Lock()
	defer s.pusher.pushing.Unlock()
	s.await(t, func(context.Context) error {
		return s.everyMasterHas(slices.Concat(s.pusher.acknowledged(), s.lastFetched))
	})
	s.await(t, func(context.Context) error {
		entries, err := os.ReadDir(storeOf(node))
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(storeOf(node), entry.Name())))
		}
		return err
	})
}
