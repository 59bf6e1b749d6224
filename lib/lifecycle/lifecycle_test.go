package lifecycle_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/settings"
)

func TestNothingIsTakenAwayWhileItIsNeeded(t *testing.T) {
	cached := &settings.Settings{Mode: v1alpha1.ModeManaged, Storage: &settings.Storage{StorageConfig: v1alpha1.StorageConfig{Cache: true}}}
	choices := []*settings.Settings{nil, cached, {Mode: v1alpha1.ModeManaged}, {Mode: v1alpha1.ModeUnmanaged}}
	random, removals := rand.New(rand.NewPCG(1, 0)), 0
	state, rendered, wanted := lifecycle.State{Stage: lifecycle.Off}, lifecycle.Off, cached
	for range 20000 {
		if random.IntN(6) == 0 {
			wanted = choices[random.IntN(len(choices))]
		}
		if random.IntN(2) == 0 {
			rendered = state.Stage
		}
		clean, listed := random.IntN(2) == 0, random.IntN(2) == 0
		cluster := lifecycle.Observed{
			Rendered: rendered,
			Nodes:    []placement.Node{{Name: "live", Ready: true}, {Name: "dead"}},
			Agents:   []lifecycle.Agent{{Node: "dead", ListsStore: listed}},
			Clean:    func(node string) bool { return clean && node == "live" },
		}
		cluster.InCluster.Count = random.Int32N(2)
		next, waiting := lifecycle.Next(state, wanted, cluster)

		switch {
		case state.Exists() && !next.Exists():
			require.True(t, state.Stage == lifecycle.Cleaning && rendered == lifecycle.Cleaning && clean)
			removals++
		case state.Stage != lifecycle.Cleaning && next.Stage == lifecycle.Cleaning:
			require.True(t, rendered == lifecycle.Draining && cluster.InCluster.Count == 0)
		case state.Store.Enabled && !next.Store.Enabled:
			require.False(t, listed)
		case wanted == nil && state.Stage == lifecycle.Active:
			require.Equal(t, state.Settings, next.Settings)
			require.Equal(t, lifecycle.Active, next.Stage)
		}
		require.Equal(t, next.Exists() && next.Stage != lifecycle.Active, waiting != "")
		state = next
	}
	require.Greater(t, removals, 50)
}

func TestTrusts(t *testing.T) {
	for name, test := range map[string]struct {
		agent   lifecycle.Agent
		replica v1alpha1.ReplicaStatus
		want    bool
	}{
		"all have it":       {lifecycle.Agent{Node: "live", ListsStore: true, CA: "new", Reported: true, Current: true}, v1alpha1.ReplicaStatus{Node: "live", TrustedCA: "new"}, true},
		"dead ones lack it": {lifecycle.Agent{Node: "dead", ListsStore: true}, v1alpha1.ReplicaStatus{Node: "dead"}, true},
		"an old layout":     {agent: lifecycle.Agent{Node: "live", ListsStore: true, CA: "old", Reported: true, Current: true}},
		"an agent behind":   {agent: lifecycle.Agent{Node: "live", ListsStore: true, CA: "new", Reported: true}},
		"a replica behind":  {replica: v1alpha1.ReplicaStatus{Node: "live", TrustedCA: "old"}},
	} {
		cluster := lifecycle.Observed{Nodes: []placement.Node{{Name: "live", Ready: true}, {Name: "dead"}}, Agents: []lifecycle.Agent{test.agent}}
		require.Equal(t, test.want, cluster.Trusts("new", []v1alpha1.ReplicaStatus{test.replica}), name)
	}
}
