//go:build integration

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/local"
)

// largestSettings shows that Helm can store the longest lists that the parser lets through. The cache is off, so
// nothing is fetched.
func (s *scene) largestSettings(t *testing.T) {
	ctx := t.Context()
	// Helm stores its release before it writes the state.
	awaitState := func(text string, holds bool) {
		eventually(t, func(t *assert.CollectT) {
			state, err := s.Secret(ctx, platform.StateSecret)
			require.NoError(t, err)
			require.Equal(t, holds, bytes.Contains(state[platform.StateKey], []byte(text)))
		})
	}
	for _, image := range []func(i int) string{
		func(i int) string { return fmt.Sprintf("team/app%d@sha256:%x", i, sha256.Sum256(fmt.Append(nil, i))) },
		func(i int) string {
			return fmt.Sprintf("some-department/some-team/some-project/services/application-%d:v1.%d.%d-build.%d", i, i%97, i%13, i*7919%10007)
		},
	} {
		listing := func(count int) settings.Settings {
			wanted := local.Direct(local.RegistryOf(s.upstream))
			wanted.Storage = &settings.Storage{StorageConfig: v1alpha1.StorageConfig{Source: &v1alpha1.Source{}}}
			for i := range count {
				wanted.Storage.Source.Images = append(wanted.Storage.Source.Images, image(i))
			}
			return wanted
		}
		most := sort.Search(settings.MaxListedImages, func(count int) bool {
			document, err := json.Marshal(listing(count + 1))
			require.NoError(t, err)
			_, err = settings.Parse(document)
			return err != nil
		})
		require.Greater(t, most, 2000)
		require.NoError(t, s.Configure(ctx, listing(most)))
		awaitState(image(most-1), true)
	}
	// A removal renders the last settings several times, which these would slow.
	s.configure(t, local.Direct(local.RegistryOf(s.upstream)))
	awaitState(`"images"`, false)
}
