// Package objects names the Kubernetes objects that hooks of both roles use, and filters them.
package objects

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/releases"
)

// Keys of ConfigMaps.
const (
	ClaimsKey = "claims.json"
	UsageKey  = platform.UsageKey
)

// Resource returns a kind of the API group deckhouse.io/v1alpha1.
func Resource(kind string) kube.Ref { return kube.Ref{APIVersion: v1alpha1.APIVersion, Kind: kind} }

// Config is the RegistryConfig.
func Config() kube.Ref { return Resource(v1alpha1.KindConfig).Named(platform.Module) }

// Storage is the RegistryStorage.
func Storage() kube.Ref { return Resource(v1alpha1.KindStorage).Named(platform.Module) }

// Local returns an object in the module's namespace.
func Local(apiVersion, kind, name string) kube.Ref {
	return kube.Ref{APIVersion: apiVersion, Kind: kind, Namespace: platform.Namespace, Name: name}
}

// Secret is a Secret of the module.
func Secret(name string) kube.Ref { return Local("v1", "Secret", name) }

// ConfigMap is a ConfigMap of the module.
func ConfigMap(name string) kube.Ref { return Local("v1", "ConfigMap", name) }

// Lease is a Lease of the module.
func Lease(name string) kube.Ref { return Local("coordination.k8s.io/v1", "Lease", name) }

// Meta returns the metadata of a new object.
func Meta(ref kube.Ref) (metav1.TypeMeta, metav1.ObjectMeta) {
	return metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind},
		metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace, Labels: map[string]string{platform.ModuleLabel: platform.Module}}
}

// Data is the content of a Secret or ConfigMap, as text. It is nil for an object that does not exist.
type Data map[string]string

// ReadData is the filter for a Secret or ConfigMap.
func ReadData(object *unstructured.Unstructured) Data {
	if object == nil {
		return nil
	}
	data := Data{}
	stored, _, _ := unstructured.NestedStringMap(object.Object, "data")
	for key, value := range stored {
		if object.GetKind() == "Secret" {
			decoded, _ := base64.StdEncoding.DecodeString(value) // the API server encoded it
			value = string(decoded)
		}
		data[key] = value
	}
	return data
}

// GetData reads a Secret or ConfigMap from the API server, for state that a stale snapshot must not stand for.
func GetData(ctx context.Context, in *hook.Input, ref kube.Ref) (Data, error) {
	object, err := in.API.Get(ctx, ref)
	return ReadData(object), err
}

// PutData makes a Secret or ConfigMap that holds current hold next, unless it does.
func PutData(ctx context.Context, in *hook.Input, ref kube.Ref, current, next Data) error {
	if current != nil && maps.Equal(current, next) {
		return nil
	}
	object := struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Data     Data              `json:"data"`
	}{Data: Data{}}
	object.TypeMeta, object.Metadata = Meta(ref)
	for key, value := range next {
		if ref.Kind == "Secret" {
			value = base64.StdEncoding.EncodeToString([]byte(value))
		}
		object.Data[key] = value
	}
	write := kube.Patch(ref, kube.Set("/data", object.Data))
	if current == nil {
		write = kube.Create(ref, object)
		write.ByName = true
	}
	// Not through Apply: what follows may rely on this write, so no failure is passed over.
	if err := in.API.Write(ctx, write); err != nil {
		return fmt.Errorf("%s: %w", write, err)
	}
	return nil
}

// SyncData is PutData for a caller that has only a snapshot of the object, which may lag.
func SyncData(ctx context.Context, in *hook.Input, ref kube.Ref, seen, next Data) error {
	if seen != nil && maps.Equal(seen, next) {
		return nil
	}
	current, err := GetData(ctx, in, ref)
	if err != nil {
		return err
	}
	return PutData(ctx, in, ref, current, next)
}

// StatusChange returns the write that turns one status into another, or none if they are alike.
func StatusChange[T any](ref kube.Ref, old, next T) []kube.Write {
	if Encode(old) == Encode(next) {
		return nil
	}
	return []kube.Write{kube.UpdateStatus(ref, old, next)}
}

// Encode returns a value of the module's own types as JSON text.
func Encode[T any](value T) string {
	encoded, _ := json.Marshal(value) // plain structs always encode
	return string(encoded)
}

// Decode reads the JSON under a key. It returns nil if the key is absent or damaged.
func Decode[T any](data Data, key string) *T {
	value := new(T)
	if json.Unmarshal([]byte(data[key]), value) != nil {
		return nil
	}
	return value
}

// Record returns the state in effect that the ConfigMap registry-layout holds.
func Record(data Data) (record layout.Record) {
	if spec := Decode[v1alpha1.RegistryNodeSpec](data, platform.LayoutKey); spec != nil {
		record.Layout = *spec
	} else {
		record.Lost = true
	}
	if claims := Decode[[]arbitrate.Claim](data, ClaimsKey); claims != nil {
		record.Claims = *claims
	}
	return record
}

// Records watches the state in effect.
func Records() hook.Binding[layout.Record] {
	return hook.Bind("record", ConfigMap(platform.LayoutConfigMap), func(object *unstructured.Unstructured) layout.Record {
		return Record(ReadData(object))
	})
}

// ServesLatest reports whether the agent of a RegistryNode serves its present spec.
func ServesLatest(node *unstructured.Unstructured) bool {
	return hook.Field(node, "status", "reconciled").Bool() && hook.Field(node, "status", "observedGeneration").Int() == node.GetGeneration()
}

// Masters watches Deckhouse's NodeGroup master.
func Masters() hook.Binding[releases.Masters] {
	group := kube.Ref{APIVersion: "deckhouse.io/v1", Kind: "NodeGroup", Name: "master"}
	return hook.Bind("masters", group, func(object *unstructured.Unstructured) releases.Masters {
		spec := hook.Field(object, "spec")
		masters := releases.Masters{SystemType: spec.Get("systemType").String()}
		for _, window := range spec.Get("disruptions.automatic.windows").Array() {
			masters.Windows = append(masters.Windows, releases.Window{From: window.Get("from").String(), Days: texts(window.Get("days"))})
		}
		return masters
	}).IfServed()
}

func texts(list gjson.Result) []string {
	var items []string
	for _, item := range list.Array() {
		items = append(items, item.String())
	}
	return items
}
