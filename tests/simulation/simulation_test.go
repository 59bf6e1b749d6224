package simulation

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
)

const (
	seeds        = 400
	stormSeconds = 150
	calmSeconds  = 200
)

// storm runs the faults, and returns the harm that dropping the upstream did, if any.
func storm(w *world, seconds int, disturb bool) string {
	for range seconds {
		if disturb && w.chance(40) {
			w.disturb()
		}
		w.tick()
		if w.compile() && w.harm() != "" {
			return w.harm()
		}
	}
	return ""
}

func TestUpstreamIsNeverDroppedEarlyAndTheClusterConverges(t *testing.T) {
	t.Parallel()
	droppedInStorm := 0
	for seed := range uint64(seeds) {
		w := newWorld(seed, gate.Checks())
		require.Empty(t, storm(w, stormSeconds, true), "seed %d", seed)
		if w.input.Record.Upstream() == nil {
			droppedInStorm++
		}
		w.heal()
		require.Empty(t, storm(w, calmSeconds, false), "seed %d", seed)

		status := w.input.Storage.Status
		require.True(t, status.Authoritative && status.AllReplicasFull, "seed %d: %+v", seed, status)
		require.Equal(t, v1alpha1.StorageReady, status.Phase, "seed %d", seed)
		for _, r := range w.replicas {
			require.True(t, r.holds(w.listed), "seed %d: %s", seed, r.node)
		}
	}
	require.Greater(t, droppedInStorm, seeds/4, "the gate must open under faults too, or this proves little")
}

func TestEveryConditionOfTheGateIsNeeded(t *testing.T) {
	t.Parallel()
	for i, removed := range gate.Checks() {
		t.Run(removed.Reason, func(t *testing.T) {
			for seed := range uint64(seeds) {
				if harm := storm(newWorld(seed, slices.Delete(gate.Checks(), i, i+1)), stormSeconds, true); harm != "" {
					t.Logf("seed %d: %s", seed, harm)
					return
				}
			}
			t.Fatal("no seed did harm without this condition")
		})
	}
}
