package store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

// tap is a source whose bytes the test pours in.
type tap struct {
	*io.PipeWriter
	source store.Source
	opened atomic.Int32
}

func newTap(size int) *tap {
	reader, writer := io.Pipe()
	t := &tap{PipeWriter: writer}
	t.source = func(ctx context.Context) (io.ReadCloser, int64, error) {
		t.opened.Add(1)
		context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		return reader, int64(size), nil
	}
	return t
}

func (p *tap) pour(t *testing.T, part []byte) {
	t.Helper()
	_, err := p.Write(part)
	require.NoError(t, err)
	synctest.Wait()
}

func pull(ctx context.Context, s *store.Store, content []byte, source store.Source, w io.Writer, offset, length int64) error {
	blob, err := s.Pull(ctx, repo, digest.FromBytes(content), source)
	if err != nil {
		return err
	}
	defer blob.Close()
	return blob.CopyTo(ctx, w, offset, length)
}

func TestCrowdSharesOneDownloadAndNobodyWaitsForAStuckClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, content := storetest.Open(t, store.Options{}), storetest.Bytes("a", mib)
		upstream := newTap(len(content))
		unread, stuck := io.Pipe()
		go func() { assert.Error(t, pull(t.Context(), s, content, upstream.source, stuck, 0, -1)) }()
		clients := make([]bytes.Buffer, 50)
		var crowd sync.WaitGroup
		for i := range clients {
			crowd.Go(func() { assert.NoError(t, pull(t.Context(), s, content, upstream.source, &clients[i], 0, -1)) })
		}
		synctest.Wait()
		crowd.Go(func() {
			downloaded, err := s.Fetch(t.Context(), other, digest.FromBytes(content), upstream.source, nil)
			assert.NoError(t, err)
			assert.False(t, downloaded)
		})
		upstream.pour(t, content[:mib/2])
		assert.Equal(t, 1, s.LiveMisses())
		for i := range clients {
			assert.Equal(t, mib/2-1, clients[i].Len(), "bytes flow while the blob arrives")
		}
		upstream.pour(t, content[mib/2:])
		require.NoError(t, upstream.Close())
		crowd.Wait()
		for i := range clients {
			assert.True(t, bytes.Equal(content, clients[i].Bytes()))
		}
		assert.EqualValues(t, 1, upstream.opened.Load())
		_, err := s.BlobSize(other, digest.FromBytes(content))
		assert.NoError(t, err)
		require.NoError(t, unread.Close())
		synctest.Wait()
	})
}

func TestDownloadOutlivesItsPullWithinABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storetest.Open(t, store.Options{})
		abandon := func(content []byte) *tap {
			upstream := newTap(len(content))
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
			defer cancel()
			require.ErrorIs(t, pull(ctx, s, content, upstream.source, io.Discard, 0, -1), context.DeadlineExceeded)
			return upstream
		}
		content := storetest.Bytes("a", 1000)
		upstream := abandon(content)
		upstream.pour(t, content)
		require.NoError(t, upstream.Close())
		synctest.Wait()
		assert.Len(t, s.Blobs(), 1)

		abandon(storetest.Bytes("b", 1000))
		assert.EqualValues(t, 2000, usage(t, s).Used)
		time.Sleep(store.FlightLinger)
		synctest.Wait()
		assert.EqualValues(t, 1000, usage(t, s).Used)
	})
}

func TestPullLiftsThePaceOfAFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, content := storetest.Open(t, store.Options{}), storetest.Bytes("a", 4*mib)
		var paced atomic.Int32
		go func() {
			_, err := s.Fetch(t.Context(), repo, digest.FromBytes(content), storetest.Source(content), func(context.Context, int) error {
				paced.Add(1)
				time.Sleep(time.Second)
				return nil
			})
			assert.NoError(t, err)
		}()
		synctest.Wait()
		require.NoError(t, pull(t.Context(), s, content, nil, io.Discard, 0, -1))
		synctest.Wait()
		assert.EqualValues(t, 1, paced.Load())
	})
}

func TestJoinerUsesItsOwnSourceWhenTheSharedOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, content := storetest.Open(t, store.Options{}), storetest.Bytes("a", 1000)
		refused := errors.New("refused")
		go func() {
			_, err := s.Fetch(t.Context(), repo, digest.FromBytes(content), func(context.Context) (io.ReadCloser, int64, error) {
				time.Sleep(time.Second)
				return nil, 0, refused
			}, nil)
			assert.ErrorIs(t, err, refused)
		}()
		synctest.Wait()
		var got bytes.Buffer
		require.NoError(t, pull(t.Context(), s, content, storetest.Source(content), &got, 0, -1))
		assert.Equal(t, content, got.Bytes())
	})
}

type discredited struct {
	io.ReadCloser
	told *atomic.Bool
}

func (d discredited) Discredit() { d.told.Store(true) }

// TestEveryWayOfStreaming crosses the room in the store with what the source says and sends.
func TestEveryWayOfStreaming(t *testing.T) {
	content := storetest.Bytes("a", mib)
	wrong := slices.Clone(content)
	wrong[mib-1]++
	for _, room := range []int64{2 * mib, mib / 2} {
		for _, stated := range []int64{mib, -1} {
			for _, part := range []oci.Range{{Length: mib}, {Offset: 10, Length: 20}, {Offset: mib - 300<<10, Length: 300 << 10}} {
				for _, sent := range [][]byte{content, wrong, content[:mib-1]} {
					path := t.TempDir()
					s := storetest.Open(t, store.Options{Path: path, Limits: budget(room)})
					var got bytes.Buffer
					var told atomic.Bool
					err := pull(t.Context(), s, content, func(context.Context) (io.ReadCloser, int64, error) {
						return discredited{io.NopCloser(bytes.NewReader(sent)), &told}, stated, nil
					}, &got, part.Offset, part.Length)
					right := bytes.Equal(sent, content)
					if right {
						require.NoError(t, err)
						require.True(t, bytes.Equal(content[part.Offset:][:part.Length], got.Bytes()))
					} else {
						requireCode(t, err, oci.UpstreamFailed)
						require.Less(t, int64(got.Len()), part.Length, "wrong bytes never complete a reply")
					}
					assert.Equal(t, !right, told.Load())
					assert.Equal(t, right && room > mib, len(s.Blobs()) == 1)
					assert.Equal(t, diskUsage(t, path), usage(t, s).Used)
				}
			}
		}
	}
}

func TestPullCarriesOnWhenTheFillThatItJoinedBreaks(t *testing.T) {
	content := storetest.Bytes("a", mib)
	wrong := slices.Clone(content)
	wrong[100]++
	for _, part := range []oci.Range{{Length: mib}, {Offset: 10, Length: 20_000}, {Offset: mib - 1000, Length: 1000}} {
		for _, sent := range [][]byte{content, wrong} {
			synctest.Test(t, func(t *testing.T) {
				s, peer := storetest.Open(t, store.Options{}), newTap(mib)
				var both sync.WaitGroup
				both.Go(func() {
					_, err := s.Fetch(t.Context(), repo, digest.FromBytes(content), peer.source, nil)
					assert.Error(t, err)
				})
				synctest.Wait()
				var got bytes.Buffer
				var err error
				both.Go(func() { err = pull(t.Context(), s, content, storetest.Source(content), &got, part.Offset, part.Length) })
				peer.pour(t, sent[:mib/2])
				require.NoError(t, peer.CloseWithError(io.ErrUnexpectedEOF))
				both.Wait()
				if part.Offset <= 100 && !bytes.Equal(sent, content) {
					requireCode(t, err, oci.UpstreamFailed)
					assert.Less(t, int64(got.Len()), part.Length, "wrong bytes never complete a reply")
					return
				}
				require.NoError(t, err)
				assert.True(t, bytes.Equal(content[part.Offset:][:part.Length], got.Bytes()))
				assert.Len(t, s.Blobs(), 1)
			})
		}
	}
}

// measured is a stream with nothing to say yet, which adds up the buffers that wait for it.
type measured struct {
	io.Reader
	total *atomic.Int64
}

func (m measured) Read(p []byte) (int, error) {
	m.total.Add(int64(len(p)))
	return m.Reader.Read(p)
}

func TestManyTransfersAtOnceHoldLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storetest.Open(t, store.Options{})
		silence, end := io.Pipe()
		var downloads, uploads atomic.Int64
		var all sync.WaitGroup
		for i := range store.MaxFlights {
			all.Go(func() {
				assert.Error(t, pull(t.Context(), s, storetest.Bytes("a", i+1), func(context.Context) (io.ReadCloser, int64, error) {
					return io.NopCloser(measured{silence, &downloads}), -1, nil
				}, io.Discard, 0, -1))
			})
		}
		synctest.Wait()
		const pushers = 64
		for range pushers {
			upload, err := s.StartUpload(t.Context(), repo)
			require.NoError(t, err)
			all.Go(func() { assert.Error(t, upload.Append(t.Context(), measured{silence, &uploads}, -1, -1)) })
		}
		synctest.Wait()
		assert.Equal(t, store.MaxFlights, s.LiveMisses())
		assert.LessOrEqual(t, downloads.Load(), int64(20*mib))
		assert.EqualValues(t, pushers*store.NarrowBuffer, uploads.Load())
		require.NoError(t, end.CloseWithError(io.ErrUnexpectedEOF))
		all.Wait()
	})
}

func TestRangeKeepsMovingWhileTheRestOfItsBlobArrives(t *testing.T) {
	content := storetest.Bytes("a", mib)
	wrong := slices.Clone(content)
	wrong[mib-1]++
	for _, length := range []int{1, 5, 10_000} {
		for _, sent := range [][]byte{content, wrong} {
			synctest.Test(t, func(t *testing.T) {
				s, upstream := storetest.Open(t, store.Options{}), newTap(mib)
				var got bytes.Buffer
				result := make(chan error, 1)
				go func() { result <- pull(t.Context(), s, content, upstream.source, &got, 10, int64(length)) }()
				for part := range slices.Chunk(sent, mib/32) {
					before := got.Len()
					time.Sleep(5 * time.Second)
					upstream.pour(t, part)
					require.True(t, got.Len() > before || got.Len() == length-1 && length < 32, "stalled at %d of %d", before, length)
					require.Less(t, got.Len(), length, "nothing unverified completes a reply")
				}
				require.NoError(t, upstream.Close())
				if err := <-result; bytes.Equal(sent, content) {
					require.NoError(t, err)
					assert.Equal(t, content[10:][:length], got.Bytes())
				} else {
					requireCode(t, err, oci.UpstreamFailed)
					assert.Less(t, got.Len(), length)
				}
			})
		}
	}
}
