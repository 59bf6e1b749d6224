package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"example.com/registry/lib/oci"
)

const (
	gib = 1 << 30
	// refusalMemory is how long a refused write keeps the store reported as full, unless room is made.
	// Without it a store with a few bytes left would look writable while it refuses every layer.
	refusalMemory = 5 * time.Minute
)

// Limits bound what the store may take.
type Limits struct {
	// Budget is the most that blobs and uploads in progress may take; zero means no budget.
	Budget int64
	// Reserve, if set, replaces the space to leave free that follows from the filesystem's size.
	Reserve *int64
}

// Reason is why writes are refused.
type Reason string

// The reasons, named as in the RegistryStorage status.
const (
	BudgetExhausted  Reason = "BudgetExhausted"
	ReserveExhausted Reason = "ReserveExhausted"
	NotWritable      Reason = "NotWritable"
)

// Refusal is the error of a write that the disk or a limit does not allow.
type Refusal struct {
	Reason  Reason
	Message string
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Message }

// Unwrap gives the reply that a pusher gets.
func (r *Refusal) Unwrap() error { return oci.Errorf(oci.InsufficientStorage, "%s", r.Error()) }

// Usage is the store's account of its disk, in bytes.
type Usage struct {
	// Used is what blobs and uploads in progress take.
	Used, Budget            int64
	Free, Capacity, Reserve int64
	Dedicated               bool
	// Wanted is the size of a blob that was refused lately, or zero.
	Wanted int64
	// Refusal is nil while the store accepts writes.
	Refusal *Refusal
}

// Room returns how much more the store may take. It is negative when a limit is overrun.
func (u Usage) Room() int64 {
	if u.Budget > 0 {
		return min(u.Budget-u.Used, u.Free-u.Reserve)
	}
	return u.Free - u.Reserve
}

func (u Usage) refuse(need int64) *Refusal {
	switch {
	case u.Budget > 0 && need > u.Budget-u.Used:
		return &Refusal{BudgetExhausted, fmt.Sprintf("the store is out of space: it takes %d bytes of its budget of %d, and %d more do not fit", u.Used, u.Budget, need)}
	case need > u.Free-u.Reserve:
		return &Refusal{ReserveExhausted, fmt.Sprintf("the store is out of space: its filesystem has %d bytes free, of which %d are kept in reserve, and %d more do not fit", u.Free, u.Reserve, need)}
	}
	return nil
}

// DefaultReserve returns the space to leave free: a margin for other writers, and on a filesystem
// shared with the node the kubelet's soft eviction threshold as well.
func DefaultReserve(capacity int64, dedicated bool) int64 {
	tenth := (capacity + gib - 1) / gib * gib / 10
	if dedicated {
		return min(tenth, 20*gib)
	}
	return min(tenth, 20*gib) + min(tenth, 40*gib)
}

// space keeps the account. Room is promised before it is used, so concurrent writes cannot overrun.
type space struct {
	paths     paths
	dedicated bool
	now       func() time.Time

	mu     sync.Mutex
	limits Limits
	// stored is in the tree; staged is written or promised to writes in progress, and unwritten is the promised part.
	stored, staged, unwritten int64
	// wanted is the size of the last blob refused, at refusedAt.
	wanted    int64
	refusedAt time.Time
	// blocked is the last directory that refused a write.
	blocked  string
	makeRoom func(ctx context.Context, need int64)
}

func newSpace(p paths, limits Limits, dedicated bool, now func() time.Time) *space {
	return &space{paths: p, limits: limits, dedicated: dedicated, now: now}
}

// SetLimits applies to the next byte written.
func (s *Store) SetLimits(limits Limits) {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	s.space.limits = limits
}

// OnShortage sets a function that a write calls, and waits for, before it is refused for lack of
// room. need is the room that the write wants.
func (s *Store) OnShortage(makeRoom func(ctx context.Context, need int64)) {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	s.space.makeRoom = makeRoom
}

// Usage measures the filesystem and tries whether files can be created.
func (s *Store) Usage() (Usage, error) {
	notWritable := s.space.probe()
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	usage, err := s.space.measure()
	if err != nil {
		return Usage{}, err
	}
	if s.now().Sub(s.space.refusedAt) < refusalMemory {
		usage.Wanted = s.space.wanted
	}
	if usage.Refusal = notWritable; notWritable == nil {
		usage.Refusal = usage.refuse(max(1, usage.Wanted))
	}
	return usage, nil
}

// measure tells the account what the tree takes. The caller holds s.write.
func (s *Store) measure() {
	stored := s.index.blobBytes
	for _, upload := range s.index.leftovers {
		stored += upload.size
	}
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	s.space.stored = stored
}

func (a *space) measure() (Usage, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(a.paths.data, &stat)
	if absent(err) {
		err = unix.Statfs(nearestExisting(a.paths.data), &stat)
	}
	if err != nil {
		return Usage{}, fmt.Errorf("measure the filesystem of %s: %w", a.paths.data, err)
	}
	usage := Usage{
		Used:      a.stored + a.staged,
		Budget:    a.limits.Budget,
		Free:      max(0, int64(stat.Bavail)*stat.Frsize-a.unwritten),
		Capacity:  int64(stat.Blocks) * stat.Frsize,
		Dedicated: a.dedicated,
	}
	if stat.Files > 0 && stat.Ffree == 0 {
		// Blocks are of no use without inodes.
		usage.Free = 0
	}
	usage.Reserve = DefaultReserve(usage.Capacity, a.dedicated)
	if a.limits.Reserve != nil {
		usage.Reserve = *a.limits.Reserve
	}
	return usage, nil
}

// promise sets aside need more bytes for a blob that already has had.
func (a *space) promise(ctx context.Context, need, had int64) error {
	makeRoom, err := a.tryPromise(need, had, false)
	if makeRoom != nil {
		makeRoom(ctx, need)
		_, err = a.tryPromise(need, had, true)
	}
	return err
}

// tryPromise returns the function that may make room, unless this is the last try.
func (a *space) tryPromise(need, had int64, last bool) (makeRoom func(context.Context, int64), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	usage, err := a.measure()
	if err != nil {
		return nil, err
	}
	refusal := usage.refuse(need)
	if refusal == nil {
		a.staged += need
		a.unwritten += need
		return nil, nil
	}
	// A blob that even an empty store could not take says nothing about this one, and is worth no eviction.
	if need > usage.Room()+usage.Used-had {
		return nil, refusal
	}
	if a.makeRoom != nil && !last {
		return a.makeRoom, refusal
	}
	a.wanted, a.refusedAt = had+need, a.now()
	return nil, refusal
}

// accepted forgets a refusal once a blob as large has been stored.
func (a *space) accepted(size int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if size >= a.wanted {
		a.wanted = 0
	}
}

func (a *space) adjust(staged, unwritten int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.staged += staged
	a.unwritten += unwritten
}

// explain turns a failed write into a Refusal, if that is what it is.
func (a *space) explain(err error) error {
	if _, explained := errors.AsType[*Refusal](err); explained || err == nil {
		return err
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return &Refusal{ReserveExhausted, fmt.Sprintf("the store is out of space: its filesystem is full (%v)", err)}
	}
	if !forbidden(err) {
		return err
	}
	dir := a.paths.data
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		dir = nearestExisting(filepath.Dir(failed.Path))
	} else if failed, ok := errors.AsType[*os.LinkError](err); ok {
		dir = nearestExisting(filepath.Dir(failed.New))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.blocked = dir
	return notWritable(dir, err)
}
