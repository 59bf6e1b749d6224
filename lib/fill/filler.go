package fill

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

const (
	// surveyInterval is how soon a loss that the store has not noticed itself takes full back.
	surveyInterval = 4 * time.Second
	// refreshInterval is how often the origin is asked for catalogues, and where the wanted tags point.
	refreshInterval = 5 * time.Minute
	// Surveys rest for a multiple of the time that they take, so that a large store costs a small share of a core.
	restAfterChange = 10
	restWhenIdle    = 100
	minRest         = 200 * time.Millisecond
)

// Filler keeps one store in line with a Plan.
type Filler struct {
	store    *store.Store
	copier   *Copier
	releases *Releases
	holdings Holdings
	log      *slog.Logger

	// These belong to the goroutine that fills the set.
	ledger   *ledger
	listings map[string]listing

	updated, reported, turned wake.Signal

	mu     sync.Mutex
	task   *task
	report Report
}

// task is a plan with its sources. Work for it ends when outdated does.
type task struct {
	plan     Plan
	sources  Sources
	outdated context.Context
	outdate  context.CancelFunc
}

// New returns a Filler that does nothing until it runs and has a plan.
func New(copier *Copier, releases *Releases, holdings Holdings, log *slog.Logger) *Filler {
	return &Filler{
		store: copier.store, copier: copier, releases: releases, holdings: holdings, log: log,
		ledger: newLedger(copier, holdings, nil), listings: map[string]listing{},
	}
}

// Update sets the plan and the sources. Copies under way are cut short if the set or what is ahead of it
// has changed, or their origin is no longer to be used.
func (f *Filler) Update(plan Plan, sources Sources) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, last := &task{plan: plan, sources: sources}, f.task
	if last != nil && last.plan.Set == plan.Set && slices.Equal(last.plan.Ahead, plan.Ahead) &&
		(last.sources.Origin == nil || last.sources.Origin == sources.Origin) {
		next.outdated, next.outdate = last.outdated, last.outdate
	} else {
		if last != nil {
			last.outdate()
		}
		next.outdated, next.outdate = context.WithCancel(context.Background())
	}
	f.task = next
	f.updated.Fire()
}

// Report returns the latest report, and a channel that the next one closes.
func (f *Filler) Report() (Report, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.report, f.reported.Next()
}

// Turned returns a channel that is closed when the store next becomes full, or ceases to be.
func (f *Filler) Turned() <-chan struct{} { return f.turned.Next() }

func (f *Filler) publish(change func(*Report)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasFull := f.report.Full
	if change(&f.report); f.report.Full != wasFull {
		f.turned.Fire()
	}
	f.reported.Fire()
}

// Sources returns where the fill reads now.
func (f *Filler) Sources() Sources {
	if t := f.current(); t != nil {
		return t.sources
	}
	return Sources{}
}

func (f *Filler) current() *task {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.task
}

// do runs work until it returns, the task is outdated or ctx ends.
func (t *task) do(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.outdated, cancel)()
	work(ctx)
}

// Run fills until ctx ends.
func (f *Filler) Run(ctx context.Context) {
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { f.copyAhead(ctx) })
	beside.Go(func() { f.followTags(ctx) })

	last := &task{}
	for ctx.Err() == nil {
		updated, offered := f.updated.Next(), f.holdings.Changed()
		_, written := f.store.Changes()
		var took time.Duration
		var copied bool
		if t := f.current(); t != nil {
			if t.sources.Origin != last.sources.Origin || t.plan.Set != last.plan.Set || t.plan.Leaving != last.plan.Leaving {
				f.ledger.retryNow()
				f.relist(t.sources.Origin == last.sources.Origin)
			}
			t.do(ctx, func(ctx context.Context) { took, copied = f.round(ctx, t) })
			last = t
		}
		if !copied && !wake.Wait(ctx, max(minRest, restAfterChange*took), updated) {
			wake.Wait(ctx, max(surveyInterval, restWhenIdle*took), updated, offered, written)
		}
	}
}

// round reads the disk, reports, and does the next piece of work. A release's list is known only once
// its image is here, so a fill takes several rounds.
func (f *Filler) round(ctx context.Context, t *task) (surveyTook time.Duration, worked bool) {
	s := f.survey(ctx, t.plan, t.sources)
	if ctx.Err() != nil {
		return 0, false
	}
	// A survey that had to unpack a release says nothing about the next one.
	surveyTook = min(time.Since(s.SurveyedAt), 300*time.Millisecond)
	f.ledger.keep(s.missingSet, s.missingInUse)
	report := f.conclude(s, t.plan, t.sources)
	f.publish(func(last *Report) {
		f.logChange(*last, report)
		*last = report
	})

	always := func() error { return nil }
	if due := f.ledger.due(s.missingSet, t.sources); len(due) > 0 {
		progress := func() { f.publish(func(r *Report) { r.Verified = min(r.Verified+1, r.Declared) }) }
		worked = f.ledger.copy(ctx, due, t.sources, always, progress)
	}
	// Whatever else is due has its turn too, however long the set keeps failing.
	worked = f.listCatalogues(ctx, t.plan, t.sources) || worked
	if due := f.ledger.due(s.missingInUse, t.sources); len(due) > 0 {
		worked = f.ledger.copy(ctx, due, t.sources, always, func() {}) || worked
	}
	return surveyTook, worked
}

func (f *Filler) logChange(last, next Report) {
	switch {
	case next.Err != nil && (last.Err == nil || last.Err.Error() != next.Err.Error()):
		f.log.Warn("the fill is held up", "missing", len(next.Missing), "error", next.Err)
	case next.Full && (!last.Full || last.Set != next.Set):
		f.log.Info("the store holds the set", "set", next.Set, "digests", next.Verified)
	case last.Full && !next.Full:
		f.log.Info("the store is short of the set", "set", next.Set, "missing", len(next.Missing))
	}
}
