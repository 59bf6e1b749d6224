// Package watch follows single Kubernetes objects by name, with no discovery, no generated
// clients and no polling, so that it costs a node next to nothing and the API server one idle watch.
package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const requestTimeout = 30 * time.Second

// API is a connection to an API server. It is safe for concurrent use.
type API struct {
	load func() (*rest.Config, error)

	mu     sync.Mutex
	client *http.Client
	server *url.URL
}

// NewAPI returns a connection that calls load on first use and again after each failure, since a
// node's kubeconfig and certificate may appear or change at any time.
func NewAPI(load func() (*rest.Config, error)) *API { return &API{load: load} }

// Patch sends a patch to the object or subresource at path.
func (a *API) Patch(ctx context.Context, path string, patchType types.PatchType, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return a.call(ctx, http.MethodPatch, path, nil, string(patchType), patch, func(body io.Reader) error {
		_, err := io.Copy(io.Discard, body)
		return err
	})
}

func (a *API) get(ctx context.Context, path string, query url.Values, read func(io.Reader) error) error {
	return a.call(ctx, http.MethodGet, path, query, "application/json", nil, read)
}

func (a *API) call(ctx context.Context, method, path string, query url.Values, contentType string, body []byte, read func(io.Reader) error) error {
	client, server, err := a.connect()
	if err != nil {
		return err
	}
	target := server.JoinPath(path)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		a.disconnect()
		// The query changes from try to try, and would make one outage look like many.
		return fmt.Errorf("reach the API server: %w", withoutURL(err))
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusOK {
		return read(resp.Body)
	}
	a.disconnect()
	status := metav1.Status{Code: int32(resp.StatusCode), Message: "the API server answered " + resp.Status}
	// A body that is no Status leaves the message above.
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&status)
	return &apierrors.StatusError{ErrStatus: status}
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

func (a *API) connect() (*http.Client, *url.URL, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.client != nil {
		return a.client, a.server, nil
	}
	config, err := a.load()
	if err != nil {
		return nil, nil, err
	}
	config = rest.CopyConfig(config)
	// A watch outlasts any timeout meant for single requests.
	config.Timeout = 0
	if a.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, nil, err
	}
	a.client, err = rest.HTTPClientFor(config)
	return a.client, a.server, err
}

func (a *API) disconnect() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.client = nil
}
