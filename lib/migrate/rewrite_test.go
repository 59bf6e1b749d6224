package migrate_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/migrate"
)

// The API server prunes an object to the schema of the version that it is written through.
func TestObjectsAreWrittenThroughTheirStorageVersion(t *testing.T) {
	const object = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "one"}}`
	mux := http.NewServeMux()
	for pattern, answer := range map[string]string{
		"GET /apis/apiextensions.k8s.io/v1/customresourcedefinitions/samples.a.test": `{
			"spec": {"group": "a.test", "names": {"plural": "samples"},
				"versions": [{"name": "v1", "served": true}, {"name": "v2alpha1", "served": true, "storage": true}]},
			"status": {"storedVersions": ["v2alpha1"]}}`,
		"GET /apis/a.test/{version}/samples":       `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": [` + object + `]}`,
		"PATCH /apis/a.test/{version}/samples/one": object,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch {
				assert.Equal(t, "v2alpha1", r.PathValue("version"))
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, answer)
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	migrator, err := migrate.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)

	preferred := schema.GroupVersionResource{Group: "a.test", Version: "v1", Resource: "samples"}
	for _, fields := range []string{"", "metadata.name=one"} {
		result, err := migrator.Rewrite(t.Context(), migrate.Selection{Resource: preferred, Fields: fields}, false)
		require.NoError(t, err)
		assert.Equal(t, migrate.Result{Objects: 1}, result)
	}
}
