// Package trace asks every source on an image's route for that image, and says what each answers. The agent runs
// it with its own clients, so the answers are those that a pull on its node gets.
package trace

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// Path is where the agent's monitoring listener answers a Question with a Trace.
const Path = "/explain"

// Timeout bounds a whole trace.
const Timeout = 15 * time.Second

// Question is an image as containerd asks for it.
type Question struct {
	Host, Repository string
	// Reference is a tag or a digest.
	Reference string
}

// Query is the inverse of ParseQuery.
func (q Question) Query() string {
	return url.Values{oci.NamespaceParam: {q.Host}, "repository": {q.Repository}, "reference": {q.Reference}}.Encode()
}

// ParseQuery reads a question and checks its names.
func ParseQuery(query url.Values) (Question, error) {
	q := Question{Host: query.Get(oci.NamespaceParam), Repository: query.Get("repository"), Reference: query.Get("reference")}
	if !oci.ValidRepository(q.Repository) {
		return q, oci.Errorf(oci.NameInvalid, "invalid repository %.300q", q.Repository)
	}
	_, _, err := oci.ParseReference(q.Reference)
	return q, err
}

// Outcome sums up an answer.
type Outcome string

// Outcomes.
const (
	// Held is for a replica that has the image on its disk.
	Held Outcome = "Held"
	// Available is for a registry that has the image, or a replica that can fetch it.
	Available   Outcome = "Available"
	NotFound    Outcome = "NotFound"
	Denied      Outcome = "Denied"
	Untrusted   Outcome = "Untrusted"
	RateLimited Outcome = "RateLimited"
	// Failed is for a server error, such as that of a replica whose own sources fail.
	Failed      Outcome = "Failed"
	Unreachable Outcome = "Unreachable"
	NotAsked    Outcome = "NotAsked"
)

// Serves reports whether a pull from the source would work.
func (o Outcome) Serves() bool { return o == Held || o == Available }

// Answer is what one source says. It holds no credential.
type Answer struct {
	Host string `json:"host"`
	// Repository is the image's name at this source.
	Repository string        `json:"repository"`
	Replica    bool          `json:"replica,omitempty"`
	Outcome    Outcome       `json:"outcome"`
	Digest     digest.Digest `json:"digest,omitempty"`
	Detail     string        `json:"detail,omitempty"`
}

// Trace is an image's route.
type Trace struct {
	Way route.Way `json:"way"`
	// Intercepted says that the layout names the image's host.
	Intercepted bool `json:"intercepted"`
	// Sources are in the order in which a pull tries them.
	Sources []Answer `json:"sources,omitempty"`
}

// Run routes the question and asks all its sources at once. A source for which clientOf returns nil is not asked.
func Run(ctx context.Context, table *route.Table, q Question, clientOf func(upstream.Endpoint) *upstream.Client) Trace {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	decision := table.Decide(q.Host, q.Repository)
	var endpoints []upstream.Endpoint
	switch decision.Way {
	case route.ToPrimary:
		endpoints = slices.Concat(table.Primary...)
	case route.ToRoute:
		endpoints = slices.Concat(decision.Host.Sources...)
	case route.ToOrigin:
		endpoints = append(endpoints, decision.Host.Origin)
	}
	trace := Trace{Way: decision.Way, Intercepted: decision.Host != nil, Sources: make([]Answer, len(endpoints))}
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		answer := &trace.Sources[i]
		*answer = Answer{Host: endpoint.Host, Repository: oci.JoinPath(endpoint.Path, decision.Repository), Replica: endpoint.Direct, Outcome: NotAsked}
		if client := clientOf(endpoint); client != nil {
			asking.Go(func() { answer.ask(ctx, client, decision.Repository, q.Reference) })
		}
	}
	asking.Wait()
	return trace
}

func (a *Answer) ask(ctx context.Context, client *upstream.Client, repository, reference string) {
	var err error
	if a.Replica {
		a.Outcome, a.Digest, err = askReplica(ctx, client, repository, reference)
	} else {
		// A HEAD, which registries do not count against a quota of pulls.
		found, failure := client.Resolve(ctx, repository, reference)
		a.Outcome, a.Digest, err = Available, found.Digest, failure
	}
	if err != nil {
		a.Outcome, a.Detail = classify(err)
	}
	// A replica would repeat what each of its peers said.
	if _, partly := errors.AsType[*partError](err); a.Replica && a.Outcome == NotFound && !partly {
		a.Detail = "neither on its disk nor at its sources"
	}
}

func classify(err error) (Outcome, string) {
	detail, answered := err.Error(), false
	if failure, ok := errors.AsType[*upstream.Error](err); ok && failure.Cause != nil {
		detail, answered = failure.Cause.Error(), failure.Status != 0
	}
	if part, ok := errors.AsType[*partError](err); ok {
		detail = fmt.Sprintf("its part %s: %s", part.digest, detail)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return Untrusted, detail
	case errors.Is(err, upstream.ErrNotFound):
		return NotFound, detail
	case errors.Is(err, upstream.ErrDenied):
		return Denied, detail
	case errors.Is(err, upstream.ErrRateLimited):
		return RateLimited, detail
	case answered:
		return Failed, detail
	case errors.Is(err, context.DeadlineExceeded):
		return Unreachable, "no answer in time"
	}
	return Unreachable, detail
}
