package syncer

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/registry/lib/lease"
	"example.com/registry/lib/wake"
)

// turn is a replica's place in the queue for the collection Lease. Its methods are for one goroutine.
type turn struct {
	lock resourcelock.Interface
	log  *slog.Logger
	// granted fires when the lease has been taken.
	granted wake.Signal
	term    atomic.Pointer[context.Context]
	// elector and quit are nil outside the queue.
	elector *lease.Elector
	quit    func()
}

// join contends for the lease until leave, whatever becomes of ctx: work under it has to stop first.
func (t *turn) join(ctx context.Context) {
	if t.elector != nil {
		return
	}
	elector := lease.New(lease.Config{
		Lock: t.lock,
		Want: func(lease.State) bool { return true },
		Lead: func(term context.Context) {
			t.term.Store(&term)
			t.granted.Fire()
			<-term.Done()
		},
		Log: t.log,
	})
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		if err := elector.Run(ctx); err != nil {
			t.log.Error("cannot contend for the collection lease", "error", err)
		}
	})
	t.elector, t.quit = elector, func() { cancel(); running.Wait() }
}

// leave releases the lease, or stops waiting for it.
func (t *turn) leave() {
	if t.elector != nil {
		t.quit()
		t.elector, t.quit = nil, nil
	}
}

// held returns a context that ends before the lease can pass on, or nil if it is not held.
func (t *turn) held() context.Context {
	if term := t.term.Load(); term != nil && (*term).Err() == nil && t.elector.Held() {
		return *term
	}
	return nil
}
