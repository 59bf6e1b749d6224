//go:build integration

package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/migrate"
	"example.com/registry/tests/controlplane"
)

// sample is a test CRD whose objects are all stored as v1.
type sample struct {
	*testing.T
	plane   *controlplane.ControlPlane
	group   string
	objects dynamic.NamespaceableResourceInterface
}

func newSample(t *testing.T, plane *controlplane.ControlPlane, group string, count int) sample {
	t.Parallel()
	s := sample{t, plane, group + ".test", nil}
	s.objects = dynamic.NewForConfigOrDie(plane.Admin).Resource(s.resource())
	require.NoError(t, s.install("v1", "v2"))
	for i := range count {
		_, err := s.objects.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": s.group + "/v1", "kind": "Sample", "metadata": map[string]any{"name": nameOf(i)}, "spec": map[string]any{"text": nameOf(i)},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	return s
}

func nameOf(i int) string { return fmt.Sprintf("s-%03d", i) }

func (s sample) name() string { return "samples." + s.group }

func (s sample) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "samples"}
}

// install applies the CRD with the given versions, of which the first is stored.
func (s sample) install(versions ...string) error {
	manifest := fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Cluster
  names: {kind: Sample, plural: samples}
  versions:
`, s.name(), s.group)
	for i, version := range versions {
		manifest += fmt.Sprintf("    - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: "+
			"{type: object, properties: {spec: {type: object, properties: {text: {type: string}}}}}}}\n", version, i == 0)
	}
	_, err := s.migrator(nil).Install(s.Context(), []byte(manifest))
	return err
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// migrator calls before ahead of each object's rewrite. An error stands in for the answer.
func (s sample) migrator(before func(name string) error) *migrate.Migrator {
	config := rest.CopyConfig(s.plane.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if before != nil && r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/samples/") {
				if err := before(path.Base(r.URL.Path)); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(r)
		})
	})
	migrator, err := migrate.New(config)
	require.NoError(s, err)
	return migrator
}

func (s sample) raw() map[string][]byte {
	values, err := s.plane.RawValues(s.Context(), "/registry/"+s.group+"/samples/")
	require.NoError(s, err)
	return values
}

// inEtcd counts the objects by the version that their raw values have.
func (s sample) inEtcd() map[string]int {
	counts := map[string]int{}
	for _, value := range s.raw() {
		counts[path.Base(gjson.GetBytes(value, "apiVersion").String())]++
	}
	return counts
}

func (s sample) crd(field string) string {
	crd, err := s.plane.Clientset.Discovery().RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", s.name()).DoRaw(s.Context())
	require.NoError(s, err)
	return gjson.GetBytes(crd, field).Raw
}

func (s sample) storedVersions() string { return s.crd("status.storedVersions|@ugly") }

func TestAChangeOfStorageVersion(t *testing.T) {
	// Without the watch cache, a continue token expires with etcd's history.
	plane, err := controlplane.Start(t.Context(), controlplane.Options{Dir: t.TempDir(), APIServerArgs: []string{"--watch-cache=false"}})
	require.NoError(t, err)
	t.Cleanup(plane.Stop)

	t.Run("resumes, keeps edits and deletions, and changes no content", func(t *testing.T) {
		const count, edited, deleted, refused = 230, "s-010", "s-020", "s-215"
		s, ctx := newSample(t, plane, "resumed", count), t.Context()
		before := s.raw()
		require.NoError(t, s.install("v2", "v1"))
		_, err := s.objects.List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		require.Equal(t, map[string]int{"v1": count}, s.inEtcd(), "reading rewrites nothing")

		_, err = s.migrator(func(name string) (err error) {
			switch name {
			case edited:
				_, err = s.objects.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"text":"edited"}}`), metav1.PatchOptions{})
			case deleted:
				err = s.objects.Delete(ctx, name, metav1.DeleteOptions{})
			case refused:
				err = errors.New("cut off")
			}
			return err
		}).Finish(ctx, s.name())
		require.ErrorContains(t, err, "1 of 230 samples.resumed.test cannot be rewritten: "+refused)
		assert.Equal(t, map[string]int{"v1": 1, "v2": count - 2}, s.inEtcd())
		assert.Equal(t, `["v1","v2"]`, s.storedVersions())

		require.NoError(t, plane.Compact(ctx))
		result, err := s.migrator(nil).Finish(ctx, s.name())
		require.NoError(t, err)
		assert.Equal(t, migrate.Result{Objects: 30, Rewritten: 1, Retired: []string{"v1"}}, result, "only the last page is visited again")
		assert.Equal(t, map[string]int{"v2": count - 1}, s.inEtcd())
		assert.Equal(t, `["v2"]`, s.storedVersions())
		assert.NotContains(t, s.crd("metadata.annotations"), migrate.CheckpointAnnotation)

		after := s.raw()
		assert.NotContains(t, after, deleted)
		assert.Equal(t, "edited", gjson.GetBytes(after[edited], "spec.text").String())
		delete(after, edited)
		for name, value := range after {
			const content = "[spec,metadata.uid,metadata.generation,metadata.creationTimestamp,metadata.managedFields]"
			assert.JSONEq(t, gjson.GetBytes(before[name], content).Raw, gjson.GetBytes(value, content).Raw, name)
		}
	})

	t.Run("a version is dropped only once nothing is stored in it", func(t *testing.T) {
		s := newSample(t, plane, "dropped", 3)
		require.ErrorIs(t, s.install("v2"), migrate.ErrVersionStored)
		assert.Equal(t, `["v1","v2"]`, s.crd("spec.versions.#.name"))

		require.NoError(t, s.install("v2", "v1"))
		require.NoError(t, s.install("v2"), "a migration that was left unfinished is finished first")
		assert.Equal(t, map[string]int{"v2": 3}, s.inEtcd())
		assert.Equal(t, `["v2"]`, s.storedVersions())
	})

	t.Run("a CRD that changes meanwhile keeps its stored versions", func(t *testing.T) {
		s := newSample(t, plane, "changed", 3)
		require.NoError(t, s.install("v2", "v1"))
		thereAndBack := sync.OnceValue(func() error { return errors.Join(s.install("v1", "v2"), s.install("v2", "v1")) })
		_, err := s.migrator(func(string) error { return thereAndBack() }).Finish(t.Context(), s.name())
		require.Error(t, err)
		assert.Equal(t, `["v1","v2"]`, s.storedVersions())
	})

	t.Run("on demand, only a whole and real pass retires a version", func(t *testing.T) {
		s := newSample(t, plane, "asked", 3)
		require.NoError(t, s.install("v2", "v1"))
		rewrite := func(ctx context.Context, fields string, dryRun bool) migrate.Result {
			result, err := s.migrator(nil).Rewrite(ctx, migrate.Selection{Resource: s.resource(), Fields: fields}, dryRun)
			require.NoError(t, err)
			return result
		}
		assert.Equal(t, migrate.Result{Objects: 3, Retired: []string{"v1"}}, rewrite(t.Context(), "", true))
		assert.Equal(t, map[string]int{"v1": 3}, s.inEtcd())
		assert.Equal(t, 1, rewrite(t.Context(), "metadata.name=s-001", false).Objects)
		assert.Equal(t, `["v1","v2"]`, s.storedVersions())

		assert.Equal(t, []string{"v1"}, rewrite(t.Context(), "", false).Retired)
		assert.Equal(t, map[string]int{"v2": 3}, s.inEtcd())
		assert.Equal(t, migrate.Result{Objects: 3}, rewrite(t.Context(), "", false), "what is current is not written again")
	})
}
