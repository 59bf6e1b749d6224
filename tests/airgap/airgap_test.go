//go:build integration

package airgap

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
)

const listed = 12

func components() fixture.Components { return fixture.Components{Images: listed, ImageSize: 32 << 10} }

// needed returns the part of a release or module that is in the expected set.
func needed(bundle fixture.Bundle) fixture.Bundle { return bundle[:1+listed] }

func TestFromPassThroughToAirGapAndBack(t *testing.T) {
	ctx, c, upstream := t.Context(), cluster{local.New(t), t}, fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	release, module := fixture.Release("v1.78.0", components()), fixture.Module("console", "v1.2.3", components())
	app := fixture.Bundle{{Repository: "app", Tag: "v1", Content: fixture.MultiPlatform("app", 32<<10)}}
	late := release[1]
	require.NoError(t, slices.Concat(release[:1], release[2:], module, app).Upload(ctx, upstream.Target()))

	require.NoError(t, c.Configure(ctx, local.Cached(local.RegistryOf(upstream))))
	require.NoError(t, c.AwaitCache(ctx))
	require.NoError(t, app.Verify(ctx, c.agent()))
	stop := c.keepPulling(app)

	require.NoError(t, c.Apply(ctx, strings.Join([]string{
		fixture.DeckhouseCRDs(), fixture.DeckhouseRelease("v1.78.0", "Deployed"), fixture.ModuleRelease("console", "v1.2.3", "Deployed"),
	}, "\n---\n")))
	wanted := airGapped(v1alpha1.Source{Images: []string{"app:v1"}})
	require.NoError(t, c.Configure(ctx, wanted))
	const digests = 2*(1+listed) + 2 // with the catalogue's entry and the listed image
	held := c.await("the gate names the image that the upstream lacks", func(s v1alpha1.RegistryStorage) bool {
		return s.Spec.AirGapRequested && s.Status.Fill != nil && s.Status.Fill.Filled == digests-1 &&
			says(s, v1alpha1.ConditionAirGapReady, "False", late.Digest().String())
	})
	assert.NotNil(t, held.Spec.Upstream)
	assert.Equal(t, v1alpha1.StorageFailed, held.Status.Phase)

	require.NoError(t, fixture.Bundle{late}.Upload(ctx, upstream.Target()))
	c.await("the upstream is dropped", func(s v1alpha1.RegistryStorage) bool { return s.Spec.Upstream == nil && s.Status.Authoritative })
	require.NoError(t, upstream.Stop())
	stop()
	set := slices.Concat(needed(release), needed(module), app)
	stop = c.keepPulling(set)
	lost := c.awaitSafe(digests).Status.Leader

	t.Log("the leader dies with its disk")
	require.NoError(t, c.Process(lost).Down())
	require.NoError(t, os.RemoveAll(filepath.Join(c.Dir, lost, "store", "local_data")))
	before := c.await("another replica leads", func(s v1alpha1.RegistryStorage) bool {
		return s.Status.Leader != lost && s.Status.Phase == v1alpha1.StorageReady
	})
	require.NoError(t, c.Process(lost).Up())
	c.await("it has read its empty disk and filled it", func(s v1alpha1.RegistryStorage) bool {
		now := s.Status.Replica(lost)
		return now != nil && now.Full && before.Status.Replica(lost).SyncerStartedAt.Before(now.SyncerStartedAt)
	})
	stop()
	c.aloneOn(lost, set)
	c.awaitSafe(digests)

	t.Log("the upstream comes back")
	require.NoError(t, upstream.Start(ctx))
	require.NoError(t, c.Configure(ctx, local.Cached(local.RegistryOf(upstream))))
	storage := c.await("the store has an upstream", func(s v1alpha1.RegistryStorage) bool { return !s.Status.Authoritative })
	assert.Equal(t, platform.ResolvedAuthSecret, storage.Spec.Upstream.Auth.SecretRef.Name)
	c.awaitSafe(digests - 1)
	assert.NoError(t, release.Verify(ctx, c.agent()))
}

func TestClusterLivesOnPushesAlone(t *testing.T) {
	ctx, c := t.Context(), cluster{local.New(t), t}
	first, second := fixture.Release("v1.78.0", components()), fixture.Release("v1.79.0", components())
	expected := len(first.Digests())
	require.NoError(t, c.Configure(ctx, airGapped(v1alpha1.Source{ExpectedDigests: int32(expected)})))
	require.NoError(t, c.AwaitCache(ctx))

	c.push(first[:5])
	half := c.await("half a bundle is counted", func(s v1alpha1.RegistryStorage) bool {
		return s.Status.Fill != nil && *s.Status.Fill == v1alpha1.Fill{Filled: 5, Total: int32(expected)}
	})
	assert.True(t, says(half, v1alpha1.ConditionStorageConverged, "False", ""))
	c.push(first)
	c.awaitSafe(expected)
	stop := c.keepPulling(needed(first))

	require.NoError(t, c.Apply(ctx, strings.Join([]string{
		fixture.DeckhouseCRDs(), fixture.DeckhouseRelease("v1.78.0", "Deployed"), fixture.DeckhouseRelease("v1.79.0", "Pending"),
	}, "\n---\n")))
	c.awaitSafe(1 + listed)
	c.push(second)
	c.await("every replica has the pending release", func(s v1alpha1.RegistryStorage) bool {
		return !slices.ContainsFunc(s.Status.Replicas, func(r v1alpha1.ReplicaStatus) bool { return r.AheadSet != "platform:v1.79.0" })
	})
	require.NoError(t, c.Apply(ctx, fixture.DeckhouseRelease("v1.78.0", "Superseded")+"\n---\n"+fixture.DeckhouseRelease("v1.79.0", "Deployed")))
	leader := c.awaitSafe(2 * (1 + listed)).Status.Leader
	stop()

	require.NoError(t, second.Verify(ctx, c.agent()))
	follower := c.Nodes[0].Name
	if follower == leader {
		follower = c.Nodes[1].Name
	}
	c.aloneOn(follower, slices.Concat(needed(first), needed(second)))
}
