package cache

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// ReachHeader is the request header by which one replica limits where another may look.
const ReachHeader = "Registry-Reach"

// Reach says how far a request may go for what the store lacks.
type Reach string

// The values of ReachHeader.
const (
	// Anywhere is for ordinary clients.
	Anywhere Reach = ""
	// Forwarded marks a follower's miss, which is not forwarded again.
	Forwarded Reach = "forwarded"
	// Confirming is Forwarded for a tag that the follower will stamp as new. Other replicas may have a
	// later value than the leader, so a tag which the leader cannot confirm is not found.
	Confirming Reach = "confirming"
	// Held asks for what is on the disk, and never causes a fetch.
	Held Reach = "held"
	// Pullable is Held, except that a tag has the last value whose image is on the disk, or is not found.
	Pullable Reach = "pullable"
)

// Header returns the header that asks another replica for this reach: see upstream.Options.Header.
func (r Reach) Header() http.Header { return http.Header{ReachHeader: {string(r)}} }

const (
	moduleSources = "module-sources"
	// leaderRest is how long a leader that gave no answer is asked last instead of first.
	leaderRest = 15 * time.Second
	// rememberedTags bounds the memory of when tags were last confirmed. Forgetting one costs a request.
	rememberedTags = 8192
)

// Sources are where misses are fetched from. Any may be nil. Pass *upstream.Group values, even of
// one client, for transfers to resume. The cache sets ReachHeader itself.
type Sources struct {
	// Upstream is the primary upstream with its mirrors; its path stands for system/deckhouse.
	Upstream upstream.Source
	// ModuleSources are by name; the path of each stands for system/deckhouse/module-sources/<name>.
	ModuleSources map[string]upstream.Source
	// Leader is asked before the upstream. It is nil on the leader itself. Its path is system/deckhouse.
	Leader upstream.Source
	// Peers are the other replicas, the leader included, with the same path. They are asked last,
	// and only for what they hold.
	Peers upstream.Source
}

// routes is a set of sources with what has been learnt about them.
type routes struct {
	Sources
	// leaderSilentAt is when the leader last gave no answer, in Unix nanoseconds.
	leaderSilentAt atomic.Int64
	// checkFailures has when the last check of a tag got no verdict, or nil if it got one. Its keys are
	// the names of the module sources, and an empty one for the primary upstream.
	checkFailures map[string]*atomic.Pointer[time.Time]
	checks        *lru.Cache[tagKey, tagCheck]
}

// SetSources takes effect for new requests; transfers in progress keep their source. Call it when
// the sources change, not on a timer: every cached tag is confirmed anew afterwards.
func (c *Cache) SetSources(sources Sources) {
	// The only error is for a size that is not positive.
	checks, _ := lru.New[tagKey, tagCheck](rememberedTags)
	failures := map[string]*atomic.Pointer[time.Time]{"": {}}
	for name := range sources.ModuleSources {
		failures[name] = &atomic.Pointer[time.Time]{}
	}
	c.routes.Store(&routes{Sources: sources, checkFailures: failures, checks: checks})
}

// origin returns the upstream of a repository, if it has one, the repository's name there, and the
// name of the module source, if that is what the upstream is.
func (r *routes) origin(relative string) (source upstream.Source, repository, moduleSource string) {
	if rest, ok := oci.CutPath(relative, moduleSources); ok {
		name, rest, _ := strings.Cut(rest, "/")
		return r.ModuleSources[name], rest, name
	}
	return r.Upstream, relative, ""
}

// hop is one source to ask.
type hop struct {
	source     upstream.Source
	repository string
	// reach is what a replica is asked for; it is Anywhere for an upstream.
	reach Reach
}

// route is the sources for one request, in order.
type route struct {
	*routes
	now  func() time.Time
	hops []hop
	// peers is the last resort, if this request may use it.
	peers *hop
	// checkFailedAt is the entry of checkFailures for the repository's upstream.
	checkFailedAt *atomic.Pointer[time.Time]
}

func (c *Cache) route(reach Reach, repository string) route {
	r := route{routes: c.routes.Load(), now: c.now}
	relative, ours := oci.CutPath(repository, platform.InClusterPath)
	if !ours || reach == Held || reach == Pullable {
		return r
	}
	source, name, moduleSource := r.origin(relative)
	r.checkFailedAt = cmp.Or(r.checkFailures[moduleSource], r.checkFailures[""])
	if source != nil {
		r.hops = append(r.hops, hop{source, name, Anywhere})
	}
	if r.Leader != nil && reach == Anywhere {
		position := 0
		if c.now().Sub(time.Unix(0, r.leaderSilentAt.Load())) < leaderRest {
			position = len(r.hops)
		}
		r.hops = slices.Insert(r.hops, position, hop{r.Leader, relative, Forwarded})
	}
	if r.Peers != nil {
		r.peers = &hop{r.Peers, relative, Held}
	}
	return r
}

func (r route) hasUpstream() bool {
	return slices.ContainsFunc(r.hops, func(h hop) bool { return h.reach == Anywhere })
}

func (r route) confirming() route {
	for i, h := range r.hops {
		if h.reach == Forwarded {
			r.hops[i].reach = Confirming
		}
	}
	return r
}

func (r route) withPeers() route {
	if r.peers != nil {
		r.hops = append(slices.Clip(r.hops), *r.peers)
	}
	return r
}

// ask returns the first answer. Without one it returns the upstream's failure if there is an
// upstream, since that has the last word on what exists, and otherwise the first that is not a miss.
func ask[T any](ctx context.Context, r route, call func(context.Context, hop) (T, error)) (T, error) {
	var none T
	failure, final := store.ErrNotFound, false
	for _, h := range r.hops {
		hopCtx := ctx
		if h.reach != Anywhere {
			hopCtx = upstream.WithHeader(ctx, h.reach.Header())
		}
		value, err := call(hopCtx, h)
		switch {
		case err == nil:
			return value, nil
		case ctx.Err() != nil:
			return none, err
		case h.reach == Anywhere:
			failure, final = err, true
		case !final && notFound(failure):
			failure = err
		}
		if h.reach != Anywhere && h.reach != Held && silent(err) {
			r.leaderSilentAt.Store(r.now().UnixNano())
		}
	}
	return none, failure
}

func silent(err error) bool {
	return errors.Is(err, upstream.ErrUnreachable) &&
		!slices.ContainsFunc(upstream.Failures(err), func(failure *upstream.Error) bool { return failure.Status != 0 })
}
