package hooktest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// expand turns a fixture's short form of an object into the real one.
func expand(short Object) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: maps.Clone(short)}
	name, _ := short["name"].(string)
	delete(object.Object, "name")
	object.SetName(cmp.Or(name, object.GetName(), platform.Module))

	version, namespace := v1alpha1.APIVersion, platform.Namespace
	switch object.GetKind() {
	case "Secret", "ConfigMap", "Pod":
		version = "v1"
	case "Deployment", "DaemonSet", "StatefulSet":
		version = "apps/v1"
	case "Job", "CronJob":
		version = "batch/v1"
	case "Lease":
		version = "coordination.k8s.io/v1"
	case "Node":
		version, namespace = "v1", ""
	case "NodeGroup":
		version, namespace = "deckhouse.io/v1", ""
	default:
		namespace = ""
	}
	object.SetAPIVersion(cmp.Or(object.GetAPIVersion(), version))
	object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))

	data, _ := short["data"].(Object)
	for key, value := range data {
		text, isText := value.(string)
		if !isText {
			text = objects.Encode(value)
		}
		if object.GetKind() == "Secret" {
			text = base64.StdEncoding.EncodeToString([]byte(text))
		}
		data[key] = text
	}
	return object
}

// readable decodes the data of a Secret or ConfigMap, and adds its sorted keys as "keys".
func readable(object *unstructured.Unstructured) Object {
	fields, data := maps.Clone(object.Object), Object{}
	var keys []any
	texts := objects.ReadData(object)
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		var value any = texts[key]
		if strings.HasSuffix(key, ".json") {
			_ = json.Unmarshal([]byte(texts[key]), &value) // what is not JSON stays text
		}
		data[key], keys = value, append(keys, key)
	}
	fields["data"], fields["keys"] = data, keys
	return fields
}
