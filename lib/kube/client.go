package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = 30 * time.Second
	fieldManager   = "registry-controller"
	// pageSize is small since a RegistryNode may have 256 KiB, and takes several times that once decoded.
	pageSize = 50
	// metadataOnly spares the API server from encoding, and us from reading, the whole object that was written.
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// Client is the API on a real API server.
type Client struct {
	rest    *rest.RESTClient
	dynamic *dynamic.DynamicClient
	// Watches has no timeout, which would cut a watch short.
	Watches dynamic.Interface
}

// NewClient returns a client that leaves rate limiting to the API server's priority and fairness.
func NewClient(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.Timeout = -1, 0
	watches, watchesErr := dynamic.NewForConfig(config)
	config.Timeout = requestTimeout
	client, err := rest.UnversionedRESTClientFor(config)
	if err := cmp.Or(watchesErr, err); err != nil {
		return nil, fmt.Errorf("make an API client: %w", err)
	}
	return &Client{rest: client, dynamic: dynamic.New(client), Watches: watches}, nil
}

// Resource returns the name that the API server has for the kind.
func (r Ref) Resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind))
	return plural
}

func (r Ref) prefix() string {
	if r.Resource().Group == "" {
		return "/api/" + r.APIVersion
	}
	return "/apis/" + r.APIVersion
}

// Get implements API.
func (c *Client) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	object, err := c.dynamic.Resource(ref.Resource()).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", ref, err)
	}
	return object, nil
}

// List implements API.
func (c *Client) List(ctx context.Context, kind Ref, visit func(*unstructured.Unstructured)) error {
	if _, err := Each(ctx, c.dynamic.Resource(kind.Resource()).Namespace(kind.Namespace), metav1.ListOptions{}, visit); err != nil {
		return fmt.Errorf("list %s: %w", kind, err)
	}
	return nil
}

// Each visits the latest state of the selected objects, a page at a time, and returns the version to watch from.
func Each(ctx context.Context, objects dynamic.ResourceInterface, options metav1.ListOptions, visit func(*unstructured.Unstructured)) (version string, err error) {
	// Not client-go's pager, which holds three pages at once and does not tell the version.
	for options.Limit = pageSize; ; {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := objects.List(request, options)
		cancel()
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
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
	request.AbsPath(ref.prefix()).NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(ref.Resource().Resource)
	if (write.Verb != VerbCreate || write.ByName) && ref.Name != "" {
		request.Name(ref.Name)
	}
	if write.Status {
		request.SubResource("status")
	}
	if write.Verb != VerbDelete {
		request.SetHeader("Accept", metadataOnly)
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
			if resource.Name == kind.Resource().Resource {
				served = append(served, kind)
			}
		}
	}
	return served, nil
}
