package hooktest

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/hooks/hook"
	"example.com/registry/lib/kube"
)

// cluster is a kube.API in memory. It has no schemas, so it neither defaults nor validates.
type cluster struct {
	mu      sync.Mutex
	now     time.Time
	objects []*unstructured.Unstructured
	created int
	writes  []string
	events  []string
}

func matches(ref kube.Ref, object *unstructured.Unstructured) bool {
	return ref.APIVersion == object.GetAPIVersion() && ref.Kind == object.GetKind() &&
		(ref.Namespace == "" || ref.Namespace == object.GetNamespace()) && (ref.Name == "" || ref.Name == object.GetName())
}

func (c *cluster) list(ref kube.Ref) (found []*unstructured.Unstructured) {
	for _, object := range c.objects {
		if matches(ref, object) {
			found = append(found, object)
		}
	}
	return found
}

func (c *cluster) find(kindAndName string) *unstructured.Unstructured {
	for _, object := range c.objects {
		if object.GetKind()+"/"+object.GetName() == kindAndName {
			return object
		}
	}
	return nil
}

func (c *cluster) remove(kindAndName string) bool {
	gone := c.find(kindAndName)
	c.objects = slices.DeleteFunc(c.objects, func(object *unstructured.Unstructured) bool { return object == gone })
	return gone != nil
}

func (c *cluster) watchedBy(source hook.Source) []*unstructured.Unstructured {
	ref := source.Kind()
	if source.NameSelector != nil {
		ref.Name = source.NameSelector.MatchNames[0]
	}
	if source.NamespaceSelector != nil {
		ref.Namespace = source.NamespaceSelector.NameSelector.MatchNames[0]
	}
	return slices.DeleteFunc(c.list(ref), func(object *unstructured.Unstructured) bool {
		return source.LabelSelector != nil && !labels.SelectorFromSet(source.LabelSelector.MatchLabels).Matches(labels.Set(object.GetLabels()))
	})
}

// put creates a fixture's object, or merges it into the one that exists.
func (c *cluster) put(object *unstructured.Unstructured) error {
	ref := kube.Ref{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	if len(c.list(ref)) == 0 {
		return c.write(kube.Create(ref, object))
	}
	return c.write(kube.Write{Verb: kube.VerbMerge, Ref: ref, Body: object})
}

func (c *cluster) Get(_ context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.list(ref); len(found) > 0 {
		return found[0].DeepCopy(), nil
	}
	return nil, nil
}

func (c *cluster) List(_ context.Context, kind kube.Ref, visit func(*unstructured.Unstructured)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range c.list(kind) {
		visit(object.DeepCopy())
	}
	return nil
}

// Write records Events and other writes apart. Deleting what does not exist is not recorded.
func (c *cluster) Write(_ context.Context, write kube.Write) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.write(write)
	if event, isEvent := write.Body.(corev1.Event); isEvent {
		c.events = append(c.events, event.Type+" "+event.InvolvedObject.Kind+" "+event.Reason)
	} else if write.Verb != kube.VerbDelete || err == nil {
		c.writes = append(c.writes, write.String())
	}
	return err
}

func (c *cluster) write(write kube.Write) error {
	body, err := json.Marshal(write.Body)
	if err != nil {
		return err
	}
	found, resource := c.list(write.Ref), schema.GroupResource{Resource: write.Ref.Kind}
	switch {
	case write.Verb == kube.VerbCreate && len(found) > 0 && write.Ref.Name != "":
		return apierrors.NewAlreadyExists(resource, write.Ref.Name)
	case write.Verb == kube.VerbCreate:
		return c.create(body)
	case len(found) == 0:
		return apierrors.NewNotFound(resource, write.Ref.Name)
	case write.Verb == kube.VerbDelete:
		c.objects = slices.DeleteFunc(c.objects, func(object *unstructured.Unstructured) bool { return matches(write.Ref, object) })
		return nil
	}
	return patch(found[0], write.Verb, body)
}

func (c *cluster) create(body []byte) error {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return err
	}
	c.created++
	if object.GetName() == "" {
		object.SetName(fmt.Sprint(object.GetGenerateName(), c.created))
	}
	object.SetUID(types.UID(fmt.Sprintf("%s-uid-%d", object.GetName(), c.created)))
	object.SetGeneration(1)
	object.SetCreationTimestamp(metav1.NewTime(c.now))
	c.objects = append(c.objects, object)
	return nil
}

func patch(object *unstructured.Unstructured, verb kube.Verb, body []byte) error {
	document, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	if verb == kube.VerbMerge {
		document, err = jsonpatch.MergePatch(document, body)
	} else {
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(body); err == nil {
			document, err = operations.Apply(document)
		}
	}
	if err != nil {
		return err
	}
	spec := object.Object["spec"]
	object.Object = nil
	if err := object.UnmarshalJSON(document); err != nil {
		return err
	}
	if !reflect.DeepEqual(spec, object.Object["spec"]) {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	return nil
}
