package store

import (
	"context"
	"errors"
	"fmt"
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
		f = &flight{store: s, repository: repository, digest: dgst, cancel: cancel, progress: make(chan struct{})}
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
		f.linger = time.AfterFunc(FlightLinger, f.cancel)
	default:
		f.cancel()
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

func (f *flight) download(ctx context.Context, source Source, pace Pace) error {
	s := f.store
	blob, err := s.stage()
	if err != nil {
		return err
	}
	body, size, err := source(ctx)
	if err != nil {
		blob.close()
		return err
	}
	defer closeRead(body)
	if err := blob.expect(ctx, size); err != nil {
		blob.close()
		return err
	}
	defer blob.unlink()
	f.change(func() { f.blob, f.size = blob, size })

	buffer := s.buffers.Get()
	defer s.buffers.Put(buffer)
	for {
		n, readErr := body.Read(*buffer)
		if size >= 0 && blob.size+int64(n) > size {
			return oci.Errorf(oci.UpstreamFailed, "the source sent more than the %d bytes of %s", size, f.digest)
		}
		if n > 0 {
			if err := blob.write(ctx, (*buffer)[:n]); err != nil {
				return err
			}
			f.change(func() { f.written = blob.size })
		}
		if ended(readErr) {
			break
		}
		if readErr != nil {
			return readErr
		}
		if pace != nil && f.pulls.Load() == 0 {
			if err := pace(ctx, n); err != nil {
				return err
			}
		}
	}
	if err := blob.verify(f.digest); err != nil {
		return wrongBytes(body, err)
	}
	if size >= 0 && blob.size != size {
		return oci.Errorf(oci.UpstreamFailed, "the source stated %d bytes for %s, which has %d", size, f.digest, blob.size)
	}
	return blob.place(f.digest, func() error {
		if s.index.named[f.digest] == 0 {
			s.claim(f.digest)
		}
		return s.link(f.repository, f.digest)
	})
}

// wrongBytes words a mismatch as the source's fault, not the client's.
func wrongBytes(body io.Reader, mismatch error) error {
	if source, ok := body.(interface{ Discredit() }); ok {
		source.Discredit()
	}
	return oci.Errorf(oci.UpstreamFailed, "the source sent wrong bytes: %v", mismatch)
}

func (f *flight) finish(err error) {
	f.cancel()
	t := &f.store.flights
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.active, f.digest)
	f.ended = true
	f.change(func() { f.done, f.err = true, err })
	if f.linger != nil {
		f.linger.Stop()
	}
	if f.users == 0 {
		f.closeFile()
	}
}

// Fetch makes the repository hold a blob, for a fill or for replication. A blob held under another
// repository is linked, one that is on its way is waited for, and only otherwise is source opened.
// It reports whether this call downloaded it. pace may be nil, and is not applied while a pull
// waits for the blob.
func (s *Store) Fetch(ctx context.Context, repository string, dgst digest.Digest, source Source, pace Pace) (downloaded bool, err error) {
	for {
		if _, err := s.Link(repository, dgst); !errors.Is(err, ErrNotFound) {
			return downloaded, err
		}
		if downloaded {
			return false, fmt.Errorf("blob %s was removed as soon as it was stored: %w", dgst, ErrNotFound)
		}
		f, started, err := s.board(repository, dgst, source, pace, false)
		if err != nil {
			return false, err
		}
		if f == nil {
			continue
		}
		state, err := f.await(ctx, func(flightState) bool { return false })
		f.leave(false)
		// Another caller's source may fail where ours would not.
		if err == nil && started {
			downloaded, err = true, state.err
		}
		if err != nil {
			return false, err
		}
	}
}
