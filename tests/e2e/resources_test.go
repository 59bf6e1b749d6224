//go:build integration

package e2e

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/tests/local"
	"example.com/registry/tests/testca"
)

func (s *scene) schemasRefuse(t *testing.T) {
	ctx := t.Context()
	long := func(length int) string { return strings.Repeat("a", length) }
	route := func(fields string) string { return "{match: a.test, upstream: {" + fields + "}}" }
	for _, bad := range []struct{ kind, spec, cause string }{
		{v1alpha1.KindStorage, "{}", "is named registry"},
		{v1alpha1.KindOperation, "{}", "spec.type"},
		{v1alpha1.KindOperation, "{type: Compaction}", "spec.type"},
		{v1alpha1.KindOperation, "{type: GarbageCollection, cause: " + long(1025) + "}", "spec.cause"},
		{v1alpha1.KindUpstream, route("path: /a"), "spec.upstream.host"},
		{v1alpha1.KindUpstream, route("host: a.test, scheme: FTP"), "spec.upstream.scheme"},
		{v1alpha1.KindUpstream, route("host: a.test, ca: " + long(65537)), "spec.upstream.ca"},
		{v1alpha1.KindUpstream, route("host: a.test, mirrors: [{host: b.test, auth: {password: " + long(4097) + "}}]"), "mirrors[0].auth.password"},
	} {
		err := s.Apply(ctx, "apiVersion: "+v1alpha1.APIVersion+"\nkind: "+bad.kind+"\nmetadata: {name: bad}\nspec: "+bad.spec)
		require.ErrorContains(t, err, bad.cause)
	}

	operation := &v1alpha1.RegistryOperation{
		ObjectMeta: metav1.ObjectMeta{Name: "fixed", Labels: map[string]string{v1alpha1.CancelLabel: "true"}},
		Spec:       v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection},
	}
	require.NoError(t, s.Client.Create(ctx, operation))
	require.ErrorContains(t, s.Client.Patch(ctx, operation, client.RawPatch(client.Merge.Type(), []byte(`{"spec": {"cause": "other"}}`))), "cannot change")
}

// readTokenOutlivesARewrite sets the one field of RegistryStorage that is not the controller's.
func (s *scene) readTokenOutlivesARewrite(t *testing.T) {
	ctx, token := t.Context(), rand.Text()
	require.NoError(t, s.Client.Patch(ctx, s.storage(ctx, t), client.RawPatch(client.Merge.Type(), []byte(`{"spec": {"auth": "`+token+`"}}`))))
	wanted := local.Cached(local.RegistryOf(s.upstream))
	wanted.Storage.Size = "7Gi"
	s.configure(t, wanted)
	stores, err := s.StoreEndpoints(ctx)
	require.NoError(t, err)
	eventually(t, func(t *assert.CollectT) {
		for _, replica := range s.storage(ctx, t).Status.Replicas {
			require.NotNil(t, replica.Store)
			require.EqualValues(t, 7<<30, replica.Store.BudgetBytes)
		}
		for presented, want := range map[string]int{token: http.StatusOK, "another": http.StatusUnauthorized} {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, stores[0].URL()+"/v2/", nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer "+presented)
			request.Close = true
			response, err := testca.Transport(stores[0].CA).RoundTrip(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, want, response.StatusCode)
		}
	})
}
