package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// requestTimeout keeps a connection that went silent from stopping a contender's polls.
const requestTimeout = 4 * time.Second

var errNotWanted = errors.New("the lease is left to another replica")

// observedLock sits between the election and the Lease. It remembers what passes, and refuses to take
// a lease that the contender does not want.
type observedLock struct {
	resourcelock.Interface
	want func(State) bool

	mu        sync.Mutex
	record    resourcelock.LeaderElectionRecord
	changedAt time.Time
	contactAt time.Time
	// heldUntil is zero unless this process wrote the record.
	heldUntil time.Time
}

func (l *observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	switch {
	case err == nil:
		l.observe(*record)
	case apierrors.IsNotFound(err):
		l.observe(resourcelock.LeaderElectionRecord{})
	}
	return record, raw, err
}

func (l *observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *observedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *observedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	if state := l.state(); state.Holder != l.Identity() {
		// The election writes over another holder only when its own clock says that one has lapsed.
		state.Lapsed = state.Holder != ""
		if !l.want(state) {
			return errNotWanted
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	started := time.Now()
	if err := send(ctx, record); err != nil {
		return err
	}
	l.observe(record)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heldUntil = started.Add(tenure)
	return nil
}

// release frees the lease if it still names this contender. client-go's own release does not look at
// the record that it has just read, and can free a lease that has passed on.
func (l *observedLock) release(ctx context.Context) error {
	l.mu.Lock()
	ours := l.record.HolderIdentity == l.Identity()
	l.heldUntil = time.Time{}
	l.mu.Unlock()
	if !ours {
		return nil
	}
	current, _, err := l.Get(ctx)
	if err != nil || current.HolderIdentity != l.Identity() {
		return err
	}
	now := metav1.Now()
	free := resourcelock.LeaderElectionRecord{
		LeaderTransitions: current.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
	}
	if err := l.Interface.Update(ctx, free); err != nil {
		return err
	}
	l.observe(free)
	return nil
}

func (l *observedLock) observe(record resourcelock.LeaderElectionRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.contactAt = time.Now()
	if l.changedAt.IsZero() || record.HolderIdentity != l.record.HolderIdentity || !record.RenewTime.Equal(&l.record.RenewTime) {
		l.changedAt = l.contactAt
	}
	if record.HolderIdentity != l.Identity() {
		l.heldUntil = time.Time{}
	}
	l.record = record
}

func (l *observedLock) state() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Time without contact says nothing about the holder, so age stops at the last answer.
	age := l.contactAt.Sub(l.changedAt)
	state := State{Holder: l.record.HolderIdentity, Connected: time.Since(l.contactAt) < Duration}
	switch {
	case state.Holder == "":
		state.VacantFor = age
	case age >= Duration:
		state.Lapsed, state.VacantFor = true, age-Duration
	}
	return state
}

func (l *observedLock) remaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, time.Until(l.heldUntil))
}

func (l *observedLock) term() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return uint64(max(0, l.record.LeaderTransitions))
}
