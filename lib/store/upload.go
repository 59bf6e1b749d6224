package store

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// Limits on uploads.
const (
	MaxUploads = 512
	// UploadIdle is how long an upload may go without a request before it is removed.
	UploadIdle = 10 * time.Minute
)

// Upload is a blob that a pusher is sending. It does not survive a restart.
type Upload struct {
	// ID names the upload in URLs.
	ID         string
	repository string
	store      *Store
	size       atomic.Int64

	// busy is held for the length of a request.
	busy sync.Mutex
	// blob is nil once the upload has ended.
	blob    *staged
	touched time.Time
}

type uploadTable struct {
	mu   sync.Mutex
	open map[string]*Upload
}

func (t *uploadTable) add(u *Upload) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[string]*Upload{}
	}
	if len(t.open) >= MaxUploads {
		return false
	}
	t.open[u.ID] = u
	return true
}

func (t *uploadTable) all() []*Upload {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.open))
}

// StartUpload opens an upload, unless the store is full.
func (s *Store) StartUpload(ctx context.Context, repository string) (*Upload, error) {
	if !oci.ValidRepository(repository) {
		return nil, checkNames(repository, "")
	}
	s.notePush()
	blob, err := s.stage()
	if err != nil {
		return nil, err
	}
	if err := blob.expect(ctx, 1); err != nil {
		blob.close()
		return nil, err
	}
	blob.settle()
	upload := &Upload{ID: rand.Text(), repository: repository, store: s, blob: blob, touched: s.now()}
	if !s.uploads.add(upload) {
		blob.close()
		refusal := oci.Errorf(oci.TooManyRequests, "%d uploads are open already; an abandoned one expires after %v", MaxUploads, UploadIdle)
		refusal.RetryAfter = maintenancePeriod
		return nil, refusal
	}
	return upload, nil
}

// Upload finds an open upload.
func (s *Store) Upload(repository, id string) (*Upload, error) {
	s.uploads.mu.Lock()
	defer s.uploads.mu.Unlock()
	if upload := s.uploads.open[id]; upload != nil && upload.repository == repository {
		return upload, nil
	}
	return nil, errUploadUnknown()
}

func errUploadUnknown() error {
	return oci.Errorf(oci.BlobUploadUnknown, "unknown upload: it has ended or expired, or was begun before a restart or on another replica; push again")
}

// Size returns the number of bytes received.
func (u *Upload) Size() int64 { return u.size.Load() }

// Append adds a chunk. offset is where the client says that it starts and length how long it is;
// either is -1 if not stated. If the body breaks off, what arrived is kept and the client may
// resume. If the store refuses it, the upload ends and leaves nothing.
func (u *Upload) Append(ctx context.Context, body io.Reader, offset, length int64) error {
	u.busy.Lock()
	defer u.busy.Unlock()
	if u.blob == nil {
		return errUploadUnknown()
	}
	defer func() { u.touched = u.store.now() }()
	if offset >= 0 && offset != u.blob.size {
		return oci.Errorf(oci.BlobUploadInvalid, "the chunk starts at byte %d, but the upload has %d", offset, u.blob.size).
			WithStatus(http.StatusRequestedRangeNotSatisfiable)
	}
	if err := u.blob.expect(ctx, length); err != nil {
		u.end()
		return err
	}
	pool, done := u.store.receiving.pool()
	defer done()
	buffer := pool.Get()
	defer pool.Put(buffer)
	for {
		n, readErr := fill(body, *buffer)
		u.store.notePush()
		if n > 0 {
			if err := u.blob.write(ctx, (*buffer)[:n]); err != nil {
				u.end()
				return err
			}
			u.size.Store(u.blob.size)
		}
		if readErr != nil {
			u.blob.settle()
			if ended(readErr) {
				return nil
			}
			return oci.Errorf(oci.BlobUploadInvalid, "the upload broke off at byte %d: %v", u.blob.size, readErr)
		}
	}
}

// Commit stores the upload as the named blob. It ends the upload, whether it succeeds or not.
func (u *Upload) Commit(dgst digest.Digest) error {
	u.busy.Lock()
	defer u.busy.Unlock()
	if u.blob == nil {
		return errUploadUnknown()
	}
	defer u.end()
	if err := checkDigest(dgst); err != nil {
		return err
	}
	u.store.notePush()
	return u.blob.place(dgst, u.store.change, func() error {
		u.store.protect(dgst)
		u.store.link(u.repository, dgst)
		return nil
	})
}

// Cancel ends the upload and frees its room.
func (u *Upload) Cancel() {
	u.busy.Lock()
	defer u.busy.Unlock()
	u.end()
}

func (u *Upload) end() {
	if u.blob == nil {
		return
	}
	u.blob.close()
	u.blob = nil
	u.store.uploads.mu.Lock()
	defer u.store.uploads.mu.Unlock()
	delete(u.store.uploads.open, u.ID)
}

// expireUploads removes idle uploads, ours and those that distribution left, and returns their size.
func (s *Store) expireUploads() (freed int64) {
	for _, upload := range s.uploads.all() {
		if upload.busy.TryLock() {
			if upload.blob != nil && s.now().Sub(upload.touched) >= UploadIdle {
				freed += upload.blob.size
				upload.end()
			}
			upload.busy.Unlock()
		}
	}
	s.write.Lock()
	defer s.write.Unlock()
	s.index.leftovers = slices.DeleteFunc(s.index.leftovers, func(upload leftover) bool {
		gone := s.now().Sub(upload.touched) >= UploadIdle && os.RemoveAll(upload.dir) == nil
		if gone {
			freed += upload.size
		}
		return gone
	})
	s.measure()
	return freed
}

// CheckBlob answers a pusher who asks whether a blob must be sent. A blob that is reported present
// is protected from collection, since the pusher will skip it.
func (s *Store) CheckBlob(repository string, dgst digest.Digest) (int64, error) {
	return s.Mount(repository, repository, dgst)
}

// Mount gives a repository a blob of another on a pusher's behalf. It returns ErrNotFound if that
// one lacks it.
func (s *Store) Mount(repository, from string, dgst digest.Digest) (int64, error) {
	s.notePush()
	return s.withHeldBlob(repository, dgst, s.change, func() error {
		if _, linked := s.index.linked(from, dgst); !linked {
			return ErrNotFound
		}
		s.protect(dgst)
		s.link(repository, dgst)
		return nil
	})
}
