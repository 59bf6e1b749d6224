//go:build integration

package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/access"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

// askForRotation adds an authority to the operator's Secret and blanks its passwords, unless that has been done.
// It may have to be done again: a Helm upgrade that is under way puts the Secret back.
func (s *scene) askForRotation(ctx context.Context, t require.TestingT, authority pki.KeyPair) {
	var secret corev1.Secret
	require.NoError(t, s.Client.Get(ctx, client.ObjectKey{Namespace: platform.Namespace, Name: platform.PKISecret}, &secret))
	var state access.State
	require.NoError(t, json.Unmarshal(secret.Data[platform.PKIKey], &state))
	if slices.Contains(state.Authorities, authority) {
		return
	}
	state.Serial++
	state.Passwords, state.Authorities, state.SwitchBy = access.Passwords{}, append(state.Authorities, authority), time.Now().Add(time.Hour)
	var err error
	secret.Data[platform.PKIKey], err = json.Marshal(state)
	require.NoError(t, err)
	require.NoError(t, s.Client.Update(ctx, &secret))
}

func (s *scene) rotateAccess(t *testing.T) {
	ctx := t.Context()
	// Only the store has this image, so the upstream cannot cover for a replica that the agent fails to reach.
	before := pushable("before/rotation")
	require.NoError(t, before.MirrorPush(ctx, s.published(ctx, t).Target()))
	pids, formerPush := s.pids(), s.published(ctx, t)
	formerStores, err := s.StoreEndpoints(ctx)
	require.NoError(t, err)
	authority, err := pki.NewAuthority("next", time.Now(), access.AuthorityLifetime)
	require.NoError(t, err)

	s.whilePulling(t, before[0], func() {
		eventually(t, func(t *assert.CollectT) {
			s.askForRotation(ctx, t, authority)
			stores, err := s.StoreEndpoints(ctx)
			require.NoError(t, err)
			require.NotEqual(t, formerStores[0].Password, stores[0].Password)
			for _, store := range stores {
				store.CA = []byte(authority.Cert)
				require.Equal(t, http.StatusOK, statusOf(ctx, t, store, http.MethodGet, "/v2/"))
			}
			layout, err := s.Layout(ctx)
			require.NoError(t, err)
			require.Contains(t, layout.Backend(v1alpha1.BackendStorage).CA, authority.Cert)
		})
	})

	require.NotEqual(t, formerPush.Password, s.published(ctx, t).Password)
	s.awaitPushesAccepted(t)
	after := pushable("after/rotation")
	require.NoError(t, after.MirrorPush(ctx, s.published(ctx, t).Target()))
	s.requireServed(t, after)
	require.Equal(t, pids, s.pids())
}
