package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/opencontainers/go-digest"
)

// A source that failed is left alone for a multiple of the time that it wasted, or for that
// fraction of its outage so far, within these bounds.
const (
	restFactor = 4
	minRest    = time.Second
	maxRest    = time.Minute
)

// member is a source and what its Group knows of it.
type member struct {
	client *Client
	tier   int

	inFlight int
	// failure is set while the source is avoided.
	failure      *Error
	failingSince time.Time
	// restUntil is when it may be checked again.
	restUntil time.Time
	checking  bool
	// recheck is the check to use when there is no request to copy.
	recheck check
	// refusingSince is when its present run of refused connections began.
	refusingSince time.Time
	// lies counts the times that it sent a blob wrong. It is nil until the first.
	lies *simplelru.LRU[digest.Digest, int]
}

// SourceState is a Group's view of one source.
type SourceState struct {
	Endpoint Endpoint
	Tier     int
	// Failure is why the source is avoided, or nil.
	Failure *Error
}

// States reports on every source, in the order given to NewGroup.
func (g *Group) States() []SourceState {
	g.mu.Lock()
	defer g.mu.Unlock()
	states := make([]SourceState, len(g.members))
	for i, m := range g.members {
		states[i] = SourceState{Endpoint: m.client.endpoint, Tier: m.tier, Failure: m.failure}
	}
	return states
}

// Avoids reports whether any source has failed and not recovered.
func (g *Group) Avoids() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.members, func(m *member) bool { return m.failure != nil })
}

// Recheck tries the avoided sources that have rested, and returns when they have answered.
// Requests do this as a side effect; it is for keeping States true while there are none.
func (g *Group) Recheck(ctx context.Context) {
	var checks sync.WaitGroup
	g.mu.Lock()
	for _, m := range g.members {
		if probe := m.recheck; m.claimCheck() {
			checks.Go(func() { g.check(ctx, m, probe) })
		}
	}
	g.mu.Unlock()
	checks.Wait()
}

// order ranks candidates for one request and reserves the first, so that concurrent requests
// spread. Avoided sources are checked on the side: no request waits to find out that one is still bad.
func (g *Group) order(ctx context.Context, candidates []*member, distrust func(a, b *member) int, probe check) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	ranked := slices.Clone(candidates)
	if len(ranked) == 0 {
		return nil
	}
	compare := func(a, b *member) int {
		return cmp.Or(distrust(a, b), cmp.Compare(a.standing(), b.standing()),
			cmp.Compare(a.tier, b.tier), cmp.Compare(a.inFlight, b.inFlight))
	}
	slices.SortStableFunc(ranked, compare)
	equals := 1
	for equals < len(ranked) && compare(ranked[0], ranked[equals]) == 0 {
		equals++
	}
	g.turn++
	first := g.turn % equals
	ranked[0], ranked[first] = ranked[first], ranked[0]
	ranked[0].inFlight++
	for _, m := range ranked[1:] {
		if m.claimCheck() {
			go g.check(context.WithoutCancel(ctx), m, probe)
		}
	}
	return ranked
}

// standing ranks sound sources first, then those that at least reply, then the rest.
func (m *member) standing() int {
	switch {
	case m.failure == nil:
		return 0
	case m.failure.Status != 0:
		return 1
	}
	return 2
}

func (m *member) claimCheck() bool {
	if m.failure == nil || m.checking || time.Now().Before(m.restUntil) {
		return false
	}
	m.checking = true
	return true
}

func (g *Group) check(ctx context.Context, m *member, probe check) {
	started := time.Now()
	g.record(m, probe(ctx, m.client), time.Since(started), probe)
	g.mu.Lock()
	defer g.mu.Unlock()
	m.checking = false
}

func (g *Group) addInFlight(m *member, delta int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m.inFlight += delta
}

// record takes note of how a call that took the given time ended.
func (g *Group) record(m *member, err error, took time.Duration, probe check) {
	failure, failed := errors.AsType[*Error](err)
	switch {
	case err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrRange):
		g.recovered(m)
	case g.options.ExpectRefusals && errors.Is(err, ErrDenied) && !m.client.endpoint.HasLogin():
		g.recovered(m)
	case failed && len(failure.Challenges) == 0:
		g.failed(m, failure, took, probe)
	}
}

func (g *Group) recovered(m *member) {
	g.mu.Lock()
	was := m.failure
	m.failure, m.refusingSince, m.restUntil = nil, time.Time{}, time.Time{}
	g.mu.Unlock()
	if was != nil {
		g.options.Logger.Info("source recovered", "source", m.client.endpoint)
	}
}

func (g *Group) failed(m *member, failure *Error, wasted time.Duration, probe check) {
	now := time.Now()
	g.mu.Lock()
	was := m.failure
	if was == nil {
		m.failingSince = now
	}
	rest := max(restFactor*wasted, now.Sub(m.failingSince)/restFactor, minRest)
	rest = max(min(rest, maxRest), failure.RetryAfter)
	m.failure, m.recheck = failure, probe
	if until := now.Add(rest); until.After(m.restUntil) {
		m.restUntil = until
	}
	if failure.Status != 0 && (failure.Status != http.StatusUnauthorized || !m.client.endpoint.Direct) {
		// The refusal may concern only that object, and would then be repeated for ever.
		m.recheck = pingCheck
	}
	if !failure.restarting() {
		m.refusingSince = time.Time{}
	} else if m.refusingSince.IsZero() {
		m.refusingSince = now
	}
	g.mu.Unlock()
	if was == nil {
		g.options.Logger.Warn("source failed and is avoided", "source", m.client.endpoint, "error", failure)
	}
	if g.options.OnFailure != nil {
		g.options.OnFailure(m.client.endpoint, failure)
	}
}

// restarting reports whether none of the first tier replies, and part of it began to refuse connections only lately.
func (g *Group) restarting() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	lately := false
	for _, m := range g.firstTier {
		if m.failure != nil && m.failure.Status != 0 {
			return false
		}
		// A member with no failure has come back since this request tried it.
		lately = lately || m.failure == nil || time.Since(m.refusingSince) < g.options.Hold
	}
	return lately
}
