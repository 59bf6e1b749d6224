package store

import (
	"context"
	"errors"
	"hash"
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/oci"
)

// writebackStep is how much of a large blob may be dirty before the kernel is told to write it out.
// One huge sync at the end would stall other users of the disk, such as etcd.
const writebackStep = 8 << 20

// staged is a blob on its way in. It is the only way for bytes to enter the tree.
type staged struct {
	store *Store
	file  *os.File
	sums  *summer
	// size is written, promised is granted by the account, and flushed is handed to the disk.
	size, promised, flushed int64
	// placed says that the file has moved into the tree.
	placed bool
}

func (s *Store) stage() (*staged, error) {
	if s.flights.isStopped() {
		return nil, errClosed()
	}
	path := s.paths.staging + "/" + strconv.FormatUint(s.stagedSeq.Add(1), 10)
	const flags = unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
	file, err := openFile(path, flags)
	if absent(err) {
		if err = s.paths.create(); err == nil {
			file, err = openFile(path, flags)
		}
	}
	if err != nil {
		return nil, s.space.explain(err)
	}
	return &staged{store: s, file: file, sums: newSummer()}, nil
}

// expect obtains room for n more bytes, so that a blob of known size is refused before it is sent.
func (b *staged) expect(ctx context.Context, n int64) error {
	need := n - (b.promised - b.size)
	if need <= 0 {
		return nil
	}
	if err := b.store.space.promise(ctx, need, b.promised); err != nil {
		return err
	}
	b.promised += need
	return nil
}

func (b *staged) write(ctx context.Context, p []byte) error {
	if err := b.expect(ctx, int64(len(p))); err != nil {
		return err
	}
	if _, err := b.file.Write(p); err != nil {
		return b.store.space.explain(err)
	}
	b.sums.add(p)
	b.size += int64(len(p))
	b.store.space.adjust(0, -int64(len(p)))
	if b.size-b.flushed >= writebackStep {
		// Only a hint: the sync in place reports any failure.
		_ = unix.SyncFileRange(int(b.file.Fd()), b.flushed, b.size-b.flushed, unix.SYNC_FILE_RANGE_WRITE)
		b.flushed = b.size
	}
	return nil
}

// settle returns the room that was promised and not used.
func (b *staged) settle() {
	b.store.space.adjust(b.size-b.promised, b.size-b.promised)
	b.promised = b.size
}

// verify returns an error unless the bytes so far are the named blob.
func (b *staged) verify(dgst digest.Digest) error { return checkSum(b.sums.whole, dgst) }

func checkSum(sum hash.Hash, want digest.Digest) error {
	if got := digest.NewDigest(digest.SHA256, sum); got != want {
		return oci.Errorf(oci.DigestInvalid, "the content has digest %s, not %s", got, want)
	}
	return nil
}

// place verifies the blob, makes it durable in the tree and adds it to the index, replacing any
// copy there, which may be damaged. adopt runs inside the same change (Store.change or
// Store.changeLater), so that no collection sees the blob before it is protected.
func (b *staged) place(dgst digest.Digest, change func(func() error) error, adopt func() error) error {
	s := b.store
	if err := b.verify(dgst); err != nil {
		return err
	}
	if err := b.file.Sync(); err != nil {
		return s.space.explain(err)
	}
	lock := s.fileLock(dgst)
	lock.Lock()
	unlock := sync.OnceFunc(lock.Unlock)
	defer unlock()
	dir := s.paths.blobDir(dgst)
	if err := makeDurableDirectory(dir); err != nil {
		return s.space.explain(err)
	}
	if err := os.Rename(b.file.Name(), s.paths.blob(dgst)); err != nil {
		return s.space.explain(err)
	}
	b.placed = true
	synced := s.space.explain(syncDirectory(dir))
	return change(func() error {
		s.update(func() { s.index.addBlob(dgst, b.size) })
		unlock()
		s.keepChecksums(dgst, b.sums.checksums())
		s.measure()
		s.space.accepted(b.size)
		b.release()
		if synced != nil {
			return synced
		}
		return adopt()
	})
}

func (b *staged) release() {
	b.store.space.adjust(-b.promised, b.size-b.promised)
	b.promised, b.size = 0, 0
}

// unlink gives up the name and the room. Those who have the file open can still read it.
func (b *staged) unlink() {
	if !b.placed {
		if err := os.Remove(b.file.Name()); err != nil && !absent(err) {
			b.store.log.Warn("cannot remove an unfinished upload", "error", err)
		}
	}
	b.release()
}

// close ends the blob's staging, whether it was placed or not.
func (b *staged) close() {
	b.unlink()
	closeRead(b.file)
}

// closeRead closes what was only read, or was synced or given up, so that a failure loses nothing.
func closeRead(c io.Closer) { _ = c.Close() }

// fill is io.ReadFull, except that it keeps a clean end (io.EOF) apart from a broken one.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var read int
		read, err = r.Read(buffer[n:])
		n += read
	}
	return n, err
}

// ended reports a reader's clean end. An error that wraps io.EOF is a connection that broke.
func ended(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// claim keeps a blob until the manifest that a copy is about to store names it. The caller holds s.write.
func (s *Store) claim(dgst digest.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.claimed[dgst] = s.now()
}

// protect keeps a blob that a pusher counts on, across a restart too. The caller holds s.write.
func (s *Store) protect(dgst digest.Digest) {
	if err := s.note(entry{Checked: dgst, At: s.now().UTC()}); err != nil {
		s.log.Warn("cannot record a pusher's check", "digest", dgst, "error", err)
	}
}

// Link gives a repository a blob that the store holds under any other, and keeps it from being
// collected until a manifest names it. It returns the blob's size, or ErrNotFound.
func (s *Store) Link(repository string, dgst digest.Digest) (int64, error) {
	return s.withHeldBlob(repository, dgst, s.changeLater, func() error {
		s.claim(dgst)
		s.link(repository, dgst)
		return nil
	})
}

// withHeldBlob calls use inside change if the blob's file is on the disk.
func (s *Store) withHeldBlob(repository string, dgst digest.Digest, change func(func() error) error, use func() error) (size int64, err error) {
	if err := checkNames(repository, dgst); err != nil {
		return 0, err
	}
	if err := s.checkFile(dgst); err != nil {
		return 0, err
	}
	err = change(func() error {
		b, held := s.index.blobs[dgst]
		if !held {
			return ErrNotFound
		}
		size = b.size
		return use()
	})
	return size, err
}

// OutOfRoom reports whether err is a lack of room, after which a pull can still be streamed.
func OutOfRoom(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Reason != NotWritable
}
