package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// roomWait is how long a pull waits for room, which a running collection can delay. It is then streamed.
const roomWait = 3 * time.Second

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
	if err := f.findRoom(ctx, blob, size); err != nil {
		blob.close()
		return err
	}
	defer blob.unlink()
	f.change(func() { f.blob, f.size = blob, size })

	pool, done := s.receiving.pool()
	defer done()
	buffer := pool.Get()
	defer pool.Put(buffer)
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
	return blob.place(f.digest, s.changeLater, func() error {
		if s.index.named[f.digest] == 0 {
			s.claim(f.digest)
		}
		s.link(f.repository, f.digest)
		return nil
	})
}

// findRoom is expect, except that it stops waiting for room to be made once a pull is kept waiting too.
func (f *flight) findRoom(ctx context.Context, blob *staged, size int64) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var check func()
	check = func() {
		if f.pulls.Load() > 0 || ctx.Err() != nil {
			giveUp()
			return
		}
		time.AfterFunc(roomWait, check)
	}
	defer time.AfterFunc(roomWait, check).Stop()
	return blob.expect(ctx, size)
}

// wrongBytes words a mismatch as the source's fault, not the client's.
func wrongBytes(body io.Reader, mismatch error) error {
	if source, ok := body.(interface{ Discredit() }); ok {
		source.Discredit()
	}
	return oci.Errorf(oci.UpstreamFailed, "the source sent wrong bytes: %v", mismatch)
}
