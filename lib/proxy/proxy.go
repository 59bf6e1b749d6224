// Package proxy answers containerd's pulls from the sources that a routing table names. It serves
// reads only, and only for the table's hosts, and stores nothing.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// CauseHeader repeats the message of an error, because the answer to a HEAD has no body.
const CauseHeader = "Registry-Error"

// copyBufferSize holds the most that one read of a TLS connection returns.
const copyBufferSize = 16 << 10

// Options tune a Proxy. The zero value works.
type Options struct {
	Logger *slog.Logger
	// Hold and Patience are those of upstream.GroupOptions.
	Hold, Patience time.Duration
	Client         upstream.Options
}

// Proxy is an http.Handler.
type Proxy struct {
	*metrics
	options Options
	buffers oci.Buffers
	// loggers are shared by all groups of a way.
	loggers map[route.Way]*slog.Logger

	applying sync.Mutex
	sources  atomic.Pointer[sources]
}

// New returns a proxy that has no table yet.
func New(options Options) *Proxy {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	loggers := map[route.Way]*slog.Logger{}
	for _, way := range []route.Way{route.ToPrimary, route.ToRoute, route.ToOrigin} {
		loggers[way] = options.Logger.With(slog.String("way", string(way)))
	}
	return &Proxy{metrics: newMetrics(), options: options, loggers: loggers, buffers: oci.Buffers{Size: copyBufferSize}}
}

// Apply switches to a table, or on an error changes nothing. Requests in progress finish as they began.
func (p *Proxy) Apply(table *route.Table) error {
	p.applying.Lock()
	defer p.applying.Unlock()
	previous := cmp.Or(p.sources.Load(), &sources{})
	next, err := p.build(table, previous)
	if err != nil {
		return err
	}
	p.sources.Store(next)
	for endpoint, client := range previous.clients {
		if next.clients[endpoint] == nil {
			client.Close()
		}
	}
	return nil
}

// Primary reports on the sources of the primary set.
func (p *Proxy) Primary() []upstream.SourceState {
	if current := p.sources.Load(); current != nil {
		return current.primary.States()
	}
	return nil
}

// Recheck finds out whether failed sources have recovered, for when there are no pulls to show it.
func (p *Proxy) Recheck(ctx context.Context) {
	current := p.sources.Load()
	if current == nil {
		return
	}
	var checks sync.WaitGroup
	for _, group := range current.groups {
		// An origin may lie beyond an air gap, and is only ever dialled for a client.
		if group.way != route.ToOrigin && group.Avoids() {
			checks.Go(func() { group.Recheck(ctx) })
		}
	}
	checks.Wait()
}

// exchange is one request and its answer.
type exchange struct {
	w   http.ResponseWriter
	r   *http.Request
	req oci.Request
	route.Decision
	// status is that of the answer, once it has begun.
	status int
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(oci.APIVersionHeader, oci.APIVersion)
	if r.URL.Path == "/healthz" {
		return
	}
	x := &exchange{w: w, r: r, Decision: route.Decision{Way: route.Nowhere}}
	p.inFlight.Add(1)
	defer p.inFlight.Add(-1)
	err := p.serve(x)
	switch {
	case err == nil:
		p.answered(x, resultOf(x.status))
	case r.Context().Err() != nil:
		p.answered(x, resultCanceled)
	case x.status != 0:
		p.answered(x, resultAborted)
		p.log(x, slog.LevelWarn, "transfer broke and no source could carry on", err)
		// Only a broken connection tells the client that the body is not whole.
		panic(http.ErrAbortHandler)
	default:
		p.fail(x, err)
	}
}

func (p *Proxy) serve(x *exchange) (err error) {
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		x.w.Header().Set("Allow", "GET, HEAD")
		return oci.Errorf(oci.Unsupported, "the agent serves pulls only")
	}
	if x.req, err = oci.ParsePath(x.r.URL.Path); err != nil {
		return err
	}
	switch x.req.Kind {
	case oci.Base:
		return x.send("application/json", []byte("{}"))
	case oci.Catalog, oci.UploadStart, oci.Upload:
		return oci.Errorf(oci.Unsupported, "the agent serves pulls only")
	}
	return p.dispatch(x)
}

func (p *Proxy) fail(x *exchange, err error) {
	reply, ours := errors.AsType[*oci.Error](err)
	if !ours {
		reply = upstream.Reply(x.req, err)
	}
	// Counted and logged first, so that whoever has the answer can find both.
	p.answered(x, resultOf(reply.Status))
	switch {
	case reply.Status >= http.StatusTooManyRequests:
		p.log(x, slog.LevelWarn, "pull failed", err)
	case !ours:
		p.log(x, slog.LevelInfo, "no source has the object", err)
	}
	cause := strings.Trim(strconv.QuoteToASCII(reply.Message), `"`)
	x.w.Header().Set(CauseHeader, cause[:min(len(cause), 4<<10)])
	oci.WriteError(x.w, reply)
}

func (p *Proxy) log(x *exchange, level slog.Level, message string, err error) {
	p.options.Logger.Log(x.r.Context(), level, message,
		"registry", x.r.URL.Query().Get(oci.NamespaceParam), "repository", x.req.Repository, "reference", x.req.Reference(), "error", err)
}
