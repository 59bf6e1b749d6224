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

// Uninstall disables the module, waits until the operator has taken it off the nodes, and only then removes the
// operator and every credential. The namespace, the CRDs, RegistryUpstreams and the stores' data stay. With force
// the operator does not wait for workloads that still name the in-cluster address. It can be interrupted and repeated.
func (i *Installer) Uninstall(ctx context.Context, force bool) error {
	if deckhouse, err := i.isDeckhouse(ctx); err != nil {
		return err
	} else if deckhouse {
		return errors.New("this cluster is run by Deckhouse, so the module is not this command's to remove")
	}
	if err := i.patchSingleton(ctx, kindModuleConfig, `{"spec":{"enabled":false}}`); err != nil {
		return err
	}
	if force {
		annotation := fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, v1alpha1.ForceRemovalAnnotation)
		if err := i.patchSingleton(ctx, v1alpha1.KindConfig, annotation); err != nil {
			return err
		}
	}
	if err := await.Until(ctx, i.Say, i.removalPending); err != nil {
		return fmt.Errorf("%w\nThe module stays disabled and its operator goes on; run the command again to finish", err)
	}
	return i.removeOperator(ctx)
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

// removalPending goes by the Helm release, which the operator removes last.
func (i *Installer) removalPending(ctx context.Context) (string, error) {
	var revisions metav1.PartialObjectMetadataList
	revisions.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := i.Cluster.List(ctx, &revisions, client.InNamespace(platform.Namespace), client.MatchingLabels{"owner": "helm", "name": platform.Module})
	if err != nil || len(revisions.Items) == 0 {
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

func (i *Installer) removeOperator(ctx context.Context) error {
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
	// With its roles gone the operator can write nothing back.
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
