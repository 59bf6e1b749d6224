package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"example.com/registry/tests/process"
)

// Apply applies YAML documents in order, as the administrator, by server-side apply.
// It also writes an object's status if it has one, and waits until each CRD is served.
func (c *ControlPlane) Apply(ctx context.Context, manifests string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a manifest: %w", err)
		}
		if object.Object == nil {
			continue
		}
		if err := c.applyObject(ctx, &object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// ApplyFiles applies the files that a pattern such as "../../crds/*.yaml" matches.
func (c *ControlPlane) ApplyFiles(ctx context.Context, pattern string) error {
	files, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("no file matches %s", pattern)
	}
	for _, file := range files {
		manifests, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := c.Apply(ctx, string(manifests)); err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) applyObject(ctx context.Context, object *unstructured.Unstructured) error {
	resource, err := c.resourceOf(object.GroupVersionKind())
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(c.Admin)
	if err != nil {
		return err
	}
	objects := client.Resource(resource).Namespace(object.GetNamespace())
	options := metav1.ApplyOptions{FieldManager: "administrator", Force: true}
	if _, err := objects.Apply(ctx, object.GetName(), object, options); err != nil {
		return err
	}
	if object.GetKind() == "CustomResourceDefinition" {
		return c.awaitServed(ctx, object)
	}
	if _, ok := object.Object["status"]; ok {
		_, err = objects.ApplyStatus(ctx, object.GetName(), object, options)
	}
	return err
}

func (c *ControlPlane) resourceOf(kind schema.GroupVersionKind) (schema.GroupVersionResource, error) {
	served, err := c.Clientset.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return schema.GroupVersionResource{}, err
	}
	for _, resource := range served.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return kind.GroupVersion().WithResource(resource.Name), nil
		}
	}
	return schema.GroupVersionResource{}, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}

func (c *ControlPlane) awaitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	// The API server has accepted the CRD, so these fields are there.
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	version, _, _ := unstructured.NestedString(versions[0].(map[string]any), "name")
	return process.Poll(ctx, func(context.Context) error {
		_, err := c.resourceOf(schema.GroupVersionKind{Group: group, Version: version, Kind: kind})
		return err
	})
}
