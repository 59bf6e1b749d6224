package migrate

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// ModuleObjects returns what the module stores: its five kinds, its ModuleConfig, its Secrets, and the Secrets in
// which Helm keeps its release.
func (m *Migrator) ModuleObjects(ctx context.Context) (present []Selection, err error) {
	all := []Selection{{Resource: v1alpha1.Resource("moduleconfigs"), Fields: "metadata.name=" + platform.Module}}
	for _, plural := range []string{
		v1alpha1.ResourceConfigs, v1alpha1.ResourceNodes, v1alpha1.ResourceOperations, v1alpha1.ResourceStorages, v1alpha1.ResourceUpstreams,
	} {
		all = append(all, Selection{Resource: v1alpha1.Resource(plural)})
	}
	for _, selection := range all {
		// The Secrets may outlive the CRDs. Discovery would not do: it can lag, and a kind passed over is lost with the key.
		if _, err := m.crds.Get(ctx, selection.Resource.GroupResource().String(), metav1.GetOptions{}); err == nil {
			present = append(present, selection)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	secrets := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	return append(present,
		Selection{Resource: secrets, Namespace: platform.Namespace, Labels: platform.ModuleLabel + "=" + platform.Module},
		Selection{Resource: secrets, Namespace: platform.Namespace, Labels: "owner=helm,name=" + platform.Module},
	), nil
}
