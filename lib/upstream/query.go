package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// holdInterval is the pause between rounds while a request is held.
const holdInterval = 200 * time.Millisecond

// query is one request to a Group.
type query[T any] struct {
	group *Group
	probe check
	call  func(context.Context, *Client) (T, error)
	// discard, if set, frees the value of a source that answered second.
	discard func(T)
	// blob, if set, puts the sources that have sent it wrong last.
	blob digest.Digest
	// strikes put the sources that have let this very request down behind all others.
	strikes map[*member]int
}

// attempt is one source's try at a query.
type attempt[T any] struct {
	member  *member
	started time.Time
	cancel  context.CancelFunc
	// release ends the context of the call, and the source's share of the load.
	release func()

	value T
	err   error
}

// run returns the first attempt that succeeded, which the caller must release.
func (q query[T]) run(ctx context.Context) (attempt[T], error) {
	g := q.group
	started := time.Now()
	won, err := q.round(ctx, g.members)
	if !q.worthHolding(err, started) {
		return won, err
	}
	// Only the first tier is waited for; the others have had their say, and get one more at the end.
	for q.worthHolding(err, started) {
		if err := pause(ctx, holdInterval); err != nil {
			return won, err
		}
		if won, err = q.round(ctx, g.firstTier); err == nil {
			return won, nil
		}
	}
	return q.round(ctx, g.members)
}

func (q query[T]) worthHolding(err error, started time.Time) bool {
	all, exhausted := errors.AsType[*GroupError](err)
	return exhausted && time.Since(started) < q.group.options.Hold && !slices.ContainsFunc(all.Failures, q.group.lackedByFirstTier) &&
		slices.ContainsFunc(all.Failures, (*Error).restarting) && q.group.restarting()
}

// lackedByFirstTier leaves out the later tiers: an upstream knows nothing of what was pushed to the store.
func (g *Group) lackedByFirstTier(failure *Error) bool {
	return errors.Is(failure.Kind, ErrNotFound) &&
		slices.ContainsFunc(g.firstTier, func(m *member) bool { return m.client.String() == failure.Source })
}

// round asks the sources in order. It moves on when one fails, and also, without giving up on
// it, when one stays quiet for longer than Patience.
func (q query[T]) round(ctx context.Context, candidates []*member) (attempt[T], error) {
	g := q.group
	waiting := g.order(ctx, candidates, q.distrust, q.probe)
	finished := make(chan *attempt[T], len(waiting))
	var running []*attempt[T]
	defer func() { q.abandon(running, finished) }()
	impatient := time.NewTimer(g.options.Patience)
	defer impatient.Stop()
	all := &GroupError{}

	for first := true; len(waiting)+len(running) > 0; first = false {
		if len(waiting) > 0 {
			if !first {
				g.addInFlight(waiting[0], 1)
			}
			running = append(running, q.start(ctx, waiting[0], finished))
			waiting = waiting[1:]
			impatient.Reset(g.options.Patience)
		}
		select {
		case <-impatient.C:
		case done := <-finished:
			running = slices.DeleteFunc(running, func(a *attempt[T]) bool { return a == done })
			g.record(done.member, done.err, time.Since(done.started), q.probe)
			if done.err == nil {
				q.blameOutrun(running, done)
				return *done, nil
			}
			done.release()
			failure, ok := errors.AsType[*Error](done.err)
			if !ok {
				return attempt[T]{}, done.err
			}
			all.Failures = append(all.Failures, failure)
		}
	}
	return attempt[T]{}, all
}

// distrust compares sources by what they have done to this very request. The group's lock must be held.
func (q query[T]) distrust(a, b *member) int {
	return cmp.Or(cmp.Compare(a.liesAbout(q.blob), b.liesAbout(q.blob)), cmp.Compare(q.strikes[a], q.strikes[b]))
}

func (q query[T]) start(ctx context.Context, m *member, finished chan<- *attempt[T]) *attempt[T] {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt[T]{member: m, started: time.Now(), cancel: cancel}
	a.release = func() {
		cancel()
		q.group.addInFlight(m, -1)
	}
	go func() {
		a.value, a.err = q.call(ctx, m.client)
		finished <- a
	}()
	return a
}

// blameOutrun avoids the sources that had a head start on the winner and still have not answered.
func (q query[T]) blameOutrun(running []*attempt[T], winner *attempt[T]) {
	for _, a := range running {
		if a.started.Before(winner.started) {
			waited := time.Since(a.started)
			failure := a.member.client.unreachable(fmt.Errorf("no reply in %v", waited.Round(time.Millisecond)))
			q.group.failed(a.member, failure, waited, q.probe)
		}
	}
}

func (q query[T]) abandon(running []*attempt[T], finished <-chan *attempt[T]) {
	for _, a := range running {
		a.cancel()
	}
	for range running {
		a := <-finished
		if a.err == nil && q.discard != nil {
			q.discard(a.value)
		}
		a.release()
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
