package store_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

const piece = 256 << 10

func readRange(t *testing.T, s *store.Store, dgst digest.Digest, offset, length int) ([]byte, error) {
	blob, err := s.OpenBlob(repo, dgst)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	var got bytes.Buffer
	err = blob.CopyTo(t.Context(), &got, int64(offset), int64(length))
	return got.Bytes(), err
}

// crowd holds all of a store's wide buffers until the test ends, so that the next reader gets a narrow one.
func crowd(t *testing.T, s *store.Store) {
	img := storetest.New("crowd", storetest.Bytes("crowd", piece)).Push(t, s, repo, "crowd")
	for range 16 {
		blob, err := s.OpenBlob(repo, img.Layer())
		require.NoError(t, err)
		w := stalledWriter{t: t, reached: make(chan struct{})}
		go func() {
			defer blob.Close()
			_ = blob.CopyTo(t.Context(), w, 0, -1)
		}()
		<-w.reached
	}
}

type stalledWriter struct {
	t       *testing.T
	reached chan struct{}
}

func (w stalledWriter) Write([]byte) (int, error) {
	close(w.reached)
	<-w.t.Context().Done()
	return 0, w.t.Context().Err()
}

func TestNoReadHandsOutAByteOfADamagedPiece(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T, *store.Store){"alone": func(*testing.T, *store.Store) {}, "in a crowd": crowd} {
		t.Run(name, func(t *testing.T) {
			path, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
			s := storetest.Open(t, store.Options{Path: path})
			prepare(t, s)
			for _, size := range []int{store.SmallBlob + 1, piece - 1, piece, piece + 1, 2 * piece, 3*piece + 77} {
				for range 5 {
					layer := storetest.Bytes("layer", size)
					require.NoError(t, storetest.PushBlob(t.Context(), s, repo, layer))
					dgst, offset, flipped := digest.FromBytes(layer), random.IntN(size), random.IntN(size)
					end := offset + 1 + random.IntN(size-offset)
					got, err := readRange(t, s, dgst, offset, end-offset)
					require.NoError(t, err)
					require.True(t, bytes.Equal(layer[offset:end], got))

					storetest.FlipBit(t, path, dgst, int64(flipped))
					got, err = readRange(t, s, dgst, offset, end-offset)
					if bad := flipped / piece; bad < offset/piece || bad > (end-1)/piece {
						require.NoError(t, err)
						require.ErrorIs(t, s.Verify(t.Context(), dgst, nil), store.ErrDamaged)
					} else {
						require.ErrorIs(t, err, store.ErrUnreadable)
						end = max(offset, bad*piece)
					}
					require.True(t, bytes.Equal(layer[offset:end], got), "size %d, flipped %d, range %d to %d", size, flipped, offset, end)
					_, err = s.BlobSize(repo, dgst)
					require.ErrorIs(t, err, store.ErrNotFound)
				}
			}
		})
	}
}

func editJournal(t *testing.T, path, pattern, replacement string) {
	journal, err := os.ReadFile(journalFile(path))
	require.NoError(t, err)
	edited := regexp.MustCompile(pattern).ReplaceAll(journal, []byte(replacement))
	require.NotEqual(t, journal, edited)
	require.NoError(t, os.WriteFile(journalFile(path), edited, 0o644))
}

func TestChecksumsAcrossARestart(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	img := storetest.New("a", storetest.Bytes("layer", 3*piece)).Push(t, s, repo, "v1")
	crashed := crashCopy(t, path)
	require.NoError(t, s.Close())
	findsDamage := func(t *testing.T, s *store.Store, path string) {
		storetest.FlipBit(t, path, img.Layer(), 2*piece)
		got, err := readRange(t, s, img.Layer(), 0, -1)
		assert.ErrorIs(t, err, store.ErrUnreadable)
		assert.Equal(t, 2*piece, len(got))
	}

	t.Run("they survive a stop and a crash", func(t *testing.T) {
		for _, path := range []string{crashCopy(t, path), crashed} {
			findsDamage(t, storetest.Open(t, store.Options{Path: path}), path)
		}
	})
	// In a bubble, so that a read's patience does not run out on a busy machine.
	run := func(name string, test func(*testing.T)) { t.Run(name, func(t *testing.T) { synctest.Test(t, test) }) }
	run("a blob that has none learns them", func(t *testing.T) {
		path := crashCopy(t, path)
		editJournal(t, path, `\{"blob".*\n`, "")
		s := storetest.Open(t, store.Options{Path: path})
		assert.Empty(t, s.Problems())
		require.NoError(t, img.Read(t.Context(), s, repo, "v1"))
		findsDamage(t, s, path)
	})
	run("a blob that has none is hashed at its first read", func(t *testing.T) {
		path := crashCopy(t, path)
		editJournal(t, path, `\{"blob".*\n`, "")
		storetest.FlipBit(t, path, img.Layer(), 2*piece)
		_, err := storetest.Open(t, store.Options{Path: path}).OpenBlob(repo, img.Layer())
		assert.ErrorIs(t, err, store.ErrDamaged)
	})
	t.Run("wrong ones cost no blob", func(t *testing.T) {
		path := crashCopy(t, path)
		editJournal(t, path, `"checksums":"....`, `"checksums":"AAAA`)
		s := storetest.Open(t, store.Options{Path: path})
		assert.ErrorIs(t, img.Read(t.Context(), s, repo, "v1"), store.ErrUnreadable)
		assert.NoError(t, img.Read(t.Context(), s, repo, "v1"))
	})
}
