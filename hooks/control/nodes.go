package control

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
)

// nodeLayout is a RegistryNode, cut down so that a thousand are cheap to compare and a status wakes nothing.
type nodeLayout struct {
	Name       string
	UID        string
	Generation int64
	nodeContent
}

type nodeContent struct {
	// Owner is the UID of the Node.
	Owner string
	// Spec is a hash of the spec.
	Spec string
}

// nodeWriter keeps one RegistryNode for each Node.
type nodeWriter struct {
	hook.Binding[nodeLayout]
	// written holds what the last runs wrote over which snapshot entry, until the snapshot shows it. Without it,
	// a run that follows closely would write every node again.
	written map[nodeLayout]nodeContent
	// created are the RegistryNodes that the last runs made, until the snapshot shows them.
	created map[string]bool
}

func newNodeWriter() *nodeWriter {
	return &nodeWriter{Binding: hook.Bind("layouts", objects.Resource(v1alpha1.KindNode), func(object *unstructured.Unstructured) nodeLayout {
		layout := nodeLayout{Name: object.GetName(), UID: string(object.GetUID()), Generation: object.GetGeneration()}
		layout.Spec = hashSpec(object)
		if owners := object.GetOwnerReferences(); len(owners) == 1 {
			layout.Owner = string(owners[0].UID)
		}
		return layout
	})}
}

func hashSpec(object *unstructured.Unstructured) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(hook.Field(object, "spec").Raw)))
}

func (w *nodeWriter) write(ctx context.Context, in *hook.Input, spec v1alpha1.RegistryNodeSpec) error {
	generic, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.RegistryNode{Spec: spec})
	if err != nil {
		return err
	}
	hash, encoded := hashSpec(&unstructured.Unstructured{Object: generic}), json.RawMessage(objects.Encode(spec))
	existing := map[string]nodeLayout{}
	for _, layout := range w.All(in) {
		existing[layout.Name] = layout
	}

	var writes []kube.Write
	written, created := map[nodeLayout]nodeContent{}, map[string]bool{}
	for _, node := range objects.Nodes().All(in) {
		ref := objects.Resource(v1alpha1.KindNode).Named(node.Name)
		owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: types.UID(node.UID)}}
		wanted := nodeContent{Owner: node.UID, Spec: hash}
		seen, exists := existing[node.Name]
		delete(existing, node.Name)
		if !exists && len(spec.Endpoints()) == 0 {
			// An agent may be serving a layout from its disk, which an empty one would take away.
			continue
		}
		if !exists {
			if created[node.Name] = true; !w.stillThere(ctx, in, ref) {
				object := v1alpha1.RegistryNode{Spec: spec}
				object.TypeMeta, object.ObjectMeta = objects.Meta(ref)
				object.OwnerReferences = owners
				writes = append(writes, kube.Create(ref, object))
			}
			continue
		}
		current, pending := w.written[seen]
		if !pending {
			current = seen.nodeContent
		}
		if current != wanted {
			writes = append(writes, kube.Patch(ref, kube.Set("/spec", encoded), kube.Set("/metadata/ownerReferences", owners)))
		}
		if seen.nodeContent != wanted {
			written[seen] = wanted
		}
	}
	for name := range existing {
		writes = append(writes, kube.Delete(objects.Resource(v1alpha1.KindNode).Named(name)))
	}

	w.written, w.created = nil, nil
	if err := in.Apply(ctx, writes...); err != nil {
		return err
	}
	w.written, w.created = written, created
	return nil
}

// stillThere tells a RegistryNode that the snapshot does not show yet from one that was deleted before it could.
func (w *nodeWriter) stillThere(ctx context.Context, in *hook.Input, ref kube.Ref) bool {
	if !w.created[ref.Name] {
		return false
	}
	object, _ := in.API.Get(ctx, ref) // in doubt it is created again, which does no harm
	return object != nil
}

// anyLayout returns what some node was last told, which stands in for a record that was lost.
func (w *nodeWriter) anyLayout(ctx context.Context, in *hook.Input) (spec v1alpha1.RegistryNodeSpec, err error) {
	layout, found := w.One(in)
	if !found {
		return spec, nil
	}
	object, err := in.API.Get(ctx, objects.Resource(v1alpha1.KindNode).Named(layout.Name))
	if object != nil {
		spec = hook.Typed[v1alpha1.RegistryNode](object).Spec
	}
	return spec, err
}
