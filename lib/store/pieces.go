package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/zeebo/xxh3"
)

const (
	// pieceSize and checksumSize are part of the journal's format.
	pieceSize    = 256 << 10
	checksumSize = 4
	// learningWait bounds how long a read waits for the checksums of a blob that has none yet. It is
	// below the time after which an agent tries another source.
	learningWait = time.Second
)

// checksums holds the low bytes, big-endian, of the XXH3 of each piece of a blob. A digest condemns a
// blob only once all of it is sent, and by then the pull is lost; these find damage before a byte of
// it leaves. A CRC would add 7% to the cost of a pull, four times as much.
type checksums []byte

// describe reports whether there is one for each piece of a blob of that size.
func (c checksums) describe(size int64) bool {
	return int64(len(c)) == (size+pieceSize-1)/pieceSize*checksumSize
}

func (c checksums) of(piece int64) uint32 { return binary.BigEndian.Uint32(c[piece*checksumSize:]) }

func (c checksums) with(piece *xxh3.Hasher) checksums {
	return binary.BigEndian.AppendUint32(c, uint32(piece.Sum64()))
}

// summer works out a blob's digest and its checksums in one pass.
type summer struct {
	whole hash.Hash
	size  int64
	// full has the pieces that are complete, and open has taken in the rest.
	full checksums
	open xxh3.Hasher
}

func newSummer() *summer { return &summer{whole: sha256.New()} }

func (s *summer) add(p []byte) {
	s.whole.Write(p)
	for len(p) > 0 {
		n := min(int64(len(p)), pieceSize-s.size%pieceSize)
		_, _ = s.open.Write(p[:n]) // a hash takes any write
		if s.size, p = s.size+n, p[n:]; s.size%pieceSize == 0 {
			s.full = s.full.with(&s.open)
			s.open.Reset()
		}
	}
}

// checksums returns none for a small blob, which is hashed whole when it is read.
func (s *summer) checksums() checksums {
	switch {
	case s.size <= SmallBlob:
		return nil
	case s.size%pieceSize == 0:
		return s.full
	}
	return s.full.with(&s.open)
}

// keepChecksums records those of a blob that the index holds. The caller holds s.write.
func (s *Store) keepChecksums(dgst digest.Digest, sums checksums) {
	if sums != nil {
		// The index has them even if the journal cannot take them, and they can be worked out again.
		_ = s.note(entry{Blob: dgst, Checksums: sums})
	}
}

// checksumsOf returns a blob's checksums. An adopted blob has none until it has been verified once,
// which starts here; if that takes long, the blob is sent unchecked this time.
func (s *Store) checksumsOf(dgst digest.Digest) (checksums, error) {
	if b, _ := s.held(dgst); b.checksums != nil {
		return b.checksums, nil
	}
	select {
	case result := <-s.examine(dgst):
		if errors.Is(result.Err, ErrNotFound) {
			return nil, result.Err
		}
	case <-time.After(learningWait):
	}
	b, _ := s.held(dgst)
	return b.checksums, nil
}

// pieceReader reads a blob's file, and hands out no byte of a piece that fails its checksum.
type pieceReader struct {
	file      *os.File
	size      int64
	checksums checksums
	// position is the next byte to read, and checked the end of the last piece that passed.
	position, checked int64
}

func (r *pieceReader) Read(p []byte) (int, error) {
	switch {
	case r.position >= r.size:
		return 0, io.EOF
	case len(p) == 0:
		return 0, nil
	case r.checksums == nil:
		r.checked = r.size
	case r.position >= r.checked:
		start := r.position - r.position%pieceSize
		length := min(pieceSize, r.size-start)
		if err := r.check(start, length, p); err != nil {
			return 0, err
		}
		r.checked = start + length
		// A buffer that fits the piece has it already. A smaller one reads it again, from the page cache.
		if length <= int64(len(p)) && start == r.position {
			r.position = r.checked
			return int(length), nil
		}
	}
	p = p[:min(int64(len(p)), r.checked-r.position)]
	if err := r.readAt(p, r.position); err != nil {
		return 0, err
	}
	r.position += int64(len(p))
	return len(p), nil
}

func (r *pieceReader) check(start, length int64, scratch []byte) error {
	var sum xxh3.Hasher
	for done := int64(0); done < length; {
		part := scratch[:min(int64(len(scratch)), length-done)]
		if err := r.readAt(part, start+done); err != nil {
			return err
		}
		_, _ = sum.Write(part) // a hash takes any write
		done += int64(len(part))
	}
	if uint32(sum.Sum64()) != r.checksums.of(start/pieceSize) {
		return ErrDamaged
	}
	return nil
}

// readAt takes a file that ends early for a damaged one.
func (r *pieceReader) readAt(p []byte, offset int64) error {
	_, err := r.file.ReadAt(p, offset)
	if ended(err) {
		return ErrDamaged
	}
	return err
}
