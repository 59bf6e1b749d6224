package chaos

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestScheduleDependsOnTheSeedAlone(t *testing.T) {
	for seed := range uint64(50) {
		long := Schedule(seed, 200)
		require.Len(t, long, 200)
		require.Equal(t, long[:30], Schedule(seed, 30), "a shorter run replays the start of a longer one")
		require.NotEqual(t, long, Schedule(seed+1, 200))
	}
}

func TestEveryKindComesBeforeAnyRepeats(t *testing.T) {
	for seed := range uint64(50) {
		for deal := range slices.Chunk(Schedule(seed, 3*len(Kinds())), len(Kinds())) {
			var kinds []Kind
			for _, fault := range deal {
				kinds = append(kinds, fault.Kind)
				require.Positive(t, fault.Hold)
				if fault.Node == Worker {
					require.Contains(t, []Kind{KillAgent, KillInstaller, FreezeAgent, FreezeInstaller, PowerOff}, fault.Kind)
				}
			}
			require.ElementsMatch(t, Kinds(), kinds)
		}
	}
}

func TestNoFaultStrikesAnUpstreamThatIsGone(t *testing.T) {
	for seed := range uint64(50) {
		for _, fault := range Schedule(seed, 200) {
			if fault.Change == AirGap {
				require.False(t, fault.Kind.OfUpstream() || fault.Also.OfUpstream(), fault)
			}
		}
	}
}

func TestALongRunHasEveryChangeAndEveryCompanion(t *testing.T) {
	for seed := range uint64(50) {
		changes, companions := map[Change]bool{}, map[Kind]bool{}
		for _, fault := range Schedule(seed, 200) {
			changes[fault.Change], companions[fault.Also] = true, true
		}
		require.Len(t, changes, 6)
		require.Equal(t, map[Kind]bool{"": true, KillReplica: true, KillController: true, FreezeAPIServer: true, StopUpstream: true}, companions)
	}
}
