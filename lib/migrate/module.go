package migrate

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// ModuleObjects returns what the module stores: its five kinds, its ModuleConfig, its Secrets, and the Secrets in
// which Helm keeps its release.
func ModuleObjects() []Selection {
	var all []Selection
	for _, plural := range []string{
		v1alpha1.ResourceConfigs, v1alpha1.ResourceNodes, v1alpha1.ResourceOperations, v1alpha1.ResourceStorages, v1alpha1.ResourceUpstreams,
	} {
		all = append(all, Selection{Resource: v1alpha1.Resource(plural)})
	}
	secrets := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	return append(all,
		Selection{Resource: v1alpha1.Resource("moduleconfigs"), Fields: "metadata.name=" + platform.Module},
		Selection{Resource: secrets, Namespace: platform.Namespace, Labels: platform.ModuleLabel + "=" + platform.Module},
		Selection{Resource: secrets, Namespace: platform.Namespace, Labels: "owner=helm,name=" + platform.Module},
	)
}
