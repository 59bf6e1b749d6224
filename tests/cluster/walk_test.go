//go:build cluster

package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
)

// TestManualWalk types the manual's commands and waits only as they do. The plugin reaches the replicas and the
// agent through real kubelets and containerd.
func TestManualWalk(t *testing.T) {
	t.Parallel()
	onSite(t, 2, 0, func(s *site) {
		const carried = "carried/app"
		image, dir := imageAt(platform.InClusterAddress, carried), filepath.Join(s.Dir, "bundle")
		content := slices.Concat(fixture.Module("console", "v1.2.3", fixture.Components{Images: 3, ImageSize: 1 << 20}), fixture.Bundle{s.runnable(t, carried)})
		require.NoError(t, content.WriteMirror(dir))
		require.NoError(t, fixture.SplitTar(filepath.Join(dir, "module-console.tar"), 1_000_000))
		wanted := s.managed(true)
		wanted.Storage.Source = nil
		encoded, err := json.Marshal(wanted)
		require.NoError(t, err)
		moduleConfig := fmt.Appendf(nil, `apiVersion: deckhouse.io/v1alpha1
kind: ModuleConfig
metadata: {name: registry}
spec: {enabled: true, version: 1, settings: %s}`, encoded)
		require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "module-config.yaml"), moduleConfig, 0o600))

		s.follow(t, "From the seed archive, through a registry", s.login(t)...)
		s.follow(t, "Start the cache")
		s.follow(t, "Carry a bundle in", "BUNDLE="+dir)
		s.follow(t, "Let go of the upstream", "IMAGE="+image)
		require.NoError(t, s.authoritative(t.Context()))
		require.NoError(t, s.upstream.Stop())
		s.follow(t, "Collect garbage")
		require.Equal(t, "Succeeded", s.mustShell(t, `kubectl get rop -o jsonpath='{.items[?(@.metadata.generateName=="gc-manual-")].status.phase}'`))

		// Only the bundle had this image, and it has outlasted the upstream and the collection.
		workload := s.deploy(t, metav1.NamespaceDefault, image)
		s.mustShell(t, "kubectl rollout status --timeout=5m deployment/"+workload.Name)
		_, err = s.shell(t.Context(), "kubectl registry images rm "+image)
		require.ErrorContains(t, err, "in use")
		printed, err := s.shell(t.Context(), "kubectl registry uninstall --timeout 3s")
		require.Error(t, err)
		require.Contains(t, printed, "gave up waiting")
		require.NoError(t, s.api.Delete(t.Context(), workload))

		s.follow(t, "Uninstall")
		s.await(t, s.nothingLeft)
	})
}
