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
	"os"
	"reflect"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const requestTimeout = 30 * time.Second

// API is a connection to an API server. It is safe for concurrent use.
type API struct {
	load func() (*rest.Config, error)

	mu sync.Mutex
	// server is nil until the configuration has been loaded, and after a failure.
	server *url.URL
	client *http.Client
	// madeFrom is what client depends on.
	madeFrom identity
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
	if method == http.MethodPatch {
		// The reply is not read, and the whole object would be a third of what a change costs the server.
		req.Header.Set("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
	}
	resp, err := client.Do(req)
	if err != nil {
		a.disconnect()
		// The query changes from try to try, and would make one outage look like many.
		return fmt.Errorf("reach the API server: %w", withoutURL(err))
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests {
		defer a.disconnect()
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusOK {
		return read(resp.Body)
	}
	status := metav1.Status{Code: int32(resp.StatusCode), Message: "the API server answered " + resp.Status}
	// A body that is no Status leaves the message above.
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&status)
	// Priority and fairness says how long to wait in the header alone.
	if seconds, err := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32); err == nil {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(seconds)}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// identity is a configuration without what its client does not depend on, and with its functions made comparable.
type identity struct {
	config rest.Config
	proxy  *url.URL
	// ca is what the CA file holds, which a client reads only once.
	ca []byte
}

func identityOf(config *rest.Config, server *url.URL) (id identity, err error) {
	id.config = *config
	id.config.Host, id.config.Proxy, id.config.WrapTransport, id.config.Dial = "", nil, nil, nil
	if config.CAFile != "" && len(config.CAData) == 0 {
		if id.ca, err = os.ReadFile(config.CAFile); err != nil {
			return id, err
		}
	}
	if config.Proxy != nil {
		id.proxy, err = config.Proxy(&http.Request{URL: server})
	}
	return id, err
}

// connect keeps the client while the configuration stays the same: for each one that reads its
// certificate from a file, client-go starts goroutines that never end. It follows those files by itself.
func (a *API) connect() (*http.Client, *url.URL, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.server != nil {
		return a.client, a.server, nil
	}
	config, err := a.load()
	if err != nil {
		return nil, nil, err
	}
	config = rest.CopyConfig(config)
	// A watch outlasts any timeout meant for single requests.
	config.Timeout = 0
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, nil, err
	}
	id, err := identityOf(config, server)
	if err != nil {
		return nil, nil, err
	}
	if a.client == nil || !reflect.DeepEqual(id, a.madeFrom) {
		client, err := rest.HTTPClientFor(config)
		if err != nil {
			return nil, nil, err
		}
		a.client, a.madeFrom = client, id
	}
	a.server = server
	return a.client, a.server, nil
}

// disconnect also drops idle connections, since a client certificate is only presented on a new one.
func (a *API) disconnect() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.server = nil
	utilnet.CloseIdleConnectionsFor(a.client.Transport)
}
