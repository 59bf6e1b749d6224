package store

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

const (
	// MaxFlights bounds the blobs that are fetched at once. Further misses are refused.
	MaxFlights = 512
	// FlightLinger is how long a download that a pull began goes on after its last client has left,
	// so that a client that gives up and tries again finds it further along.
	FlightLinger = 30 * time.Minute
)

// Source opens a blob from its first byte, and returns its size or -1. Resuming a broken transfer,
// and giving up on one that makes no progress, is the source's business. If the body has a method
// Discredit, as *upstream.Blob has, it is called when the bytes turn out wrong.
type Source func(ctx context.Context) (body io.ReadCloser, size int64, err error)

// flight is one download into the store. Any number of readers follow it through its file, each at
// its own speed.
type flight struct {
	store      *Store
	repository string
	digest     digest.Digest
	cancel     context.CancelFunc
	// forFill says that a fill began it, with sources that are not those of a pull.
	forFill bool
	// pulls counts the live pulls among the users. While there is one, the download is not paced.
	pulls atomic.Int32

	// Guarded by the table's lock.
	users  int
	pulled bool
	linger *time.Timer
	ended  bool

	mu sync.Mutex
	flightState
	// progress is closed and replaced at each change of state.
	progress chan struct{}
}

type flightState struct {
	// blob is set, with size, once the source has answered and there is room.
	blob          *staged
	size, written int64
	// done says that the blob is stored, or that err says why not.
	done bool
	err  error
}

type flightTable struct {
	mu      sync.Mutex
	active  map[digest.Digest]*flight
	stopped bool
	running sync.WaitGroup
}

func (t *flightTable) stop() {
	t.mu.Lock()
	t.stopped = true
	for _, f := range t.active {
		f.cancel()
	}
	t.mu.Unlock()
	t.running.Wait()
}

func (t *flightTable) isStopped() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stopped
}

// LiveMisses returns how many blobs are being downloaded with a pull waiting for them.
func (s *Store) LiveMisses() int {
	s.flights.mu.Lock()
	defer s.flights.mu.Unlock()
	count := 0
	for _, f := range s.flights.active {
		if f.pulls.Load() > 0 {
			count++
		}
	}
	return count
}

// board joins the blob's flight, or starts it. It returns none if the blob has landed meanwhile.
func (s *Store) board(repository string, dgst digest.Digest, source Source, pace Pace, pull bool) (f *flight, started bool, err error) {
	t := &s.flights
	t.mu.Lock()
	defer t.mu.Unlock()
	if f = t.active[dgst]; f == nil {
		if _, held := s.heldSize(dgst); held {
			return nil, false, nil
		}
		if t.stopped {
			return nil, false, errClosed()
		}
		if pull && len(t.active) >= MaxFlights {
			return nil, false, oci.Errorf(oci.Unavailable, "%d blobs are being fetched already", MaxFlights)
		}
		if t.active == nil {
			t.active = map[digest.Digest]*flight{}
		}
		ctx, cancel := context.WithCancel(context.Background())
		f = &flight{store: s, repository: repository, digest: dgst, cancel: cancel, forFill: !pull, progress: make(chan struct{})}
		t.active[dgst], started = f, true
		t.running.Go(func() { f.finish(f.download(ctx, source, pace)) })
	}
	f.users++
	if f.linger != nil {
		f.linger.Stop()
	}
	if pull {
		f.pulled = true
		f.pulls.Add(1)
	}
	return f, started, nil
}

func (f *flight) leave(pull bool) {
	t := &f.store.flights
	t.mu.Lock()
	defer t.mu.Unlock()
	if pull {
		f.pulls.Add(-1)
	}
	switch f.users--; {
	case f.users > 0:
	case f.ended:
		f.closeFile()
	case f.pulled:
		f.linger = time.AfterFunc(FlightLinger, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if f.users == 0 {
				f.retire()
			}
		})
	default:
		f.retire()
	}
}

// retire stops the download and lets nobody else join it. The caller holds the table's lock.
func (f *flight) retire() {
	f.cancel()
	if active := f.store.flights.active; active[f.digest] == f {
		delete(active, f.digest)
	}
}

func (f *flight) closeFile() {
	if f.blob != nil {
		closeRead(f.blob.file)
	}
}

func (f *flight) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.progress)
	f.progress = make(chan struct{})
}

// await returns the first state that is ready, or the final one.
func (f *flight) await(ctx context.Context, ready func(flightState) bool) (flightState, error) {
	for {
		f.mu.Lock()
		state, progress := f.flightState, f.progress
		f.mu.Unlock()
		if state.done || ready(state) {
			return state, nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}

func (f *flight) finish(err error) {
	t := &f.store.flights
	t.mu.Lock()
	defer t.mu.Unlock()
	f.retire()
	f.ended = true
	f.change(func() { f.done, f.err = true, err })
	if f.linger != nil {
		f.linger.Stop()
	}
	if f.users == 0 {
		f.closeFile()
	}
}
