package lease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/registry/lib/wake"
)

// requestTimeout keeps a connection that went silent from stopping a contender's polls.
const requestTimeout = 4 * time.Second

var errNotWanted = errors.New("the lease is left to another replica")

// observedLock sits between the election and the Lease. It remembers what passes, and refuses to take
// a lease that the contender does not want.
type observedLock struct {
	resourcelock.Interface
	want    func(State) bool
	log     *slog.Logger
	failing atomic.Bool

	passed wake.Signal

	mu        sync.Mutex
	record    resourcelock.LeaderElectionRecord
	changedAt time.Time
	contactAt time.Time
	// heldUntil is zero unless this process wrote the record.
	heldUntil time.Time
	// barredUntil is when the lease may be created again, after it was deleted under another holder.
	barredUntil time.Time
}

func (l *observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if !apierrors.IsNotFound(err) {
		l.note(err)
	}
	switch {
	case err == nil:
		l.observe(*record)
	case apierrors.IsNotFound(err):
		l.observeMissing()
	}
	return record, raw, err
}

// observeMissing gives the holder of a deleted lease the time to stop, or to make it again. client-go would
// create it at once.
func (l *observedLock) observeMissing() {
	last := l.state()
	l.observe(resourcelock.LeaderElectionRecord{LeaderTransitions: int(last.Term)})
	if last.Holder != "" && last.Holder != l.Identity() && !last.Lapsed {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.barredUntil = time.Now().Add(Duration)
	}
}

func (l *observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	barred := time.Now().Before(l.barredUntil)
	l.mu.Unlock()
	if barred {
		return errNotWanted
	}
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
	// Taking the lease back after a restart is a new term too: the store may have been wiped with the
	// process, and its stamps must still beat those that its peers hold.
	l.mu.Lock()
	if record.LeaderTransitions = l.record.LeaderTransitions; l.heldUntil.IsZero() {
		record.LeaderTransitions++
	}
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	started := time.Now()
	if err := send(ctx, record); err != nil {
		l.note(err)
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

// note logs the first of a run of failures. Losing a race for the lease is not one.
func (l *observedLock) note(err error) {
	failed := err != nil && !errors.Is(err, context.Canceled) && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err)
	if was := l.failing.Swap(failed); failed && !was {
		l.log.Warn("cannot reach the lease", "lease", l.Describe(), "error", err)
	}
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
	if record.HolderIdentity != l.record.HolderIdentity {
		l.passed.Fire()
	}
	l.record = record
}

func (l *observedLock) state() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Time without contact says nothing about the holder, so age stops at the last answer.
	age := l.contactAt.Sub(l.changedAt)
	state := State{Holder: l.record.HolderIdentity, Term: uint64(max(0, l.record.LeaderTransitions)), Connected: time.Since(l.contactAt) < Duration}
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
