//go:build integration

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
)

func routeTo(name, match string, upstream *fixture.Upstream) *v1alpha1.RegistryUpstream {
	return &v1alpha1.RegistryUpstream{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.RegistryUpstreamSpec{Match: match, Upstream: v1alpha1.RouteUpstream{RouteRegistry: v1alpha1.RouteRegistry{
			Host: upstream.Host, Path: upstream.Path, CA: upstream.CA,
			Auth: &v1alpha1.RouteCredentials{Username: upstream.Username, Password: upstream.Password()},
		}}},
	}
}

// awaitRoutes waits until the agent serves exactly these matches.
func (s *scene) awaitRoutes(t *testing.T, matches ...string) {
	t.Helper()
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		layout, err := s.Layout(ctx)
		require.NoError(t, err)
		var served []string
		for _, route := range layout.AdditionalRoutes {
			served = append(served, route.Match)
		}
		require.ElementsMatch(t, matches, served)
	})
}

func (s *scene) awaitVerdict(t *testing.T, route *v1alpha1.RegistryUpstream, reason, conflict string) {
	t.Helper()
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		var judged v1alpha1.RegistryUpstream
		require.NoError(t, s.Client.Get(ctx, client.ObjectKeyFromObject(route), &judged))
		require.Equal(t, reason, v1alpha1.FindCondition(judged.Status.Conditions, v1alpha1.ConditionAccepted).Reason)
		require.Contains(t, judged.Status.Conflict, conflict)
	})
}

func (s *scene) badRoutesAffectNoOther(t *testing.T) {
	ctx := t.Context()
	vendor := s.newUpstream(t, fixture.UpstreamOptions{Path: "/vendor"})
	require.ErrorContains(t, s.Client.Create(ctx, routeTo("url", "https://images.test", vendor)), "spec.match")

	damaged := routeTo("a-damaged", "damaged.test", vendor)
	damaged.Spec.Upstream.CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	shadow := routeTo("b-shadow", strings.ToUpper(platform.InClusterHost), vendor)
	winner := routeTo("c-winner", "Images.Test:443", vendor)
	loser := routeTo("d-loser", "images.test", s.upstream)
	for _, route := range []*v1alpha1.RegistryUpstream{damaged, shadow, winner, loser} {
		require.NoError(t, s.Client.Create(ctx, route))
	}
	s.awaitVerdict(t, damaged, v1alpha1.ReasonInvalidSpec, "spec.upstream.ca")
	s.awaitVerdict(t, shadow, v1alpha1.ReasonShadowsPrimary, platform.InClusterHost)
	s.awaitVerdict(t, loser, v1alpha1.ReasonMatchConflict, winner.Name)
	s.awaitRoutes(t, "images.test")
	s.requirePull(t, "images.test", s.newImage(t, vendor))
	s.requireFreshPull(t)

	require.NoError(t, s.Client.Delete(ctx, winner))
	s.awaitVerdict(t, loser, v1alpha1.ReasonAccepted, "")
	eventually(t, func(t *assert.CollectT) {
		layout, err := s.Layout(ctx)
		require.NoError(t, err)
		require.Len(t, layout.AdditionalRoutes, 1)
		require.Equal(t, s.upstream.Host, layout.AdditionalRoutes[0].Host)
	})
	s.requirePull(t, "images.test", s.newImage(t, s.upstream))
	s.requireSentOnlyItsOwn(t, vendor)
}

func (s *scene) deleteRoutes(t *testing.T) {
	require.NoError(t, s.Client.DeleteAllOf(t.Context(), &v1alpha1.RegistryUpstream{}))
	s.awaitRoutes(t)
}

func (s *scene) wrongEditOfARouteIsHeldOff(t *testing.T) {
	ctx := t.Context()
	s.deleteRoutes(t)
	vendor, next := s.newUpstream(t, fixture.UpstreamOptions{Path: "/vendor"}), s.newUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	route := routeTo("edited", "edited.test", vendor)
	require.NoError(t, s.Client.Create(ctx, route))
	s.awaitRoutes(t, route.Spec.Match)
	edit := func(registry v1alpha1.RouteRegistry) {
		before := route.DeepCopy()
		route.Spec.Upstream.RouteRegistry = registry
		require.NoError(t, s.Client.Patch(ctx, route, client.MergeFrom(before)))
	}

	wrongPassword, wrongCA := routeTo("", "", vendor).Spec.Upstream.RouteRegistry, routeTo("", "", next).Spec.Upstream.RouteRegistry
	wrongPassword.Auth.Password, wrongCA.CA = rand.Text(), ""
	s.secrets = append(s.secrets, wrongPassword.Auth.Password)
	for reason, broken := range map[string]v1alpha1.RouteRegistry{v1alpha1.ReasonAuthFailed: wrongPassword, v1alpha1.ReasonUnreachable: wrongCA} {
		edit(broken)
		s.awaitVerdict(t, route, v1alpha1.ReasonProbeFailed, reason)
		s.requirePull(t, route.Spec.Match, s.newImage(t, vendor))
	}

	edit(routeTo("", "", next).Spec.Upstream.RouteRegistry)
	s.awaitVerdict(t, route, v1alpha1.ReasonAccepted, "")
	eventually(t, func(t *assert.CollectT) {
		layout, err := s.Layout(ctx)
		require.NoError(t, err)
		require.Equal(t, next.Host, layout.AdditionalRoutes[0].Host)
	})
	s.requirePull(t, route.Spec.Match, s.newImage(t, next))
	s.requireSentOnlyItsOwn(t, next)
}

// routesUpToBothLimits fills the layout to the last byte and the last route that the API server must store.
func (s *scene) routesUpToBothLimits(t *testing.T) {
	ctx := t.Context()
	s.deleteRoutes(t)
	vendor := s.newUpstream(t, fixture.UpstreamOptions{Path: "/vendor"})
	var matches []string
	left := arbitrate.MaxSpecBytes
	// create pads a spec to so many bytes, as the API server will default it.
	create := func(name string, bytes int) *v1alpha1.RegistryUpstream {
		route := routeTo(name, name+".test", vendor)
		route.Spec.Upstream.Scheme = v1alpha1.SchemeHTTPS
		size := func() int {
			encoded, err := json.Marshal(route.Spec)
			require.NoError(t, err)
			return len(encoded)
		}
		if bytes > 0 {
			route.Spec.Upstream.CA, route.Spec.Upstream.Auth.Password = "", "p"
			route.Spec.Upstream.Auth.Password += strings.Repeat("p", bytes-size())
		}
		require.NoError(t, s.Client.Create(ctx, route))
		left, matches = left-size(), append(matches, route.Spec.Match)
		return route
	}
	// With the controller down, all are judged at once, and the layout is written once.
	require.NoError(t, s.Process(local.Controller).Down())
	working := create("r000", 0)
	for i := 1; i < arbitrate.MaxRoutes-1; i++ {
		create(fmt.Sprintf("r%03d", i), left/(arbitrate.MaxRoutes-i))
	}
	last, accepted := left, matches
	tooLarge, fits, tooMany := create("s-one-byte-over", last+1), create("t-fits", last), create("u-one-route-over", 300)
	require.NoError(t, s.Process(local.Controller).Up())
	s.awaitVerdict(t, tooLarge, v1alpha1.ReasonLimitExceeded, "256 KiB")
	s.awaitVerdict(t, tooMany, v1alpha1.ReasonLimitExceeded, "256 accepted")
	s.awaitRoutes(t, slices.Concat(accepted, []string{fits.Spec.Match})...)
	s.requirePull(t, working.Spec.Match, s.newImage(t, vendor))
	s.deleteRoutes(t)
}
