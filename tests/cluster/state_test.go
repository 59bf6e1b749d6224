//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/process"
)

// await waits until check has no complaint. It logs the complaints, which makes a timeline of each step.
func (s *site) await(t *testing.T, check func(context.Context) error) {
	t.Helper()
	pace := rate.NewLimiter(3, 1)
	var last string
	err := process.Poll(t.Context(), func(ctx context.Context) error {
		if err := pace.Wait(ctx); err != nil {
			return errors.New(last)
		}
		for _, node := range s.Nodes() {
			require.False(t, node.Crashed(), "containerd or the kubelet crashed on %s", node.Name)
		}
		require.NoError(t, s.load.failure())
		err := check(ctx)
		if err != nil && err.Error() != last {
			last = err.Error()
			_, _ = fmt.Fprintln(t.Output(), time.Now().Format(time.TimeOnly), "waiting:", last)
		}
		return err
	})
	require.NoError(t, err)
}

func (s *site) storage(ctx context.Context) (storage v1alpha1.RegistryStorage, err error) {
	return storage, s.api.Get(ctx, client.ObjectKey{Name: platform.Module}, &storage)
}

func (s *site) config(ctx context.Context) (config v1alpha1.RegistryConfig, err error) {
	return config, s.api.Get(ctx, client.ObjectKey{Name: platform.Module}, &config)
}

func (s *site) layout(ctx context.Context, node *cluster.Node) (layout v1alpha1.RegistryNode, err error) {
	return layout, s.api.Get(ctx, client.ObjectKey{Name: node.Name}, &layout)
}

// settled passes when every running node does what the administrator last asked for.
func (s *site) settled(ctx context.Context) error {
	if err := s.podsSettled(ctx); err != nil {
		return err
	}
	for _, node := range s.running() {
		if err := s.layoutSettled(ctx, node); err != nil {
			return fmt.Errorf("%s: %w", node.Name, err)
		}
	}
	return nil
}

func (s *site) layoutSettled(ctx context.Context, node *cluster.Node) error {
	layout, err := s.layout(ctx, node)
	if err != nil {
		return err
	}
	var replicas, wantedReplicas []string
	if store := layout.Spec.Backend(v1alpha1.BackendStorage); store != nil {
		replicas = append(replicas, store.Host)
		for _, mirror := range store.Mirrors {
			if mirror.Failover {
				replicas = append(replicas, mirror.Host)
			}
		}
	}
	if s.settings.Storage.Cache {
		for _, master := range s.masters() {
			wantedReplicas = append(wantedReplicas, net.JoinHostPort(master.Address, fmt.Sprint(platform.StoreReadPort)))
		}
	}
	slices.Sort(replicas)
	if !slices.Equal(replicas, wantedReplicas) {
		return fmt.Errorf("the layout's replicas are %v, not %v", replicas, wantedReplicas)
	}
	var upstream, wantedUpstream string
	if backend := layout.Spec.Backend(v1alpha1.BackendUpstream); backend != nil {
		upstream = backend.Host
	}
	if wanted := s.settings.Primary.Upstream; wanted != nil {
		wantedUpstream = wanted.Host
	}
	if upstream != wantedUpstream {
		return fmt.Errorf("the layout's upstream is %q, not %q", upstream, wantedUpstream)
	}
	if status := layout.Status; !status.Reconciled || !status.ProxyListening || status.ObservedGeneration != layout.Generation {
		return fmt.Errorf("the agent has not applied its layout: %s", v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionReconciled).Message)
	}
	return nil
}

// modulePods returns the module's pods on the running nodes, the agents' mirror pods included.
func (s *site) modulePods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.api.List(ctx, &pods)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		ours := pod.Namespace == platform.Namespace || strings.HasPrefix(pod.Name, platform.AgentWorkload)
		return !ours || pod.Spec.NodeName == "" || !s.node(pod.Spec.NodeName).Running()
	}), err
}

func workloadOf(pod corev1.Pod) string {
	if pod.Namespace != platform.Namespace {
		return platform.AgentWorkload
	}
	return pod.Labels[platform.AppLabel]
}

func (s *site) podsSettled(ctx context.Context) error {
	pods, err := s.modulePods(ctx)
	if err != nil {
		return err
	}
	count := map[string]int{}
	for _, pod := range pods {
		if !isReady(pod) || !strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+s.release.Version) {
			return fmt.Errorf("%s on %s is not ready at %s", pod.Name, pod.Spec.NodeName, s.release.Version)
		}
		count[workloadOf(pod)]++
	}
	replicas := 0
	if s.settings.Storage.Cache {
		replicas = len(s.masters())
	}
	nodes := len(s.running())
	if count[platform.AgentWorkload] != nodes || count[platform.InstallerWorkload] != nodes ||
		count[platform.StoreWorkload] != replicas || count[platform.ControllerWorkload] == 0 {
		return fmt.Errorf("%d nodes and %d replicas are wanted, and the pods are %v", nodes, replicas, count)
	}
	return nil
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// replicated passes when every master holds the listed images.
func (s *site) replicated(ctx context.Context) error {
	storage, err := s.storage(ctx)
	if err != nil {
		return err
	}
	if storage.Spec.Source == nil || len(storage.Spec.Source.Images) != len(s.settings.Storage.Source.Images) {
		return errors.New("RegistryStorage does not list the images yet")
	}
	for _, master := range s.masters() {
		replica := storage.Status.Replica(master.Name)
		if replica == nil {
			return fmt.Errorf("%s has no entry in RegistryStorage", master.Name)
		}
		if !replica.Full || replica.VerifiedSet != storage.Spec.SetFingerprint() {
			return fmt.Errorf("%s is not full: lacks %v %s", master.Name, replica.MissingImages, replica.Error)
		}
	}
	return nil
}

// inUseHeld passes when every master holds the sandbox image and the module's own, which pods name but no list does.
func (s *site) inUseHeld(context.Context) error {
	for _, master := range s.masters() {
		for _, artifact := range slices.Concat(bundleOf(s.release), s.workloads) {
			if err := holds(master, artifact); err != nil {
				return err
			}
		}
	}
	return nil
}
