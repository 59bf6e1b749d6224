package placement_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/placement"
)

// airGapped returns full replicas on m0 and up, all outdated, with the last one leading.
func airGapped(replicas int) *placement.Rollout {
	started := metav1.NewTime(time.Unix(1e9, 0))
	r := &placement.Rollout{Revision: "new", Image: "syncer:2"}
	r.Selector = map[string]string{"master": ""}
	for i := range replicas {
		node := fmt.Sprint("m", i)
		r.Nodes = append(r.Nodes, placement.Node{Name: node, Ready: true, Labels: r.Selector})
		r.Pods = append(r.Pods, placement.Pod{Name: fmt.Sprint("store-", i), Revision: "old", Pod: gate.Pod{Node: node, Ready: true, StartedAt: started.Time}})
		r.Storage.Status.Replicas = append(r.Storage.Status.Replicas,
			v1alpha1.ReplicaStatus{Node: node, Full: true, VerifiedSet: r.Storage.Spec.SetFingerprint(), SyncerStartedAt: &started})
		r.Storage.Status.Leader = node
	}
	return r
}

func TestNext(t *testing.T) {
	type rollout = *placement.Rollout
	for name, test := range map[string]struct {
		replicas int
		change   func(r rollout)
		want     string
	}{
		"followers first":         {3, func(rollout) {}, "store-1"},
		"the leader last":         {2, func(r rollout) { r.Pods[0].Revision = "new" }, "store-1"},
		"nothing when current":    {1, func(r rollout) { r.Pods[0].Revision = "new" }, ""},
		"a lone replica restarts": {1, func(rollout) {}, "store-0"},
		"a broken pod at once":    {3, func(r rollout) { r.Pods[0].Ready, r.Pods[1].Ready = false, false }, "store-1"},
		"a bad new pod stops it":  {3, func(r rollout) { r.Pods[1].Revision, r.Pods[1].Ready = "new", false }, placement.BlockedPeerNotReady},
		"so does a missing pod":   {3, func(r rollout) { r.Pods = r.Pods[1:] }, placement.BlockedPeerNotReady},
		"and an unread disk":      {3, func(r rollout) { r.Storage.Status.Replicas[0].SyncerStartedAt = nil }, placement.BlockedPeerNotReady},
		"a dead node does not":    {3, func(r rollout) { r.Nodes[1].Ready = false }, "store-0"},
		"unless it was the peer":  {2, func(r rollout) { r.Nodes[0].Ready = false }, placement.BlockedOnlyCopy},
		"the only full one stays": {2, func(r rollout) { r.Pods[0].Revision, r.Storage.Status.Replicas[0].Full = "new", false }, placement.BlockedOnlyCopy},
		"but not with an upstream": {2, func(r rollout) {
			r.Pods[0].Revision, r.Storage.Status.Replicas[0].Full, r.Storage.Spec.Upstream = "new", false, &v1alpha1.MirroredEndpoint{}
		}, "store-1"},
		"an uncopied push is passed over":    {3, func(r rollout) { r.Storage.Status.Replicas[1].SingleCopyImages = 1 }, "store-0"},
		"the image comes first":              {1, func(r rollout) { r.Installers = []placement.Pod{{Pod: r.Pods[0].Pod, Args: []string{"--i=syncer:1"}}} }, placement.BlockedImageNotPulled},
		"a missing installer is awaited":     {1, func(r rollout) { r.InstallersWanted = 1 }, placement.BlockedImageNotPulled},
		"but not one that will never come":   {1, func(r rollout) { r.Installers, r.InstallersWanted = make([]placement.Pod, 1), 1 }, "store-0"},
		"an unselected node is left":         {2, func(r rollout) { r.Revision, r.Nodes[1].Labels = "old", nil }, "store-1"},
		"nor any if no node is selected":     {3, func(r rollout) { r.Selector = map[string]string{"mistyped": ""} }, placement.BlockedOnlyCopy},
		"a lone replica keeps its directory": {1, func(r rollout) { r.PathArg = "--store-path=/new" }, placement.BlockedOnlyCopy},
		"unless it can be filled again": {1, func(r rollout) {
			r.PathArg, r.Storage.Spec.Upstream = "--store-path=/new", &v1alpha1.MirroredEndpoint{}
		}, "store-0"},
		"and restarts in the same one": {1, func(r rollout) { r.PathArg, r.Pods[0].Args = "--store-path=/old", []string{"--store-path=/old"} }, "store-0"},
		"but never the last":           {1, func(r rollout) { r.Nodes[0].Labels = nil }, placement.BlockedOnlyCopy},
	} {
		r := airGapped(test.replicas)
		test.change(r)
		pod, got := r.Next()
		if pod != nil {
			got = pod.Name
		}
		require.Equal(t, test.want, got, name)
	}
}

func TestShrinkingNeverCutsOffALiveReplica(t *testing.T) {
	r := airGapped(3)
	require.Equal(t, 3, r.Replicas())
	last := r.Cluster
	last.Nodes = last.Nodes[:2]
	require.Equal(t, 2, last.Replicas())
	first := r.Cluster
	first.Nodes = first.Nodes[1:]
	require.Equal(t, 3, first.Replicas(), "store-2 still runs")

	r.Nodes[0].Labels = nil
	r.Nodes = append(r.Nodes, placement.Node{Name: "new", Labels: r.Selector})
	require.Equal(t, 4, r.Replicas(), "the successor starts beside it")
}

func TestDeparted(t *testing.T) {
	r := airGapped(3)
	r.Nodes[0].Ready, r.Nodes[1].Labels, r.Nodes[2].Labels, r.Pods = false, nil, nil, r.Pods[1:2]
	for node, want := range map[string]bool{"m0": false, "m1": false, "m2": true, "deleted": true} {
		require.Equal(t, want, r.Departed(v1alpha1.ReplicaStatus{Node: node}), node)
	}
}
