//go:build cluster && chaos

package cluster_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/chaos"
)

// TestChaos runs the schedule of CHAOS_SEED, CHAOS_FAULTS long.
func TestChaos(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("CHAOS_SEED"), 10, 64)
	require.NoError(t, err, "SEED must be a whole number")
	faults, err := strconv.ParseUint(os.Getenv("CHAOS_FAULTS"), 10, 16)
	require.NoError(t, err, "FAULTS must be a whole number")
	onSite(t, chaos.Masters, 1, func(s *site) {
		s.follow(t, "From the seed archive, through a registry", s.login(t)...)
		s.withCache(t)
		s.await(t, s.inUseHeld)
		s.weather(t, seed, int(faults))
		s.requireNoSecretInLogs(t)
	})
}
