package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/await"
	"example.com/registry/lib/platform"
)

// Disable is the first of the three steps of uninstalling, each of which can be interrupted and repeated. With force
// the operator does not wait for workloads that still name the in-cluster address.
func (i *Installer) Disable(ctx context.Context, force bool) error {
	if deckhouse, err := i.isDeckhouse(ctx); err != nil {
		return err
	} else if deckhouse {
		return errors.New("this cluster is run by Deckhouse, so the module is not this command's to remove")
	}
	if err := i.patchSingleton(ctx, kindModuleConfig, `{"spec":{"enabled":false}}`); err != nil {
		return err
	}
	if !force {
		return nil
	}
	return i.patchSingleton(ctx, v1alpha1.KindConfig, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, v1alpha1.ForceRemovalAnnotation))
}

// AwaitRemoval returns once the operator has taken the module off the nodes.
func (i *Installer) AwaitRemoval(ctx context.Context) error {
	return await.Until(ctx, i.Say, i.removalPending)
}

const kindModuleConfig = "ModuleConfig"

func singleton(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(v1alpha1.APIVersion)
	object.SetKind(kind)
	object.SetName(platform.Module)
	return object
}

// ignoreAbsent also passes over a kind whose CRD was never installed.
func ignoreAbsent(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (i *Installer) patchSingleton(ctx context.Context, kind, patch string) error {
	return ignoreAbsent(i.Cluster.Patch(ctx, singleton(kind), client.RawPatch(types.MergePatchType, []byte(patch))))
}

// released reports whether the module's Helm release exists. The operator makes it first and removes it last.
func (i *Installer) released(ctx context.Context) (bool, error) {
	var revisions metav1.PartialObjectMetadataList
	revisions.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := i.Cluster.List(ctx, &revisions, client.InNamespace(platform.Namespace), client.MatchingLabels{"owner": "helm", "name": platform.Module})
	return len(revisions.Items) > 0, err
}

func (i *Installer) removalPending(ctx context.Context) (string, error) {
	if released, err := i.released(ctx); !released {
		return "", err
	}
	var operator appsv1.Deployment
	if err := i.Cluster.Get(ctx, inNamespace(platform.OperatorWorkload), &operator); client.IgnoreNotFound(err) != nil {
		return "", err
	} else if err != nil {
		return "the operator, which is gone while the module is still on the nodes; install it again", nil
	}
	pods, err := i.operatorPods(ctx)
	if pending := operatorPending(operator, pods); pending != "" || err != nil {
		return pending, err
	}
	config := singleton(kindModuleConfig)
	if err := ignoreAbsent(i.Cluster.Get(ctx, client.ObjectKeyFromObject(config), config)); err != nil {
		return "", err
	}
	message, _, err := unstructured.NestedString(config.Object, "status", "message")
	return "the module to leave the nodes: " + cmp.Or(message, "in progress"), err
}

// RemoveOperator also deletes the ModuleConfig and every credential of the module. The namespace, the CRDs,
// RegistryUpstreams and the stores' data stay.
func (i *Installer) RemoveOperator(ctx context.Context) error {
	objects, err := Objects(Source{})
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(objects) {
		if _, shared := object.(*corev1.Namespace); shared {
			continue
		}
		if err := client.IgnoreNotFound(i.Cluster.Delete(ctx, object)); err != nil {
			return err
		}
	}
	// With its roles gone the operator can write nothing more, so this answer is final.
	if released, err := i.released(ctx); err != nil {
		return err
	} else if released {
		return errors.New("the operator was just turning the module on; install it again, then uninstall")
	}
	if err := ignoreAbsent(i.Cluster.Delete(ctx, singleton(kindModuleConfig))); err != nil {
		return err
	}
	for _, kind := range []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}, &coordinationv1.Lease{}} {
		if err := i.Cluster.DeleteAllOf(ctx, kind, client.InNamespace(platform.Namespace), moduleLabels()); err != nil {
			return err
		}
	}
	return nil
}
