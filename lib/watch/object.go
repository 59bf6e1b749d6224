package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// A watch is renewed after between one and two of these, so that nodes do not renew together.
	watchPeriod = 15 * time.Minute
	// The pause before a new try grows to about maxPause, and is spread by half of it either way.
	maxPause = 8 * time.Second
	// maxAskedPause caps what a Retry-After adds to that.
	maxAskedPause = time.Minute
	// A watch that lasted steadyAfter counts as having worked.
	steadyAfter = 10 * time.Second
)

// Secret is the part of a Secret that its readers need.
type Secret struct {
	Data map[string][]byte `json:"data"`
}

// SecretsPath is the Path of the Secrets in a namespace.
func SecretsPath(namespace string) string { return "/api/v1/namespaces/" + namespace + "/secrets" }

// Object names one object, which is decoded from JSON into T. Following it takes the rights to
// list and watch that name.
type Object[T any] struct {
	API *API
	// Path is that of the collection, such as /apis/deckhouse.io/v1alpha1/registrynodes.
	Path string
	// Without a Name the whole collection is followed, and an Event says only that it may have changed.
	Name string
}

// Event is the state of an object, or the reason why that is not known.
type Event[T any] struct {
	// Object is nil if there is none, and if Err is set.
	Object *T
	Err    error
}

// Run calls handle with the present state, with each change and with each failure, until ctx
// ends. After a failure it keeps trying, and reports the state anew when it succeeds.
func (o Object[T]) Run(ctx context.Context, handle func(Event[T])) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 250*time.Millisecond, maxPause
	version := ""
	for {
		started := time.Now()
		var err error
		if version == "" {
			version, err = o.list(ctx, handle)
		}
		if err == nil {
			err = o.watch(ctx, &version, handle)
		}
		if ctx.Err() != nil {
			return
		}
		// A watch that is only throttled goes on from its version: a list would add to the server's load.
		if err != nil && (version == "" || !apierrors.IsTooManyRequests(err)) {
			version = ""
			if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
				handle(Event[T]{Err: fmt.Errorf("watch %s: %w", o.Name, err)})
			}
		}
		if time.Since(started) > steadyAfter {
			pauses.Reset()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(askedPause(err) + pauses.NextBackOff()):
		}
	}
}

func askedPause(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(max(seconds, 0))*time.Second, maxAskedPause)
}

func (o Object[T]) query() url.Values {
	if o.Name == "" {
		return url.Values{}
	}
	return url.Values{"fieldSelector": {"metadata.name=" + o.Name}}
}

// list asks for the latest state: a lagging API server's cache could bring an old layout back.
func (o Object[T]) list(ctx context.Context, handle func(Event[T])) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []*T            `json:"items"`
	}
	if err := o.API.get(ctx, o.Path, o.query(), func(body io.Reader) error { return json.NewDecoder(body).Decode(&list) }); err != nil {
		return "", err
	}
	var event Event[T]
	if len(list.Items) > 0 {
		event.Object = list.Items[0]
	}
	handle(event)
	return list.Metadata.ResourceVersion, nil
}

// watch advances version as it goes, and returns nil when the server ends the stream in good order.
func (o Object[T]) watch(ctx context.Context, version *string, handle func(Event[T])) error {
	period := watchPeriod + rand.N(watchPeriod)
	ctx, cancel := context.WithTimeout(ctx, period+requestTimeout)
	defer cancel()
	query := o.query()
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	query.Set("resourceVersion", *version)
	query.Set("timeoutSeconds", strconv.Itoa(int(period.Seconds())))
	return o.API.get(ctx, o.Path, query, func(body io.Reader) error {
		for stream := json.NewDecoder(body); ; {
			var next change
			if err := stream.Decode(&next); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := deliver(next, version, handle); err != nil {
				return err
			}
		}
	})
}

type change struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

func deliver[T any](next change, version *string, handle func(Event[T])) error {
	if next.Type == "ERROR" {
		var failure apierrors.StatusError
		if err := json.Unmarshal(next.Object, &failure.ErrStatus); err != nil {
			return err
		}
		return &failure
	}
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(next.Object, &head); err != nil {
		return err
	}
	*version = head.ResourceVersion
	switch next.Type {
	case "ADDED", "MODIFIED":
		object := new(T)
		if err := json.Unmarshal(next.Object, object); err != nil {
			return err
		}
		handle(Event[T]{Object: object})
	case "DELETED":
		handle(Event[T]{})
	}
	return nil
}
