//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/local"
)

func (s *scene) settingsAsPeopleTypeThem(t *testing.T) {
	typed := local.RegistryOf(s.upstream)
	typed.Host = " HTTPS://" + typed.Host + "/ "
	typed.Scheme = "https"
	typed.Path = "Deckhouse/EE//"
	typed.CA = "\ufeff" + strings.ReplaceAll(typed.CA, "\n", "\r\n")
	typed.Auth = &settings.Auth{License: s.upstream.Password() + "\n"}
	wanted := local.Cached(typed)
	wanted.Mode = "managed"
	require.NoError(t, s.Configure(t.Context(), wanted))

	canonical := local.Cached(local.RegistryOf(s.upstream))
	s.awaitInEffect(t, canonical.Config())
	s.requireFreshPull(t)
}

func (s *scene) invalidSettings(t *testing.T) {
	ctx := t.Context()
	before := s.config(ctx, t)
	password := s.withNewPassword(s.upstream).Auth.Password
	upstream := func(fields string) string {
		return fmt.Sprintf("{mode: Managed, primary: {upstream: {host: %q, %s}}}", s.upstream.Host, fields)
	}
	storage := func(fields string) string {
		return fmt.Sprintf("{mode: Managed, primary: {upstream: {host: %q}}, storage: {%s}}", s.upstream.Host, fields)
	}
	for _, invalid := range []struct{ settings, field, cause string }{
		{"{mode: Manged}", "mode", "Manged"},
		{"{mode: Managed}", "storage.cache", "must be true"},
		{"{mode: Managed, storage: {cache: true}}", "storage.source", "required"},
		{"{storage: {cache: true}}", "mode", "need mode Managed"},
		{storage("cashe: true"), "storage.cashe", "unknown field"},
		{storage("cache: 'yes'"), "storage.cache", "bool"},
		{storage("size: 50GB"), "storage.size", "50GB"},
		{storage("garbageCollection: {schedule: '0 25 * * *'}"), "storage.garbageCollection.schedule", "25"},
		{upstream("ca: not PEM"), "primary.upstream.ca", ""},
		{upstream("path: /a b"), "primary.upstream.path", "repository prefix"},
		{upstream("auth: {license: " + password + ", username: me, password: " + password + "}"), "primary.upstream.auth", "either license"},
		{upstream("mirrors: [{host: 'me:" + password + "@" + s.upstream.Host + "'}]"), "primary.upstream.mirrors[0].host", "credentials"},
	} {
		require.NoError(t, s.ApplyModuleConfig(ctx, true, invalid.settings))
		s.awaitModuleStatus(t, func(t *assert.CollectT, _, message string) {
			require.Contains(t, message, invalid.field)
			require.Contains(t, message, invalid.cause)
		})
		s.requireNoLeak(t)
	}
	// An operator that starts on invalid settings must keep the previous ones too.
	s.restart(t, local.Operator)
	s.requireFreshPull(t)
	require.Equal(t, before.Generation, s.config(ctx, t).Generation)

	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
	s.awaitModuleStatus(t, func(t *assert.CollectT, _, message string) { require.NotContains(t, message, "mirrors") })
}

func (s *scene) invalidRegistryConfig(t *testing.T) {
	ctx := t.Context()
	patch := func(spec string) error {
		return s.Client.Patch(ctx, s.config(ctx, t), client.RawPatch(client.Merge.Type(), []byte(`{"spec": `+spec+`}`)))
	}
	require.ErrorContains(t, patch(`{"storage": {"size": "plenty"}}`), "spec.storage.size")
	require.ErrorContains(t, patch(`{"primary": null, "storage": {"cache": false}}`), "cache")
	second := &v1alpha1.RegistryConfig{ObjectMeta: metav1.ObjectMeta{Name: "second"}, Spec: s.config(ctx, t).Spec}
	require.ErrorContains(t, s.Client.Create(ctx, second), "registry")

	// The API server cannot judge a certificate, so the controller reports this one.
	require.NoError(t, patch(`{"primary": {"upstream": {"ca": "not PEM"}}}`))
	eventually(t, func(t *assert.CollectT) {
		condition := requireCondition(t, s.config(ctx, t), v1alpha1.ConditionValid, v1alpha1.ReasonInvalidSpec)
		require.Contains(t, condition.Message, "spec.primary.upstream.ca")
	})
	s.requireFreshPull(t)

	ca, err := json.Marshal(s.upstream.CA)
	require.NoError(t, err)
	require.NoError(t, patch(`{"primary": {"upstream": {"ca": `+string(ca)+`}}}`))
	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
}
