package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

const (
	requestTimeout = 30 * time.Second
	fieldManager   = "registry-controller"
)

// Client is the API on a real API server.
type Client struct {
	rest    *rest.RESTClient
	dynamic *dynamic.DynamicClient
}

// NewClient returns a client that leaves rate limiting to the API server's priority and fairness.
func NewClient(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.Timeout = -1, requestTimeout
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("make an API client: %w", err)
	}
	return &Client{rest: client, dynamic: dynamic.New(client)}, nil
}

func (r Ref) resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind))
	return plural
}

func (r Ref) prefix() string {
	if r.resource().Group == "" {
		return "/api/" + r.APIVersion
	}
	return "/apis/" + r.APIVersion
}

// Get implements API.
func (c *Client) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	object, err := c.dynamic.Resource(ref.resource()).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", ref, err)
	}
	return object, nil
}

// List implements API, a page at a time.
func (c *Client) List(ctx context.Context, kind Ref, visit func(*unstructured.Unstructured)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.dynamic.Resource(kind.resource()).Namespace(kind.Namespace).List(ctx, options)
	})
	pages.PageBufferSize = 1
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		visit(item.(*unstructured.Unstructured))
		return nil
	})
	if err != nil {
		return fmt.Errorf("list %s: %w", kind, err)
	}
	return nil
}

// Write implements API. It does not decode the answer.
func (c *Client) Write(ctx context.Context, write Write) error {
	var request *rest.Request
	switch write.Verb {
	case VerbCreate:
		if request = c.rest.Post(); write.ByName {
			request = c.rest.Patch(types.ApplyPatchType).Param("fieldManager", fieldManager).Param("force", "true")
		}
	case VerbPatch:
		request = c.rest.Patch(types.JSONPatchType)
	case VerbMerge:
		request = c.rest.Patch(types.MergePatchType)
	case VerbDelete:
		request = c.rest.Verb(http.MethodDelete)
	}
	ref := write.Ref
	request.AbsPath(ref.prefix()).NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(ref.resource().Resource)
	if (write.Verb != VerbCreate || write.ByName) && ref.Name != "" {
		request.Name(ref.Name)
	}
	if write.Status {
		request.SubResource("status")
	}
	if write.Body != nil {
		body, err := json.Marshal(write.Body)
		if err != nil {
			return fmt.Errorf("encode: %w", err)
		}
		request.Body(body)
	}
	return request.Do(ctx).Error()
}

// Served returns those of the kinds that the API server serves, with one request for each API version.
func (c *Client) Served(ctx context.Context, kinds []Ref) ([]Ref, error) {
	var served []Ref
	versions := map[string]metav1.APIResourceList{}
	for _, kind := range kinds {
		list, known := versions[kind.APIVersion]
		if !known {
			body, err := c.rest.Get().AbsPath(kind.prefix()).DoRaw(ctx)
			if err == nil {
				err = json.Unmarshal(body, &list)
			}
			if err != nil && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("discover %s: %w", kind.APIVersion, err)
			}
			versions[kind.APIVersion] = list
		}
		for _, resource := range list.APIResources {
			if resource.Name == kind.resource().Resource {
				served = append(served, kind)
			}
		}
	}
	return served, nil
}
