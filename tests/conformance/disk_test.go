//go:build integration

package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/collect"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/tools"
)

const mib = 1 << 20

func runDebian(t *testing.T, program, debianPackage string, args ...string) {
	t.Helper()
	path, err := tools.FindDebian(t.Context(), program, debianPackage)
	require.NoError(t, err)
	output, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// smallDisk mounts an ext4 filesystem of 32 MiB. It needs root.
func smallDisk(t *testing.T) string {
	file, dir := filepath.Join(t.TempDir(), "disk"), t.TempDir()
	runDebian(t, "/sbin/mkfs.ext4", "e2fsprogs", "-q", "-m0", "-b4096", file, "32M")
	runDebian(t, "mount", "mount", "-o", "loop", file, dir)
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// fillUp takes every free block, as another program on the node might.
func fillUp(t *testing.T, dir string) (file string) {
	ballast, err := os.CreateTemp(dir, "ballast")
	require.NoError(t, err)
	for err == nil {
		_, err = ballast.Write(make([]byte, 4096))
	}
	require.ErrorIs(t, err, unix.ENOSPC)
	require.NoError(t, errors.Join(ballast.Sync(), ballast.Close()))
	return ballast.Name()
}

func requireRefusal(t *testing.T, err error, words string) {
	t.Helper()
	var reply *refused
	require.ErrorAs(t, err, &reply)
	require.Equal(t, http.StatusInsufficientStorage, reply.status, reply.body)
	require.Contains(t, reply.body, words)
}

func usage(t *testing.T, s *store.Store) store.Usage {
	u, err := s.Usage()
	require.NoError(t, err)
	return u
}

func TestFilesystemThatFillsUp(t *testing.T) {
	var clock storetest.Clock
	disk, origin := smallDisk(t), replica.Start(t, replica.Options{})
	start := func() (*replica.Replica, client) {
		r := replica.Start(t, replica.Options{Store: store.Options{Path: disk, Now: clock.Now}})
		r.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, origin.Endpoint())})
		return r, client{Access: r.Access}
	}
	r, c := start()
	assert.True(t, usage(t, r.Store).Dedicated)
	require.NoError(t, c.push(image("garbage", 4*mib), "moved"))
	held := map[string]storetest.Image{}
	for i, tag := 0, "moved"; ; i, tag = i+1, fmt.Sprint("t", i) {
		img := image(tag, 3*mib)
		if err := c.push(img, tag); err != nil {
			requireRefusal(t, err, "ReserveExhausted: the store is out of space")
			break
		}
		held[tag] = img
	}
	require.Greater(t, len(held), 3)
	fillUp(t, disk)

	cold := image("cold", 2*mib).Push(t, origin.Store, repo, "cold")
	for range 2 {
		for tag, img := range held {
			require.NoError(t, c.pull(img, tag))
		}
		require.NoError(t, c.pull(cold, "cold"))
		requireRefusal(t, c.push(image("small", 10), "small"), "out of space")
		assert.Equal(t, store.ReserveExhausted, usage(t, r.Store).Refusal.Reason)
		assert.Empty(t, glob(t, disk, "local_data/store/staging/*"))
		requireSoundTree(t, disk)
		r.Stop()
		r, c = start()
	}

	clock.Advance(store.DefaultProtection)
	result, err := collect.New(collect.Options{Store: r.Store}).Collect(t.Context(), retention.Needs{})
	require.NoError(t, err, "a collection needs no free block")
	assert.Equal(t, 1, result.RemovedManifests)
	assert.Nil(t, usage(t, r.Store).Refusal)
	assert.NoError(t, c.push(image("next", 3*mib), "next"))
}

// The account promised the room, and then somebody else took it.
func TestFilesystemThatFillsUpInMidTransfer(t *testing.T) {
	disk, origin := smallDisk(t), replica.Start(t, replica.Options{})
	r := replica.Start(t, replica.Options{Store: store.Options{Path: disk}})
	c, content := client{Access: r.Access}, storetest.Bytes("layer", 4*mib)
	img := storetest.New("a", content).Push(t, origin.Store, repo, "v1")

	var ballast string
	upload, err := r.Store.StartUpload(t.Context(), repo)
	require.NoError(t, err)
	err = upload.Append(t.Context(), halfway(content, func() { ballast = fillUp(t, disk) }), 0, 4*mib)
	assert.ErrorContains(t, err, "its filesystem is full")
	require.NoError(t, os.Remove(ballast))
	syncDisk(t, disk)

	assert.Equal(t, content, pullHalfway(t, r.Store, img, func() { ballast = fillUp(t, disk) }))
	assert.Empty(t, r.Store.Blobs())
	assert.Zero(t, usage(t, r.Store).Used)
	assert.Empty(t, glob(t, disk, "local_data/store/staging/*"))
	require.NoError(t, os.Remove(ballast))
	syncDisk(t, disk)
	assert.NoError(t, c.push(img, "v1"))
}

func TestStoreThatCannotBeWritten(t *testing.T) {
	for fix, set := range map[string]func(t *testing.T, disk string, blocked bool){
		"mount -o remount,rw": func(t *testing.T, disk string, blocked bool) {
			runDebian(t, "mount", "mount", "-o", map[bool]string{true: "remount,ro", false: "remount,rw"}[blocked], disk)
		},
		"chattr -R -i": func(t *testing.T, disk string, blocked bool) {
			runDebian(t, "chattr", "e2fsprogs", "-R", map[bool]string{true: "+i", false: "-i"}[blocked], storetest.Tree(disk)+"/blobs")
		},
	} {
		t.Run(fix, func(t *testing.T) {
			disk, origin := smallDisk(t), replica.Start(t, replica.Options{})
			s := storetest.Open(t, store.Options{Path: disk})
			held, next := image("held", mib).Push(t, s, repo, "held"), image("next", mib).Push(t, origin.Store, repo, "next")
			require.NoError(t, s.Close())
			set(t, disk, true)

			r := replica.Start(t, replica.Options{Store: store.Options{Path: disk, Limits: store.Limits{Budget: 1}}})
			r.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, origin.Endpoint())})
			c, refusal := client{Access: r.Access}, usage(t, r.Store).Refusal
			assert.Equal(t, store.NotWritable, refusal.Reason, "it takes precedence over the budget")
			assert.Contains(t, refusal.Message, storetest.Tree(disk))
			assert.Contains(t, refusal.Message, fix)
			r.Store.SetLimits(store.Limits{Reserve: new(int64)})
			assert.NoError(t, c.pull(held, "held"))
			requireRefusal(t, c.push(next, "next"), fix)
			requireRefusal(t, c.pull(next, "next"), fix)

			set(t, disk, false)
			assert.Nil(t, usage(t, r.Store).Refusal)
			assert.NoError(t, c.push(next, "next"))
			assert.NoError(t, c.pull(next, "next"))
		})
	}
}

// syncDisk makes ext4 hand back the blocks of removed files.
func syncDisk(t *testing.T, disk string) {
	dir, err := os.Open(disk)
	require.NoError(t, err)
	require.NoError(t, errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close()))
}

type event func()

func (e event) Read([]byte) (int, error) {
	e()
	return 0, io.EOF
}

// halfway reads content, and calls happen in the middle of it.
func halfway(content []byte, happen func()) io.Reader {
	return io.MultiReader(bytes.NewReader(content[:len(content)/2]), event(happen), bytes.NewReader(content[len(content)/2:]))
}

// pullHalfway pulls the image's layer from a source in whose first transfer something happens.
func pullHalfway(t *testing.T, s *store.Store, img storetest.Image, happen func()) []byte {
	content := img.Blobs[len(img.Blobs)-1]
	blob, err := s.Pull(t.Context(), repo, img.Layer(), func(context.Context) (io.ReadCloser, int64, error) {
		body := halfway(content, happen)
		happen = func() {}
		return io.NopCloser(body), int64(len(content)), nil
	})
	require.NoError(t, err)
	defer blob.Close()
	var got bytes.Buffer
	require.NoError(t, blob.CopyTo(t.Context(), &got, 0, -1))
	return got.Bytes()
}

func TestSweepThatFailsLeavesTheStoreWorking(t *testing.T) {
	var clock storetest.Clock
	disk := smallDisk(t)
	r := replica.Start(t, replica.Options{Store: store.Options{Path: disk, Now: clock.Now}})
	c, collector := client{Access: r.Access}, collect.New(collect.Options{Store: r.Store})
	garbage, kept := image("garbage", mib).Push(t, r.Store, repo, "v1"), image("kept", mib).Push(t, r.Store, repo, "v1")
	stuck := storetest.BlobFile(disk, garbage.Layer())
	runDebian(t, "chattr", "e2fsprogs", "+i", stuck)
	clock.Advance(store.DefaultProtection)

	result, err := collector.Collect(t.Context(), retention.Needs{})
	assert.ErrorContains(t, err, garbage.Layer().Encoded())
	assert.Equal(t, 2, result.RemovedBlobs, "the rest is swept")
	assert.Greater(t, usage(t, r.Store).Used, int64(2*mib), "what stays is still counted")
	assert.Nil(t, usage(t, r.Store).Refusal)
	assert.NoError(t, c.pull(kept, "v1"))
	assert.NoError(t, c.push(image("next", mib), "v2"))

	runDebian(t, "chattr", "e2fsprogs", "-i", stuck)
	result, err = collector.Collect(t.Context(), retention.Needs{})
	require.NoError(t, err)
	assert.EqualValues(t, mib, result.ReclaimedBytes)
}
