//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
)

func (s *site) killReplicaMidBlob(t *testing.T) {
	const size = 48 << 20
	ctx := t.Context()
	s.withCache(t)
	image := s.largeImage(t, "large", size)
	worker := s.node("worker-0")
	// The other pulls would blur who is sending. At this rate the blob outlasts any wait for the sender.
	s.load.stop(s.Nodes()...)
	s.await(t, s.inUseHeld)
	require.NoError(t, worker.Throttle(ctx, size/100))
	before := bytesSent(t, s.masters())
	counted, err := worker.Scrape(ctx, platform.AgentMetricsPort, "/metrics")
	require.NoError(t, err)
	pulled := make(chan error, 1)
	go func() {
		_, err := worker.Pull(ctx, image, nil)
		pulled <- err
	}()

	var sender *cluster.Node
	s.await(t, func(context.Context) error {
		for master, sent := range bytesSent(t, s.masters()) {
			if sent-before[master] > 1<<20 {
				sender = master
				return nil
			}
		}
		return errors.New("no replica is sending the blob")
	})
	require.NoError(t, sender.Signal(ctx, platform.StoreWorkload, "SIGKILL"))
	require.Empty(t, pulled, "the pull ended before the replica did")
	require.NoError(t, worker.Unthrottle(ctx))
	require.NoError(t, <-pulled)

	// containerd would resume a broken reply by itself, so success alone does not show that the agent did.
	s.await(t, func(ctx context.Context) error {
		now, err := worker.Scrape(ctx, platform.AgentMetricsPort, "/metrics")
		grown := func(metric string, labels ...string) int {
			return now.Sum("d8_registry_agent_"+metric, labels...) - counted.Sum("d8_registry_agent_"+metric, labels...)
		}
		if err != nil || grown("requests_total", `kind="blob"`, `result="ok"`) < 2 {
			return errors.Join(errors.New("the agent has not counted the config and the layer"), err)
		}
		require.Equal(t, 2, grown("requests_total", `kind="blob"`), "containerd had to ask again")
		require.InDelta(t, size, grown("blob_bytes_total"), 1<<20)
		require.Positive(t, grown("source_failures_total", `source="storage"`), "the agent never missed the replica")
		return nil
	})
	s.load.start(s.Nodes()...)
	require.NoError(t, worker.RemoveImage(ctx, image))
	s.await(t, s.settled)
}

func bytesSent(t *testing.T, nodes []*cluster.Node) map[*cluster.Node]int64 {
	sent := map[*cluster.Node]int64{}
	for _, node := range nodes {
		var err error
		sent[node], err = node.BytesSent(t.Context())
		require.NoError(t, err)
	}
	return sent
}

// cutOffMaster takes the leader. Its own pulls go on, from the replica beside it.
func (s *site) cutOffMaster(t *testing.T) {
	s.withCache(t)
	leader := s.leader(t)
	s.load.stopPods(leader)
	require.NoError(t, leader.CutOff(t.Context()))
	s.load.round(t)
	s.await(t, func(ctx context.Context) error { return s.leaseLeft(ctx, leader) })
	s.load.round(t)
	require.NoError(t, leader.Reconnect(t.Context()))
	s.load.startPods(leader)
	s.await(t, s.settled)
}

func (s *site) leaseLeft(ctx context.Context, former *cluster.Node) error {
	lease, err := s.Clientset.CoordinationV1().Leases(platform.Namespace).Get(ctx, platform.LeaderLease, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if holder := lease.Spec.HolderIdentity; holder == nil || *holder == "" || *holder == former.Name {
		return fmt.Errorf("nobody has taken the lease from %s", former.Name)
	}
	return nil
}

// stopAPIServer also stops the upstream, and restarts an agent and a replica from what they have on disk.
func (s *site) stopAPIServer(t *testing.T) {
	ctx := t.Context()
	s.withoutUpstream(t)
	s.load.stopPods(s.Nodes()...)
	require.NoError(t, s.StopAPIServer())
	s.load.round(t)

	worker, master := s.node("worker-0"), s.node("master-0")
	s.restart(t, worker, agentOf(worker), "127.0.0.1", platform.AgentPort)
	s.restart(t, master, platform.StoreWorkload, master.Address, platform.StoreReadPort)

	// Only a static pod can start now.
	image := imageAt(platform.InClusterAddress, standingWorkload)
	manifest, err := yaml.Marshal(corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, Name: "static"},
		Spec:       podOf(image),
	})
	require.NoError(t, err)
	const path = "/etc/kubernetes/manifests/static.yaml"
	require.NoError(t, worker.WriteFile(path, string(manifest), 0o600))
	s.await(t, func(ctx context.Context) error {
		_, err := worker.Container(ctx, "static")
		return err
	})
	require.NoError(t, os.Remove(worker.Path(path)))
	s.load.round(t)

	require.NoError(t, s.StartAPIServer(ctx))
	s.load.startPods(s.running()...)
	s.await(t, s.settled)
}

// restart kills a container, and waits until the kubelet has started another and that one listens.
func (s *site) restart(t *testing.T, node *cluster.Node, pod, host string, port int) {
	killed, err := node.Container(t.Context(), pod)
	require.NoError(t, err)
	require.NoError(t, node.Signal(t.Context(), pod, "SIGKILL"))
	s.await(t, func(ctx context.Context) error {
		if err := replaced(ctx, node, pod, killed); err != nil {
			return err
		}
		if _, err := node.Exec(ctx, "", "bash", "-c", fmt.Sprintf(": </dev/tcp/%s/%d", host, port)); err != nil {
			return fmt.Errorf("%s on %s does not listen", pod, node.Name)
		}
		return nil
	})
}

// freezeAgents stops two agents without closing their ports, which holds containerd up until the kubelet notices.
func (s *site) freezeAgents(t *testing.T) {
	frozen := map[*cluster.Node]string{}
	for _, node := range []*cluster.Node{s.node("master-2"), s.node("worker-0")} {
		var err error
		frozen[node], err = node.Container(t.Context(), agentOf(node))
		require.NoError(t, err)
		require.NoError(t, node.Signal(t.Context(), agentOf(node), "SIGSTOP"))
	}
	for node, container := range frozen {
		s.await(t, func(ctx context.Context) error { return replaced(ctx, node, agentOf(node), container) })
	}
}

// rebootPruned restarts two nodes that have lost their containers. The master has only its pinned images left. The
// worker has none at all, so containerd has to get the sandbox image and the agent's from the replicas.
func (s *site) rebootPruned(t *testing.T) {
	s.withCache(t)
	s.await(t, s.inUseHeld)
	s.withoutUpstream(t)
	nodes := []*cluster.Node{s.spareMaster(t), s.node("worker-0")}
	s.load.stop(nodes...)
	for _, node := range nodes {
		require.NoError(t, node.PowerOff(t.Context()))
	}
	s.load.round(t)
	for _, node := range nodes {
		require.NoError(t, node.Boot(t.Context(), func(*cluster.Node) error {
			kept, err := node.PruneImages(t.Context(), !node.Master)
			if err == nil && node.Master {
				module := s.home.Target().Address + "/registry-"
				require.Subset(t, kept, []string{node.SandboxImage, module + "agent:" + s.release.Version, module + "syncer:" + s.release.Version})
				require.NotContains(t, fmt.Sprint(kept), pullByAddress)
			}
			return err
		}))
	}
	s.load.start(nodes...)
	s.load.round(t)
	s.await(t, s.settled)
}

// spareMaster returns a master that can be lost without a wait for the operator's pod to be moved.
func (s *site) spareMaster(t *testing.T) *cluster.Node {
	var operator corev1.PodList
	require.NoError(t, s.api.List(t.Context(), &operator, client.MatchingLabels{platform.AppLabel: platform.OperatorWorkload}))
	masters := s.masters()
	return masters[slices.IndexFunc(masters, func(master *cluster.Node) bool { return master.Name != operator.Items[0].Spec.NodeName })]
}

func (s *site) joinAndLeave(t *testing.T) {
	s.withCache(t)
	s.await(t, s.inUseHeld)
	s.withoutUpstream(t)
	joined := []*cluster.Node{s.join(t, "worker-1", false), s.join(t, "master-3", true)}
	s.load.start(joined...)
	s.await(t, s.settled)
	s.await(t, s.replicated)
	s.load.round(t)

	leaving := []*cluster.Node{joined[0], s.spareMaster(t)}
	s.load.stop(leaving...)
	for _, node := range leaving {
		require.NoError(t, node.Leave(t.Context()))
	}
	s.await(t, s.settled)
	s.await(t, func(ctx context.Context) error {
		storage, err := s.storage(ctx)
		if err != nil {
			return err
		}
		for _, node := range leaving {
			if _, err := s.layout(ctx, node); !apierrors.IsNotFound(err) || storage.Status.Replica(node.Name) != nil {
				return fmt.Errorf("%s is still known", node.Name)
			}
		}
		return nil
	})
}
