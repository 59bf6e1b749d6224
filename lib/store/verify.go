package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/manifest"
)

// ErrDamaged says that a stored blob did not match its digest. It has been set aside, so it also
// counts as ErrNotFound.
var ErrDamaged = fmt.Errorf("damaged, so %w", ErrNotFound)

// ErrUnreadable says that a stored blob could not be read to its end. What was read before is sound,
// and the blob has been examined, so opening it again gives a good copy or a miss.
var ErrUnreadable = errors.New("the stored copy is unreadable")

// Pace slows a transfer down. It is called after each read, with a size of at most
// oci.DefaultBufferSize. (*rate.Limiter).WaitN is one.
type Pace func(ctx context.Context, n int) error

// Whole returns nil if every manifest, config and layer of an image is on this disk at its stated
// size. Otherwise the error is ErrNotFound and names the first part that is not.
func (s *Store) Whole(repository string, dgst digest.Digest) error {
	s.mu.RLock()
	images, missing := s.index.descend(repository, dgst)
	var parts []manifest.Ref
	for _, img := range images {
		parts = append(parts, manifest.Ref{Digest: img.Digest, Size: s.index.blobs[img.Digest].size})
		parts = append(parts, img.content.Blobs...)
	}
	s.mu.RUnlock()
	if missing != "" {
		return fmt.Errorf("manifest %s is %w", missing, ErrNotFound)
	}
	for _, part := range parts {
		if err := s.checkRef(context.Background(), part); err != nil {
			return fmt.Errorf("blob %s is %w", part.Digest, err)
		}
	}
	return nil
}

func (s *Store) held(dgst digest.Digest) (blob, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b, held := s.index.blobs[dgst]
	return b, held
}

func (s *Store) heldSize(dgst digest.Digest) (int64, bool) {
	b, held := s.held(dgst)
	return b.size, held
}

// checkFile compares the index's word on a blob with the disk, without reading it.
func (s *Store) checkFile(dgst digest.Digest) error {
	want, held := s.heldSize(dgst)
	if !held {
		return ErrNotFound
	}
	size, err := fileSize(s.paths.blob(dgst))
	if err == nil && size != want {
		err = ErrDamaged
	}
	if err != nil {
		return s.suspect(dgst, err)
	}
	return nil
}

// checkRef also compares the size that a manifest states. The index cannot know of a file that was
// cut short before the store was opened.
func (s *Store) checkRef(ctx context.Context, ref manifest.Ref) error {
	if err := s.checkFile(ref.Digest); err != nil {
		return err
	}
	if size, _ := s.heldSize(ref.Digest); size == ref.Size {
		return nil
	}
	if err := s.Verify(ctx, ref.Digest, nil); err != nil {
		return err
	}
	return fmt.Errorf("%w at the size of %d that the manifest states", ErrNotFound, ref.Size)
}

// recheckSizes sets aside those of the blobs that are lost or cut short, so that the index is right about them.
func (s *Store) recheckSizes(ctx context.Context, refs []manifest.Ref) {
	for _, ref := range refs {
		// The caller consults the index next, and words its own error.
		_ = s.checkRef(ctx, ref)
	}
}

// suspect handles a failed read. If the blob is indeed lost or damaged, it becomes a miss.
func (s *Store) suspect(dgst digest.Digest, cause error) error {
	if !absent(cause) && !errors.Is(cause, ErrDamaged) && !errors.Is(cause, unix.EIO) {
		return cause
	}
	if result := <-s.examine(dgst); result.Err != nil {
		return result.Err
	}
	// A good copy has just replaced it, but what the caller knew of it may be out of date.
	return ErrNotFound
}

// examine verifies a blob once for all the readers who doubt it, and goes on when they have left.
func (s *Store) examine(dgst digest.Digest) <-chan singleflight.Result {
	return s.examining.DoChan(string(dgst), func() (any, error) { return nil, s.Verify(context.Background(), dgst, nil) })
}

// Verify reads a blob and compares it with its digest. A damaged blob is set aside (ErrDamaged) and
// a lost one forgotten (ErrNotFound); either way the next good copy takes its place. pace may be nil.
func (s *Store) Verify(ctx context.Context, dgst digest.Digest, pace Pace) error {
	if _, held := s.heldSize(dgst); !held {
		return ErrNotFound
	}
	file, err := openFile(s.paths.blob(dgst), unix.O_RDONLY)
	if absent(err) {
		return errors.Join(ErrNotFound, s.setAside(dgst, nil))
	}
	if err != nil {
		return err
	}
	defer closeRead(file)
	buffer := s.buffers.Get()
	defer s.buffers.Put(buffer)
	sums := newSummer()
	for err == nil {
		var n int
		n, err = file.Read(*buffer)
		sums.add((*buffer)[:n])
		if err == nil && pace != nil {
			err = pace(ctx, n)
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	switch {
	case errors.Is(err, io.EOF) && checkSum(sums.whole, dgst) == nil:
		s.learn(dgst, blob{size: sums.size, checksums: sums.checksums()})
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, unix.EIO):
		return errors.Join(ErrDamaged, s.setAside(dgst, file))
	}
	return err
}

// learn corrects the index by a blob that has just matched its digest: one that was adopted, or that
// somebody has restored by hand.
func (s *Store) learn(dgst digest.Digest, sound blob) {
	if known, _ := s.held(dgst); known.size == sound.size && bytes.Equal(known.checksums, sound.checksums) {
		return
	}
	s.write.Lock()
	defer s.write.Unlock()
	known, held := s.index.blobs[dgst]
	if !held {
		return
	}
	if known.size != sound.size {
		s.update(func() { s.index.addBlob(dgst, sound.size) })
		s.measure()
	}
	s.keepChecksums(dgst, sound.checksums)
}

// setAside takes a blob out of the index and its file out of the tree, unless the tree no longer
// has the file that was examined: nil if there was none.
func (s *Store) setAside(dgst digest.Digest, examined *os.File) error {
	lock := s.fileLock(dgst)
	lock.Lock()
	defer lock.Unlock()
	var moved error
	if current, err := os.Stat(s.paths.blob(dgst)); err == nil {
		if examined == nil {
			return nil
		}
		if info, err := examined.Stat(); err != nil || !os.SameFile(info, current) {
			return err
		}
		if moved = makeDirectory(s.paths.damaged); moved == nil {
			moved = os.Rename(s.paths.blob(dgst), s.paths.damaged+"/"+dgst.Encoded())
		}
	}
	s.write.Lock()
	defer s.write.Unlock()
	if s.index.holds(dgst) {
		s.log.Warn("a stored blob is lost or damaged", "digest", dgst)
		s.update(func() { s.index.dropBlob(dgst) })
		s.measure()
		// Its links may have been lost with it.
		s.treeBehind = s.treeBehind || examined == nil
	}
	return moved
}
