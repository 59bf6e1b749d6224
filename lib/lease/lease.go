// Package lease holds a Kubernetes Lease through client-go's leader election, and adds what a
// replicated store needs: a say in when to take and release it, a term number, and the guarantee that
// work bound to the lease is stopped before another holder can appear.
package lease

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// Duration is how long a lease that is not renewed stays its holder's. With two polls on top, a
	// lost holder is replaced within 13 s.
	Duration = 9 * time.Second
	// tenure is how long after the start of its last good write a holder still acts as one. It is short
	// of Duration by the second that client-go drops when it compares records, and a second of margin.
	tenure        = Duration - 2*time.Second
	renewDeadline = 6 * time.Second
	retryPeriod   = 750 * time.Millisecond
	// releaseTimeout bounds the courtesy of releasing; without it the lease lapses.
	releaseTimeout = 2 * time.Second
)

// State is the lease as this process last saw it.
type State struct {
	// Holder is empty for a lease that was released, is missing or was never read.
	Holder string
	// Term is the transition count. It grows each time that the lease is taken.
	Term uint64
	// Lapsed is set when Holder has not renewed for Duration.
	Lapsed bool
	// VacantFor is how long the lease has been free to take.
	VacantFor time.Duration
	// Connected is set when the API server has answered within Duration.
	Connected bool
}

// Config describes one contender.
type Config struct {
	Lock resourcelock.Interface
	// Want is asked before the lease is taken, and regularly while it is held; false releases it.
	Want func(State) bool
	// Lead runs while the lease is held. Its context ends before the lease can pass on, and the lease is
	// not released until it returns. Returning early releases the lease.
	Lead func(ctx context.Context)
	Log  *slog.Logger
}

// Elector contends for one lease.
type Elector struct {
	config Config
	lock   *observedLock
}

// New returns an Elector that does nothing until Run.
func New(config Config) *Elector {
	return &Elector{config: config, lock: &observedLock{Interface: config.Lock, want: config.Want, log: config.Log}}
}

// State returns the lease as last seen.
func (e *Elector) State() State { return e.lock.state() }

// Passed returns a channel that is closed when the lease is next seen with another holder, or none.
func (e *Elector) Passed() <-chan struct{} { return e.lock.passed.Next() }

// Held reports whether this process holds the lease at this instant. It reads the clock, so it is
// right even in a process that has just woken from a long freeze.
func (e *Elector) Held() bool { return e.lock.remaining() > 0 }

// Run contends until ctx ends, and releases the lease if it then holds it.
func (e *Elector) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := e.serveTerm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// serveTerm waits for the lease and holds it until it is lost, unwanted, or ctx ends.
func (e *Elector) serveTerm(ctx context.Context) error {
	acquired := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          e.lock,
		LeaseDuration: Duration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { acquired <- held },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("configure the election: %w", err)
	}
	// Renewal outlives ctx, so that the lease stays ours while the work winds down.
	renewal, stopRenewal := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { elector.Run(renewal) })
	select {
	case <-ctx.Done():
	case held := <-acquired:
		e.lead(ctx, held)
	}
	stopRenewal()
	renewing.Wait()

	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if err := e.lock.release(release); err != nil {
		e.config.Log.Warn("lease not released; it will lapse", "lease", e.lock.Describe(), "error", err)
	}
	return nil
}

func (e *Elector) lead(ctx, held context.Context) {
	work, stop := context.WithCancel(ctx)
	finished := make(chan struct{})
	term := e.State().Term
	e.config.Log.Info("lease taken", "lease", e.lock.Describe(), "term", term)
	go func() {
		defer close(finished)
		e.config.Lead(work)
	}()
	for leading := true; leading; {
		select {
		case <-work.Done():
			leading = false
		case <-held.Done():
			leading = false
		case <-finished:
			leading = false
		case <-time.After(min(retryPeriod, e.lock.remaining())):
			leading = e.Held() && e.State().Term == term && e.config.Want(e.State())
		}
	}
	stop()
	<-finished
	e.config.Log.Info("lease given up", "lease", e.lock.Describe(), "term", term)
}
