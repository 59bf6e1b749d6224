//go:build integration

package e2e

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/testca"
)

// awaitRefused waits until the probe has failed for a registry, and returns the configuration as it then is.
func (s *scene) awaitRefused(t *testing.T, broken settings.Registry, reason string) (config *v1alpha1.RegistryConfig) {
	t.Helper()
	ctx, wanted := t.Context(), local.Cached(broken)
	eventually(t, func(t *assert.CollectT) {
		config = s.config(ctx, t)
		require.Equal(t, wanted.Config().Primary, config.Spec.Primary)
		condition := requireCondition(t, config, v1alpha1.ConditionUpstreamValid, reason)
		require.False(t, condition.IsTrue())
		require.NotEmpty(t, condition.Message)
	})
	return config
}

func (s *scene) withNewPassword(upstream *fixture.Upstream) settings.Registry {
	registry := local.RegistryOf(upstream)
	registry.Auth.Password = rand.Text()
	s.secrets = append(s.secrets, registry.Auth.Password)
	return registry
}

func (s *scene) firstUpstreamIsBroken(t *testing.T) {
	broken := local.RegistryOf(s.upstream)
	broken.CA = string(testca.New("another").CertPEM)
	require.NoError(t, s.Configure(t.Context(), local.Cached(broken)))
	require.Nil(t, s.awaitRefused(t, broken, v1alpha1.ReasonUnreachable).Status.EffectiveUpstream)
	require.Empty(t, s.get(t.Context(), t, moduleAPI+v1alpha1.ResourceNodes).Get("items.#.spec.backends|@flatten").Array())
	s.requireNoPullPath(t)
}

// whilePulling runs change while containerd pulls an image without pause. No pull may fail.
func (s *scene) whilePulling(t *testing.T, image fixture.Artifact, change func()) {
	t.Helper()
	changing, done := context.WithCancel(t.Context())
	var puller errgroup.Group
	puller.Go(func() error {
		for {
			_, err := s.runtime.pull(t.Context(), platform.InClusterAddress+"/"+image.Repository+":"+image.Tag)
			if err != nil || changing.Err() != nil {
				return err
			}
		}
	})
	defer func() {
		done()
		assert.NoError(t, puller.Wait())
	}()
	change()
}

// switchUpstream switches with the cache on, and there and back with it off, where the agent itself holds the passwords.
func (s *scene) switchUpstream(t *testing.T, next *fixture.Upstream) {
	former := s.upstream
	image := s.newImage(t, former)
	require.NoError(t, fixture.Bundle{image}.Upload(t.Context(), next.Target()))
	s.whilePulling(t, image, func() {
		s.configure(t, local.Cached(local.RegistryOf(next)))
		s.configure(t, local.Direct(local.RegistryOf(former)))
		s.configure(t, local.Direct(local.RegistryOf(next)))
		s.configure(t, local.Cached(local.RegistryOf(next)))
	})
	s.upstream = next
	s.requireFreshPull(t)
	s.requireSentOnlyItsOwn(t, former)
	s.requireSentOnlyItsOwn(t, next)
}

func (s *scene) brokenUpstreamIsHeldOff(t *testing.T) {
	ctx := t.Context()
	working := s.config(ctx, t).Status
	stopped := s.newUpstream(t, fixture.UpstreamOptions{})
	require.NoError(t, stopped.Stop())
	wrongCA := local.RegistryOf(s.upstream)
	wrongCA.CA = stopped.CA
	rotated := s.withNewPassword(s.upstream)

	requireHeld := func(broken settings.Registry, reason string) {
		status := s.awaitRefused(t, broken, reason).Status
		require.Equal(t, working.EffectiveUpstream, status.EffectiveUpstream)
		require.Equal(t, working.EffectiveUpstreamAuthDigest, status.EffectiveUpstreamAuthDigest)
		s.requireFreshPull(t)
	}
	for _, broken := range []struct {
		registry settings.Registry
		reason   string
	}{
		{local.RegistryOf(stopped), v1alpha1.ReasonUnreachable},
		{wrongCA, v1alpha1.ReasonUnreachable},
		{rotated, v1alpha1.ReasonAuthFailed},
	} {
		require.NoError(t, s.Configure(ctx, local.Cached(broken.registry)))
		requireHeld(broken.registry, broken.reason)
	}

	// The route shows that the new run of the controller has written a layout of its own.
	s.restart(t, local.Controller)
	marker := routeTo("marker", "marker.test", stopped)
	require.NoError(t, s.Client.Create(ctx, marker))
	s.awaitRoutes(t, marker.Spec.Match)
	requireHeld(rotated, v1alpha1.ReasonAuthFailed)
	require.NoError(t, s.Client.Delete(ctx, marker))

	// Nothing in the cluster changes: the probe must be tried again by itself.
	require.NoError(t, s.upstream.SetPassword(rotated.Auth.Password))
	wanted := local.Cached(rotated)
	s.awaitInEffect(t, wanted.Config())
	require.NotEqual(t, working.EffectiveUpstreamAuthDigest, s.config(ctx, t).Status.EffectiveUpstreamAuthDigest)
	s.requireFreshPull(t)
}

func (s *scene) removedUpstreamIsHeld(t *testing.T) {
	ctx := t.Context()
	airGap := local.Cached(local.RegistryOf(s.upstream))
	airGap.Primary, airGap.Storage.Source = nil, &v1alpha1.Source{ExpectedDigests: 1000}
	require.NoError(t, s.Configure(ctx, airGap))
	eventually(t, func(t *assert.CollectT) {
		requireCondition(t, s.config(ctx, t), v1alpha1.ConditionUpstreamValid, v1alpha1.ReasonHoldingLastKnownGood)
	})
	s.requireFreshPull(t)
	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
}
