//go:build integration

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
)

func TestPullPath(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	next := s.newUpstream(t, fixture.UpstreamOptions{Path: "/other/path", Authentication: fixture.Bearer})
	s.play(t, []step{
		{"Unmanaged creates nothing", s.unmanagedCreatesNothing},
		{"with no upstream known good nothing is switched", s.firstUpstreamIsBroken},
		{"direct pulls", s.directPulls},
		{"cached pulls", s.cachedPulls},
		{"a route stores nothing", s.routeStoresNothing},
		{"a switch of upstream keeps the passwords apart", func(t *testing.T) { s.switchUpstream(t, next) }},
		{"a broken upstream is held off", s.brokenUpstreamIsHeldOff},
		{"a removed upstream is held", s.removedUpstreamIsHeld},
		{"RegistryConfig is edited with the operator stopped", s.editWithoutOperator},
		{"the agent restarts with the API server stopped", s.agentRestartsWithoutAPIServer},
		{"Helm releases survive restarts of both roles", s.releasesSurviveRestarts},
		{"disabling waits for workloads and cleans the node", s.disable},
		{"on again", s.enableAgain},
		{"Helm stores the largest settings that are accepted", s.largestSettings},
		{"back to Unmanaged", s.unmanagedCreatesNothing},
	})
}

func (s *scene) unmanagedCreatesNothing(t *testing.T) {
	require.NoError(t, s.ApplyModuleConfig(t.Context(), true, "{mode: Unmanaged}"))
	s.awaitModuleStatus(t, func(t *assert.CollectT, version, _ string) { require.Equal(t, "1", version) })
	s.awaitOff(t)
	s.requireNoPullPath(t)
}

// awaitOff waits until nothing of the module is left but its operator and its CRDs.
func (s *scene) awaitOff(t *testing.T) {
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		assert.JSONEq(t, `["registry-operator"]`, s.get(ctx, t, "/api/v1/pods").Get("items.#.metadata.labels.app").Raw)
		for _, path := range []string{
			moduleAPI + v1alpha1.ResourceConfigs, moduleAPI + v1alpha1.ResourceNodes, moduleAPI + v1alpha1.ResourceStorages,
			"/apis/apps/v1/daemonsets", "/apis/apps/v1/statefulsets",
		} {
			assert.Empty(t, s.get(ctx, t, path).Get("items.#.metadata.name").Array(), path)
		}
		assert.Empty(t, s.get(ctx, t, "/api/v1/secrets").Get(`items.#(metadata.name%"registry-*")#.metadata.name`).Array())
		assert.Nil(t, s.Process(local.Agent))
	})
}

// requireNoPullPath is also the control for requirePull: left to itself, containerd can pull by neither name.
func (s *scene) requireNoPullPath(t *testing.T) {
	image := s.newImage(t, s.upstream)
	escapes := s.runtime.Escapes.Load()
	for _, prefix := range []string{platform.InClusterAddress, s.upstream.Host + s.upstream.Path} {
		_, err := s.runtime.pull(t.Context(), prefix+"/"+image.Repository+":"+image.Tag)
		require.Error(t, err)
	}
	require.Greater(t, s.runtime.Escapes.Load(), escapes, "containerd should have tried the in-cluster name itself")
}

func (s *scene) directPulls(t *testing.T) {
	s.configure(t, local.Direct(local.RegistryOf(s.upstream)))
	image := s.requireFreshPull(t)
	s.requirePull(t, s.upstream.Host+s.upstream.Path, image)
	require.False(t, s.stored(t, image))
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		require.Empty(t, s.get(ctx, t, "/apis/apps/v1/statefulsets").Get("items.#.metadata.name").Array())
	})
}

func (s *scene) cachedPulls(t *testing.T) {
	ctx := t.Context()
	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
	image := s.requireFreshPull(t)
	require.True(t, s.stored(t, image))
	neverPulled := s.newImage(t, s.upstream)

	require.NoError(t, s.upstream.Stop())
	s.requirePull(t, platform.InClusterAddress, image)
	s.requirePull(t, s.upstream.Host+s.upstream.Path, image)
	_, err := s.runtime.pull(ctx, platform.InClusterAddress+"/"+neverPulled.Repository+":"+neverPulled.Tag)
	require.Error(t, err)
	require.NotContains(t, err.Error(), "not found", "an outage must not pass for a missing image")

	require.NoError(t, s.upstream.Start(ctx))
	s.requirePull(t, platform.InClusterAddress, neverPulled)
}

func (s *scene) routeStoresNothing(t *testing.T) {
	vendor := s.newUpstream(t, fixture.UpstreamOptions{Path: "/vendor/images", Username: "vendor", Authentication: fixture.Bearer})
	route := routeTo("vendor", "images.vendor.test", vendor)
	require.NoError(t, s.Client.Create(t.Context(), route))
	s.awaitRoutes(t, route.Spec.Match)

	image := s.newImage(t, vendor)
	s.requirePull(t, route.Spec.Match, image)
	require.False(t, s.stored(t, image))
	s.requireSentOnlyItsOwn(t, vendor)

	require.NoError(t, s.Client.Delete(t.Context(), route))
	s.awaitRoutes(t)
	require.NoDirExists(t, filepath.Join(s.runtime.hostsDir, route.Spec.Match))
}

func (s *scene) disable(t *testing.T) {
	ctx := t.Context()
	foreign := filepath.Join(s.runtime.hostsDir, "other.test", "hosts.toml")
	require.NoError(t, os.MkdirAll(filepath.Dir(foreign), 0o755))
	require.NoError(t, os.WriteFile(foreign, []byte("# not the module's\n"), 0o644))
	image := s.requireFreshPull(t)
	user := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "still-using", Namespace: metav1.NamespaceDefault},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: platform.InClusterAddress + "/" + image.Repository + ":" + image.Tag}}},
	}
	require.NoError(t, s.Client.Create(ctx, user))
	eventually(t, func(t *assert.CollectT) { require.NotEmpty(t, s.storage(ctx, t).Spec.ImagesInUse) })

	require.NoError(t, s.ApplyModuleConfig(ctx, false, "{}"))
	s.awaitModuleStatus(t, func(t *assert.CollectT, _, message string) { require.Contains(t, message, user.Name) })
	s.requireFreshPull(t)

	require.NoError(t, s.Client.Delete(ctx, user, client.GracePeriodSeconds(0)))
	s.awaitOff(t)
	left, err := filepath.Glob(filepath.Join(s.runtime.hostsDir, "*", "*"))
	require.NoError(t, err)
	require.Equal(t, []string{foreign}, left)
	require.True(t, s.stored(t, image), "the store's data stays")
	s.requireNoPullPath(t)
}

func (s *scene) enableAgain(t *testing.T) {
	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
	s.requireFreshPull(t)
	s.configure(t, local.Direct(local.RegistryOf(s.upstream)))
	require.False(t, s.stored(t, s.requireFreshPull(t)))
}
