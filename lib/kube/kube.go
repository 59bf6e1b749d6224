// Package kube is the hooks' way to the API server: writes are plain values, and a batch runs in parallel.
// addon-operator's own patcher makes one request at a time, which is too slow for a thousand nodes.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const parallelWrites = 32

// Ref names an object. Without a name it stands for all objects of the kind.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// Named returns the object of r's kind and namespace that has the name.
func (r Ref) Named(name string) Ref {
	r.Name = name
	return r
}

func (r Ref) String() string { return strings.TrimSuffix(r.Kind+"/"+r.Name, "/") }

// Verb is a kind of write.
type Verb string

// Verbs.
const (
	VerbCreate Verb = "create"
	VerbPatch  Verb = "patch"
	VerbMerge  Verb = "merge"
	VerbDelete Verb = "delete"
)

// Write is one request. Body is encoded as JSON.
type Write struct {
	Verb Verb
	Ref  Ref
	// Status addresses the status subresource.
	Status bool
	// ByName sends a create as a server-side apply, which RBAC can limit to a name and a plain one it cannot.
	ByName bool
	Body   any
}

func (w Write) String() string {
	if w.Status {
		return fmt.Sprintf("%s %s/status", w.Verb, w.Ref)
	}
	return fmt.Sprintf("%s %s", w.Verb, w.Ref)
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Set is the operation that gives a field a value, whatever it had.
func Set(path string, value any) Operation { return Operation{Op: "add", Path: path, Value: value} }

// Create makes an object.
func Create(ref Ref, object any) Write { return Write{Verb: VerbCreate, Ref: ref, Body: object} }

// Patch applies a JSON patch.
func Patch(ref Ref, operations ...Operation) Write {
	return Write{Verb: VerbPatch, Ref: ref, Body: operations}
}

// Delete removes an object, or all of a kind, in the background.
func Delete(ref Ref) Write { return Write{Verb: VerbDelete, Ref: ref} }

// UpdateStatus turns the status old into next, and leaves alone the fields that neither has.
func UpdateStatus[T any](ref Ref, old, next T) Write {
	return Write{Verb: VerbMerge, Ref: ref, Status: true, Body: statusChange[T]{old, next}}
}

// ReplaceStatus sets the whole status, and fails with a conflict unless the object is still at the version.
func ReplaceStatus[T any](ref Ref, resourceVersion string, status T) Write {
	write := Patch(ref, Set("/metadata/resourceVersion", resourceVersion), Set("/status", status))
	write.Status = true
	return write
}

type statusChange[T any] struct{ old, next T }

// MarshalJSON returns all of next, not just the difference, since old may lag or hide an absent false.
func (c statusChange[T]) MarshalJSON() ([]byte, error) {
	old, oldErr := json.Marshal(map[string]T{"status": c.old})
	next, nextErr := json.Marshal(map[string]T{"status": c.next})
	if err := errors.Join(oldErr, nextErr); err != nil {
		return nil, err
	}
	difference, err := jsonpatch.CreateMergePatch(old, next)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(difference, next)
}

// API is the API server, or the hook tests' stand-in. Errors are those of k8s.io/apimachinery/pkg/api/errors.
type API interface {
	// Get returns the object, or nil if there is none.
	Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error)
	// List visits every object of a kind.
	List(ctx context.Context, kind Ref, visit func(*unstructured.Unstructured)) error
	Write(ctx context.Context, write Write) error
}

// Apply makes all writes, in no particular order. An object that has meanwhile been made or removed is no
// error, since that event runs the hook again.
func Apply(ctx context.Context, api API, writes ...Write) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, write := range writes {
		group.Go(func() error {
			err := api.Write(ctx, write)
			if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && write.Verb != VerbCreate {
				return nil
			}
			return fmt.Errorf("%s: %w", write, err)
		})
	}
	return group.Wait()
}
