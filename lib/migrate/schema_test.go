package migrate_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry"
	"example.com/registry/lib/migrate"
)

func check(t *testing.T, manifest []byte) error {
	var crd apiextensions.CustomResourceDefinition
	require.NoError(t, yaml.UnmarshalStrict(manifest, &crd))
	return migrate.CheckVersions(&crd)
}

func TestEachOfOurCRDsStoresEveryFieldThatItServes(t *testing.T) {
	files, err := fs.Glob(registry.CRDs, "crds/*.yaml")
	require.NoError(t, err)
	require.Len(t, files, 5)
	for _, file := range files {
		manifest, err := registry.CRDs.ReadFile(file)
		require.NoError(t, err)
		assert.NoError(t, check(t, manifest), file)
	}
}

func TestExactlyOneVersionIsStored(t *testing.T) {
	assert.ErrorContains(t, check(t, []byte(`spec: {versions: [{name: v1}]}`)), "0 storage versions")
	assert.ErrorContains(t, check(t, []byte(`spec: {versions: [{name: v1, storage: true}, {name: v2, storage: true}]}`)), "2 storage versions")
}

func TestAFieldWithNoPlaceInStorageIsNamed(t *testing.T) {
	const (
		text     = `{type: string}`
		a        = `{type: object, properties: {a: ` + text + `}}`
		ab       = `{type: object, properties: {a: ` + text + `, b: ` + text + `}}`
		anyKeys  = `{type: object, additionalProperties: ` + text + `}`
		freeForm = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
	)
	for _, test := range []struct{ served, stored, lost string }{
		{a, ab, ""},
		{ab, a, ".spec.b"},
		{`{type: array, items: ` + ab + `}`, `{type: array, items: ` + a + `}`, ".spec[].b"},
		{`{type: object, additionalProperties: ` + ab + `}`, `{type: object, additionalProperties: ` + a + `}`, ".spec.*.b"},
		{ab, anyKeys, ""},
		{anyKeys, ab, ".spec.*"},
		{ab, freeForm, ""},
		{freeForm, ab, ".spec"},
		{text, `{x-kubernetes-preserve-unknown-fields: true}`, ""},
		{text, `{type: integer}`, ".spec"},
		{text, `{x-kubernetes-int-or-string: true}`, ""},
		{`{x-kubernetes-int-or-string: true}`, text, ".spec"},
		{`{type: integer}`, `{type: number}`, ""},
		{`{type: integer, format: int64}`, `{type: integer, format: int32}`, ".spec"},
		{`{type: string, nullable: true}`, text, ".spec"},
	} {
		err := check(t, fmt.Appendf(nil, `spec: {versions: [
			{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: %s}}}},
			{name: v2, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: %s}}}}]}`, test.served, test.stored))
		if test.lost == "" {
			assert.NoError(t, err, test)
		} else {
			assert.EqualError(t, err, "the storage version v2 cannot hold "+test.lost+" of v1", test)
		}
	}
}
