// Package store keeps images on disk in distribution's format, and remembers beside that tree what
// the format cannot say: whether an image was pushed or merely cached, and the order of tag writes.
//
// Bytes enter by one path (ingest.go), whether they are pushed, filled, replicated or pulled
// through. Names (manifests and tags) change by one path too (commit.go): the journal and the
// index in memory, which is all that reads consult, and once the journal is synced, the tree.
//
// Repository names are whole, such as "system/deckhouse/modules/console". Errors that a client
// caused are of type *oci.Error.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/oci"
)

// ErrNotFound says that the store does not hold what was asked for.
var ErrNotFound = errors.New("not in the store")

const (
	// DefaultProtection is how long a write or a pusher's check keeps content from being collected.
	DefaultProtection = time.Hour
	// PushQuiet is how long after a pusher's last request a push counts as in progress.
	PushQuiet = 2 * time.Minute

	maintenancePeriod = 15 * time.Second
)

// Options configure a Store. Only Path is required.
type Options struct {
	// Path is the store path; the tree is Path/local_data/docker/registry/v2.
	Path   string
	Limits Limits
	// NodeDirs are the kubelet's and containerd's directories. A filesystem that holds one is shared.
	NodeDirs []string
	// Protection replaces DefaultProtection. A negative one protects nothing.
	Protection time.Duration
	// PushQuiet replaces the constant of that name.
	PushQuiet time.Duration
	Now       func() time.Time
	Log       *slog.Logger
}

// Store is safe for concurrent use. Locks are taken in the order of their declaration.
type Store struct {
	paths      paths
	now        func() time.Time
	log        *slog.Logger
	protection time.Duration
	pushQuiet  time.Duration
	lock       *os.File
	buffers    oci.Buffers
	reading    readBuffers
	receiving  readBuffers
	small      *smallCache
	space      *space
	uploads    uploadTable
	flights    flightTable
	examining  singleflight.Group
	lastPush   atomic.Int64
	endedPush  atomic.Int64
	stagedSeq  atomic.Uint64

	// files orders the creation and removal of a blob's file, by the first byte of its digest.
	files [256]sync.Mutex

	// flush is held by whoever does a batch's work on disk, for all who wait for it.
	flush sync.Mutex

	// write admits one change at a time. Its holder may read the index without mu.
	write   sync.Mutex
	journal *journal
	owed    *batch
	term    uint64
	closed  bool
	// treeBehind says that a change reached the journal but not the tree.
	treeBehind bool

	// mu is never held across a system call, so reads do not wait for the disk.
	mu       sync.RWMutex
	index    *index
	revision uint64
	changed  chan struct{}
}

// Open reads the store, adopts whatever distribution left in it, and finishes any change that a
// crash interrupted. A store that cannot be written to still opens, and serves reads.
func Open(opts Options) (*Store, error) {
	if opts.Path == "" {
		return nil, errors.New("the store path is empty")
	}
	s := &Store{
		paths:      newPaths(opts.Path),
		now:        opts.Now,
		log:        opts.Log,
		protection: opts.Protection,
		pushQuiet:  cmp.Or(opts.PushQuiet, PushQuiet),
		receiving:  readBuffers{narrow: oci.Buffers{Size: NarrowBuffer}},
		reading:    readBuffers{narrow: oci.Buffers{Size: NarrowBuffer}},
		owed:       &batch{},
		small:      newSmallCache(),
		changed:    make(chan struct{}),
	}
	if s.now == nil {
		s.now = time.Now
	}
	if s.log == nil {
		s.log = slog.Default()
	}
	if s.protection == 0 {
		s.protection = DefaultProtection
	}
	if err := s.paths.create(); err != nil {
		s.log.Warn("cannot create the store's directories", "error", err)
	}
	if err := s.lockDirectory(); err != nil {
		return nil, err
	}
	s.space = newSpace(s.paths, opts.Limits, onDedicatedFilesystem(s.paths, opts.NodeDirs), s.now)
	s.journal = &journal{path: s.paths.journal}
	// Nothing staged was ever acknowledged as stored.
	if err := emptyDirectory(s.paths.staging); err != nil {
		s.log.Warn("cannot remove unfinished uploads", "error", err)
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the store at %s: %w", opts.Path, err), s.lock.Close())
	}
	s.recheckSizes(context.Background(), s.index.misfits())
	return s, nil
}

func (s *Store) lockDirectory() error {
	dir, err := os.Open(nearestExisting(s.paths.data))
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	// A store that could not be created has nothing to guard, and its parent is not ours to lock.
	if dir.Name() == s.paths.data {
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			return errors.Join(fmt.Errorf("%s is in use by another process: %w", s.paths.data, err), dir.Close())
		}
	}
	s.lock = dir
	return nil
}

// Run calls Maintain regularly until ctx ends.
func (s *Store) Run(ctx context.Context) {
	ticker := time.NewTicker(maintenancePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := s.Maintain(); err != nil {
				s.log.Warn("store maintenance failed", "error", err)
			}
		}
	}
}

// Maintain expires abandoned uploads, saves times of last use, keeps the journal short, and reads
// the disk again if the store was wiped while running.
func (s *Store) Maintain() error {
	s.expireUploads()
	defer s.quiesce()()
	if s.closed {
		return nil
	}
	if _, err := os.Stat(s.paths.tree); err != nil || s.treeBehind || s.journal.lost() {
		if err := s.paths.create(); err != nil {
			return err
		}
		// What is known goes to disk first, in case only the journal was lost.
		if s.journal.lost() {
			if err := s.compact(); err != nil {
				return err
			}
		}
		return s.load()
	}
	if s.journal.overgrown() {
		return s.compact()
	}
	return s.saveUse()
}

// Close stops transfers, saves times of last use and releases the directory.
func (s *Store) Close() error {
	s.flights.stop()
	for _, upload := range s.uploads.all() {
		upload.Cancel()
	}
	defer s.quiesce()()
	if s.closed {
		return nil
	}
	s.closed = true
	if !s.treeBehind {
		if err := s.compact(); err != nil {
			// The journal is complete without this, so a full or read-only disk is no failure to close.
			s.log.Warn("cannot rewrite the journal", "error", err)
		}
	}
	return errors.Join(s.journal.close(), s.lock.Close())
}

func errClosed() error { return oci.Errorf(oci.Unavailable, "the store is shutting down") }

// ID identifies this store's content. It survives restarts, and changes when the store is wiped.
func (s *Store) ID() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.id
}

// Changes returns a counter of changes since Open, and a channel that the next change closes.
func (s *Store) Changes() (revision uint64, next <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision, s.changed
}

// LastPush returns when a pusher last wrote or checked anything; it is zero if none has since Open.
func (s *Store) LastPush() time.Time {
	if at := s.lastPush.Load(); at != 0 {
		return time.Unix(0, at)
	}
	return time.Time{}
}

// Pushing reports whether a push is in progress. The protocol has no end marker: see PushQuiet.
func (s *Store) Pushing() bool {
	return s.lastPush.Load() != s.endedPush.Load() && s.now().Sub(s.LastPush()) < s.pushQuiet
}

// EndPush is for a pusher that can say that it is done. The next request of any pusher counts as before.
func (s *Store) EndPush() { s.endedPush.Store(s.lastPush.Load()) }

func (s *Store) notePush() { s.lastPush.Store(s.now().UnixNano()) }

// update changes the index and wakes those who wait for a change. The caller holds s.write.
func (s *Store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.revision++
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) fileLock(dgst digest.Digest) *sync.Mutex {
	hex := dgst.Encoded()
	return &s.files[hex[0]*16+hex[1]]
}

// checkNames keeps every caller, not just the listeners, from naming a path outside the tree.
func checkNames(repository string, dgst digest.Digest) error {
	if !oci.ValidRepository(repository) {
		return oci.Errorf(oci.NameInvalid, "invalid repository name %.270q", repository)
	}
	return checkDigest(dgst)
}

func checkDigest(dgst digest.Digest) error {
	if _, err := oci.ParseDigest(string(dgst)); err != nil {
		return err
	}
	if dgst.Algorithm() != digest.SHA256 {
		return oci.Errorf(oci.DigestInvalid, "the store keeps content by sha256 only, not by %s", dgst.Algorithm())
	}
	return nil
}
