package hook

import (
	"encoding/json"
	"maps"

	gohook "github.com/flant/addon-operator/pkg/module_manager/go_hook"
	"github.com/flant/shell-operator/pkg/kube_events_manager/types"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/registry/lib/kube"
)

// Source is a watch on objects of one kind.
type Source struct {
	gohook.KubernetesConfig
	// Optional marks a kind that a cluster may lack. Its snapshot is then empty.
	Optional bool
}

// Kind returns the kind that is watched.
func (s Source) Kind() kube.Ref {
	return kube.Ref{APIVersion: s.ApiVersion, Kind: s.KubernetesConfig.Kind}
}

// Binding is a Source whose objects are filtered down to a T.
type Binding[T any] struct{ Source }

// Bind watches the objects that ref names. Deckhouse's operator compares the filter's result as JSON, so all that it
// holds must be exported. A filter cannot fail: an error would leave a stale snapshot, or stop the module.
func Bind[T any](name string, ref kube.Ref, filter func(*unstructured.Unstructured) T) Binding[T] {
	config := gohook.KubernetesConfig{
		Name:       name,
		ApiVersion: ref.APIVersion,
		Kind:       ref.Kind,
		FilterFunc: func(object *unstructured.Unstructured) (gohook.FilterResult, error) { return filter(object), nil },
	}
	if ref.Name != "" {
		config.NameSelector = &types.NameSelector{MatchNames: []string{ref.Name}}
	}
	if ref.Namespace != "" {
		config.NamespaceSelector = &types.NamespaceSelector{NameSelector: &types.NameSelector{MatchNames: []string{ref.Namespace}}}
	}
	return Binding[T]{Source{KubernetesConfig: config}}
}

// Labelled narrows the binding to objects with a label.
func (b Binding[T]) Labelled(key, value string) Binding[T] {
	b.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	return b
}

// IfServed marks the binding's kind as one that a cluster may lack.
func (b Binding[T]) IfServed() Binding[T] {
	b.Optional = true
	return b
}

// Quiet keeps the snapshot current without running the hook.
func (b Binding[T]) Quiet() Binding[T] {
	b.ExecuteHookOnEvents = new(false)
	return b
}

// All returns the snapshot. What its items point to is shared, and must not be changed.
func (b Binding[T]) All(in *Input) []T {
	snapshot := in.Snapshots.Get(b.Name)
	items := make([]T, len(snapshot))
	for i, item := range snapshot {
		items[i] = item.(*gohook.Wrapped).Wrapped.(T)
	}
	return items
}

// One returns the object of a binding by name, or the zero T.
func (b Binding[T]) One(in *Input) (item T, found bool) {
	if items := b.All(in); len(items) > 0 {
		return items[0], true
	}
	return item, false
}

// Typed converts an object that the API server has checked against T's schema. It keeps only the metadata
// that does not change with every write.
func Typed[T any](object *unstructured.Unstructured) T {
	stable := unstructured.Unstructured{Object: maps.Clone(object.Object)}
	delete(stable.Object, "metadata")
	stable.SetName(object.GetName())
	stable.SetUID(object.GetUID())
	stable.SetGeneration(object.GetGeneration())
	stable.SetCreationTimestamp(object.GetCreationTimestamp())
	stable.SetLabels(object.GetLabels())
	var typed T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(stable.Object, &typed)
	return typed
}

// Field returns a part of an object for reading with gjson. Only that part is encoded.
func Field(object *unstructured.Unstructured, path ...string) gjson.Result {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if value == nil {
		return gjson.Result{}
	}
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	return gjson.ParseBytes(encoded)
}
