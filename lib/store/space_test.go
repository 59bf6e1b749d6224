package store_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

const mib = 1 << 20

func usage(t *testing.T, s *store.Store) store.Usage {
	t.Helper()
	u, err := s.Usage()
	require.NoError(t, err)
	return u
}

// diskUsage adds up the blobs and unfinished uploads that are really there.
func diskUsage(t *testing.T, path string) (total int64) {
	t.Helper()
	require.NoError(t, filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && (info.Name() == "data" || strings.Contains(name, "/staging/")) {
			total += info.Size()
		}
		return err
	}))
	return total
}

func requireRefusal(t *testing.T, err error, reason store.Reason) {
	t.Helper()
	var refusal *store.Refusal
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, reason, refusal.Reason)
	requireCode(t, err, oci.InsufficientStorage)
}

func budget(size int64) store.Limits { return store.Limits{Budget: size, Reserve: new(int64)} }

func TestConcurrentUploadsCannotOverrunTheBudget(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path, Limits: budget(5 * mib)})
	results := make([]error, 16)
	var pushers sync.WaitGroup
	for i := range results {
		pushers.Go(func() { results[i] = storetest.PushBlob(t.Context(), s, repo, storetest.Bytes(fmt.Sprint(i), mib)) })
	}
	pushers.Wait()
	var stored int64
	for _, err := range results {
		if err == nil {
			stored += mib
		} else {
			requireRefusal(t, err, store.BudgetExhausted)
		}
	}
	assert.Positive(t, stored)
	assert.LessOrEqual(t, stored, int64(5*mib))
	assert.Equal(t, stored, usage(t, s).Used)
	assert.Equal(t, stored, diskUsage(t, path), "a refused upload leaves nothing")
}

func TestRefusalIsReportedUntilThereIsRoom(t *testing.T) {
	s := storetest.Open(t, store.Options{Limits: budget(3 * mib)})
	held := storetest.New("held", storetest.Bytes("held", 2*mib)).Push(t, s, repo, "v1")

	upload, err := s.StartUpload(t.Context(), repo)
	require.NoError(t, err)
	requireRefusal(t, upload.Append(t.Context(), iotest.ErrReader(io.ErrClosedPipe), -1, 1<<62), store.BudgetExhausted)
	assert.Nil(t, usage(t, s).Refusal, "a blob that could never fit says nothing about the store")

	next := storetest.New("next", storetest.Bytes("next", 2*mib))
	requireRefusal(t, next.Put(t.Context(), s, repo, "v2", store.Pushed), store.BudgetExhausted)
	requireRefusal(t, next.Put(t.Context(), s, repo, "v2", store.Copied), store.BudgetExhausted)
	requireRefusal(t, usage(t, s).Refusal, store.BudgetExhausted)
	assert.NoError(t, held.Read(t.Context(), s, repo, "v1"))

	s.SetLimits(budget(5 * mib))
	assert.Nil(t, usage(t, s).Refusal)
	next.Push(t, s, repo, "v2")

	s.SetLimits(store.Limits{Reserve: new(usage(t, s).Capacity)})
	requireRefusal(t, usage(t, s).Refusal, store.ReserveExhausted)
	_, err = s.StartUpload(t.Context(), repo)
	requireRefusal(t, err, store.ReserveExhausted)
	next.Push(t, s, repo, "a-new-tag-needs-no-room")
}

func TestWriteWaitsForRoomToBeMade(t *testing.T) {
	s := storetest.Open(t, store.Options{Limits: budget(3 * mib)})
	storetest.New("a", storetest.Bytes("a", 2*mib)).Copy(t, s, repo, "")
	var asked int64
	s.OnShortage(func(_ context.Context, need int64) {
		asked = need
		s.SetLimits(budget(5 * mib))
	})
	storetest.New("b", storetest.Bytes("b", 2*mib)).Copy(t, s, repo, "")
	assert.EqualValues(t, 2*mib, asked)
}

func TestDefaultReserve(t *testing.T) {
	const gib = 1 << 30
	assert.EqualValues(t, 10*gib, store.DefaultReserve(49*gib+1, false))
	assert.EqualValues(t, 5*gib, store.DefaultReserve(50*gib, true))
	assert.EqualValues(t, 50*gib, store.DefaultReserve(300*gib, false))
	assert.EqualValues(t, 60*gib, store.DefaultReserve(2000*gib, false))
	assert.EqualValues(t, 20*gib, store.DefaultReserve(2000*gib, true))
}

func TestAbandonedUploadsCountAndExpire(t *testing.T) {
	var clock storetest.Clock
	path := t.TempDir()
	foreign := filepath.Join(repoDir(path), "_uploads", "left-by-distribution")
	require.NoError(t, os.MkdirAll(foreign, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "data"), make([]byte, 500), 0o644))
	s := storetest.Open(t, store.Options{Path: path, Now: clock.Now})
	blob := storetest.Bytes("a", 2000)
	var uploads []*store.Upload
	for range 20 {
		upload, err := s.StartUpload(t.Context(), repo)
		require.NoError(t, err)
		half := io.MultiReader(bytes.NewReader(blob[:1000]), iotest.ErrReader(io.ErrUnexpectedEOF))
		requireCode(t, upload.Append(t.Context(), half, 0, 2000), oci.BlobUploadInvalid)
		uploads = append(uploads, upload)
	}
	assert.EqualValues(t, 20500, usage(t, s).Used)

	restarted := storetest.Open(t, store.Options{Path: crashCopy(t, path)})
	assert.EqualValues(t, 500, usage(t, restarted).Used)
	assert.False(t, restarted.Pushing())

	clock.Advance(store.UploadIdle - 1)
	live := uploads[0]
	require.NoError(t, live.Append(t.Context(), bytes.NewReader(blob[1000:]), 1000, 1000))
	clock.Advance(1)
	require.NoError(t, s.Maintain())
	assert.EqualValues(t, 2000, usage(t, s).Used)
	assert.EqualValues(t, 2000, diskUsage(t, path))
	assert.NoError(t, live.Commit(digest.FromBytes(blob)))
	_, err := s.Upload(repo, uploads[1].ID)
	requireCode(t, err, oci.BlobUploadUnknown)
}

func TestOpenUploadsAreLimited(t *testing.T) {
	s := storetest.Open(t, store.Options{})
	var last *store.Upload
	for range store.MaxUploads {
		var err error
		last, err = s.StartUpload(t.Context(), repo)
		require.NoError(t, err)
	}
	_, err := s.StartUpload(t.Context(), repo)
	requireCode(t, err, oci.TooManyRequests)
	last.Cancel()
	_, err = s.StartUpload(t.Context(), repo)
	assert.NoError(t, err)
}

func TestPullDoesNotWaitLongForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := storetest.Open(t, store.Options{Limits: store.Limits{Budget: 1000}})
		require.NoError(t, storetest.PushBlob(t.Context(), s, repo, storetest.Bytes("ballast", 990)))
		s.OnShortage(func(ctx context.Context, _ int64) { <-ctx.Done() })
		img, began := storetest.New("a"), time.Now()
		layer := img.Blobs[1]

		_, err := s.PutManifest(t.Context(), repo, "v1", img.Body, store.PulledThrough)
		assert.True(t, store.OutOfRoom(err), err)
		assert.Equal(t, 3*time.Second, time.Since(began))

		// A fill has been waiting for a minute when the pull joins it.
		filled := make(chan error, 1)
		go func() {
			_, err := s.Fetch(t.Context(), repo, img.Layer(), storetest.Source(layer), nil)
			filled <- err
		}()
		time.Sleep(time.Minute + time.Second)
		require.Empty(t, filled)
		began = time.Now()
		blob, err := s.Pull(t.Context(), repo, img.Layer(), storetest.Source(layer))
		require.NoError(t, err)
		defer blob.Close()
		var got bytes.Buffer
		require.NoError(t, blob.CopyTo(t.Context(), &got, 0, -1))
		assert.Equal(t, layer, got.Bytes())
		assert.LessOrEqual(t, time.Since(began), 3*time.Second)
		assert.True(t, store.OutOfRoom(<-filled))
	})
}
