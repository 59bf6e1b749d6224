package retention_test

import (
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

func TestFormerValueOfATagStaysUntilTheNewOneCanBePulled(t *testing.T) {
	const app = platform.InClusterPath + "/app"
	s := storetest.Open(t, store.Options{})
	old, latest := storetest.New("old").Copy(t, s, app, "stable"), storetest.New("latest")
	_, err := s.PutManifest(t.Context(), app, "stable", latest.Body, store.PulledThrough)
	require.NoError(t, err)
	removed := func(shortage int64, inUse ...imageset.Ref) (digests []digest.Digest) {
		plan, err := retention.Decide(retention.Input{
			Inventory: s.Inventory(), Protected: s.Protected, Shortage: shortage,
			Needs: retention.Needs{Refetchable: true, InUse: inUse},
		})
		require.NoError(t, err)
		for _, verdict := range plan.Verdicts {
			if verdict.Remove {
				digests = append(digests, verdict.Image.Digest)
			}
		}
		return digests
	}
	assert.Empty(t, removed(0))
	assert.Empty(t, removed(1, imageset.Ref{Repository: "app", Tag: "stable"}))
	latest.Copy(t, s, app, "")
	assert.Equal(t, []digest.Digest{old.Digest}, removed(0))
}
