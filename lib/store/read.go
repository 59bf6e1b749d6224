package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/oci"
)

// Content is a stored manifest.
type Content struct {
	MediaType string
	Digest    digest.Digest
	// Body is shared, and must not be changed.
	Body []byte
	// Subject is set if the manifest is a referrer.
	Subject digest.Digest
}

// Manifest returns a manifest by tag, or by digest if tag is empty, and notes that it was used.
func (s *Store) Manifest(repository, tag string, dgst digest.Digest) (Content, error) {
	s.mu.RLock()
	if tag != "" {
		dgst = s.index.lookup(repository).tags[tag].Digest
	}
	img := s.index.servable(repository, dgst)
	if img == nil {
		s.mu.RUnlock()
		return Content{}, ErrNotFound
	}
	content, size := img.content, s.index.blobs[dgst].size
	s.mu.RUnlock()
	body, err := s.readSmall(dgst, size)
	if err != nil {
		return Content{}, err
	}
	img.usedAt.Store(s.now().Unix())
	return Content{MediaType: content.MediaType, Digest: dgst, Body: body, Subject: content.Subject}, nil
}

// Blob is a blob to read, which may be stored or still arriving. It must be closed.
type Blob interface {
	// Size returns the length, or -1 if the blob is arriving from a source that did not state one.
	Size() int64
	// CopyTo writes length bytes from offset on, or with a length of -1 all that follow. For a blob
	// that is arriving it withholds the last of them until the whole matches its digest. A stored
	// blob stops before a damaged piece, with ErrUnreadable. It may be called once.
	CopyTo(ctx context.Context, w io.Writer, offset, length int64) error
	Close()
}

// BlobSize returns the size of a blob of the repository, or ErrNotFound.
func (s *Store) BlobSize(repository string, dgst digest.Digest) (int64, error) {
	s.mu.RLock()
	b, linked := s.index.linked(repository, dgst)
	// A pulled-through manifest may be followed by a layer that arrives through another repository.
	owed := !linked && s.index.holds(dgst) && s.index.namedBy(repository, dgst) != ""
	s.mu.RUnlock()
	switch {
	case linked:
		return b.size, nil
	case !owed:
		return 0, ErrNotFound
	}
	return s.withHeldBlob(repository, dgst, s.changeLater, func() error {
		s.link(repository, dgst)
		return nil
	})
}

// SizeAnywhere returns the size of a blob that is on the disk under any repository, or ErrNotFound.
func (s *Store) SizeAnywhere(dgst digest.Digest) (int64, error) {
	size, held := s.heldSize(dgst)
	if !held {
		return 0, ErrNotFound
	}
	return size, s.checkFile(dgst)
}

// OpenBlob opens a stored blob of the repository, or returns ErrNotFound.
func (s *Store) OpenBlob(repository string, dgst digest.Digest) (Blob, error) {
	size, err := s.BlobSize(repository, dgst)
	if err != nil {
		return nil, err
	}
	return s.openStored(dgst, size)
}

func (s *Store) openStored(dgst digest.Digest, size int64) (Blob, error) {
	if size <= SmallBlob {
		body, err := s.readSmall(dgst, size)
		if err != nil {
			return nil, err
		}
		return memoryBlob(body), nil
	}
	file, err := s.openSized(dgst, size)
	if err != nil {
		return nil, s.suspect(dgst, err)
	}
	sums, err := s.checksumsOf(dgst)
	if err != nil {
		closeRead(file)
		return nil, err
	}
	if !sums.describe(size) {
		sums = nil
	}
	return &fileBlob{store: s, digest: dgst, pieces: pieceReader{file: file, size: size, checksums: sums}}, nil
}

// Reader opens a stored blob of the repository as a plain stream, which is checked for its size only.
func (s *Store) Reader(repository string, dgst digest.Digest) (io.ReadCloser, error) {
	size, err := s.BlobSize(repository, dgst)
	if err != nil {
		return nil, err
	}
	file, err := s.openSized(dgst, size)
	if err != nil {
		return nil, s.suspect(dgst, err)
	}
	return file, nil
}

func (s *Store) openSized(dgst digest.Digest, size int64) (*os.File, error) {
	file, err := openFile(s.paths.blob(dgst), unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(int(file.Fd()), &stat); err == nil && stat.Size != size {
		err = fmt.Errorf("%w: it has %d bytes, not %d", ErrDamaged, stat.Size, size)
	}
	if err != nil {
		closeRead(file)
		return nil, err
	}
	return file, nil
}

// readSmall serves manifests and small blobs from memory. They are checked on their way there.
func (s *Store) readSmall(dgst digest.Digest, size int64) ([]byte, error) {
	if body, cached := s.small.get(dgst); cached {
		return body, nil
	}
	body, err := s.readVerified(dgst, size)
	if err != nil {
		return nil, s.suspect(dgst, err)
	}
	s.small.add(dgst, body)
	return body, nil
}

func (s *Store) readVerified(dgst digest.Digest, size int64) ([]byte, error) {
	if size > oci.MaxManifestSize {
		return nil, fmt.Errorf("%s is too large for a manifest", dgst)
	}
	file, err := s.openSized(dgst, size)
	if err != nil {
		return nil, err
	}
	defer closeRead(file)
	body := make([]byte, size)
	if _, err := io.ReadFull(file, body); err != nil {
		return nil, err
	}
	if digest.FromBytes(body) != dgst {
		return nil, ErrDamaged
	}
	return body, nil
}

type memoryBlob []byte

func (b memoryBlob) Size() int64 { return int64(len(b)) }

func (b memoryBlob) Close() {}

func (b memoryBlob) CopyTo(_ context.Context, w io.Writer, offset, length int64) error {
	if length < 0 {
		length = b.Size() - offset
	}
	_, err := w.Write(b[offset : offset+length])
	return err
}

type fileBlob struct {
	store  *Store
	digest digest.Digest
	pieces pieceReader
}

func (b *fileBlob) Size() int64 { return b.pieces.size }

func (b *fileBlob) Close() { closeRead(b.pieces.file) }

func (b *fileBlob) CopyTo(_ context.Context, w io.Writer, offset, length int64) error {
	b.pieces.position = offset
	rest := io.Reader(&b.pieces)
	if length >= 0 && offset+length < b.Size() {
		// Not io.LimitReader, which would leave a short range only as short a buffer to check its piece with.
		rest = &cutReader{Reader: rest, left: length}
	}
	_, err := b.store.reading.Copy(w, rest)
	if errors.Is(err, ErrDamaged) || errors.Is(err, unix.EIO) {
		return fmt.Errorf("%w: %w", ErrUnreadable, b.store.suspect(b.digest, err))
	}
	return err
}

// cutReader ends a stream after so many bytes, and drops what a read brought beyond them.
type cutReader struct {
	io.Reader
	left int64
}

func (r *cutReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.Reader.Read(p)
	n = int(min(int64(n), r.left))
	r.left -= int64(n)
	return n, err
}
