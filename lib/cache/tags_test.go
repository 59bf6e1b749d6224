package cache_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// settles waits for a tag's value. The clock stands still meanwhile: the wait is only for a check
// that a loaded machine has made slower than a pull is patient.
func (n node) settles(tag string, want digest.Digest) {
	n.t.Helper()
	require.Eventually(n.t, func() bool { return n.resolve(tag) == want }, time.Minute, 10*time.Millisecond)
}

func TestTagIsAsFreshAsPromised(t *testing.T) {
	var clock storetest.Clock
	o := newOrigin(t)
	n := newNode(t, store.Options{Now: clock.Now}, o.endpoint)
	_, err := n.client.Resolve(t.Context(), "", "stable")
	require.ErrorIs(t, err, upstream.ErrNotFound)
	first := storetest.New("first").Push(t, o.Store, repo, "stable")
	assert.Equal(t, first.Digest, n.resolve("stable"), "a miss is not remembered")

	second, before := storetest.New("second").Push(t, o.Store, repo, "stable"), o.requests.Load()
	clock.Advance(cache.TagFreshness - 1)
	assert.Equal(t, first.Digest, n.resolve("stable"))
	assert.Equal(t, before, o.requests.Load())
	clock.Advance(1)
	n.settles("stable", second.Digest)

	require.NoError(t, o.Store.DeleteTag(repo, "stable"))
	clock.Advance(time.Hour)
	assert.Equal(t, second.Digest, n.resolve("stable"), "workloads may still name it")
}

func TestHeldTagIsServedWhileTheUpstreamHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		o, n := replica.StartVirtual(t, replica.Options{}), replica.StartVirtual(t, replica.Options{})
		n.Cache.SetSources(cache.Sources{Upstream: replica.VirtualGroup(cache.Anywhere, o)})
		client := n.Client(cache.Anywhere)
		resolve := func() digest.Digest {
			descriptor, err := client.Resolve(t.Context(), "", "stable")
			require.NoError(t, err)
			return descriptor.Digest
		}
		first := storetest.New("first").Push(t, o.Store, repo, "stable")
		resolve()
		second, release := storetest.New("second").Push(t, o.Store, repo, "stable"), make(chan struct{})
		o.SetFault(func(http.ResponseWriter, *http.Request) bool {
			<-release
			return false
		})
		time.Sleep(time.Hour)
		assert.Equal(t, first.Digest, resolve())
		close(release)
		synctest.Wait()
		assert.Equal(t, second.Digest, resolve(), "the check has gone on")
	})
}

func TestUpstreamNeverMovesAPushedTag(t *testing.T) {
	o := newOrigin(t)
	pushed := storetest.New("pushed").Push(t, o.Store, repo, "")
	storetest.New("theirs").Push(t, o.Store, repo, "stable")
	n := newNode(t, store.Options{}, o.endpoint)
	pushed.Push(t, n.Store, repo, "stable")
	require.NoError(t, os.Remove(storetest.BlobFile(n.Path, pushed.Digest)))
	assert.Equal(t, pushed.Digest, n.resolve("stable"), "not even to make up for a lost manifest")
	before := o.requests.Load()
	n.pull(pushed, "", "stable")
	assert.Equal(t, before, o.requests.Load())
}

// distant is a source that has one image under every name, and takes its time to resolve a tag.
type distant struct {
	upstream.Source
	img   storetest.Image
	delay time.Duration
	err   error
}

func (d *distant) Resolve(context.Context, string, string) (v1.Descriptor, error) {
	time.Sleep(d.delay)
	return v1.Descriptor{Digest: d.img.Digest}, d.err
}

func (d *distant) Manifest(context.Context, string, string) (upstream.Manifest, error) {
	return upstream.Manifest{Descriptor: v1.Descriptor{Digest: d.img.Digest}, Body: d.img.Body}, d.err
}

func TestFailureHurriesOnlyChecksOfTheSameSourceSoonAfter(t *testing.T) {
	const module = repo + "/module-sources/extra/app"
	for name, c := range map[string]struct {
		failed string
		pause  time.Duration
		fresh  bool
	}{
		"soon after":     {repo, cache.TagFreshness, false},
		"long after":     {repo, time.Hour, true},
		"another source": {module, cache.TagFreshness, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, old := storetest.Open(t, store.Options{}), storetest.New("old")
			old.Copy(t, s, repo, "stable").Copy(t, s, module, "stable")
			source := &distant{img: storetest.New("new"), delay: time.Second, err: upstream.ErrUnreachable}
			through := cache.New(s, cache.Options{})
			through.SetSources(cache.Sources{Upstream: source, ModuleSources: map[string]upstream.Source{"extra": source}})
			got, err := through.Manifest(t.Context(), cache.Anywhere, c.failed, "stable", "")
			require.NoError(t, err)
			require.Equal(t, old.Digest, got.Digest)

			time.Sleep(c.pause)
			source.err = nil
			got, err = through.Manifest(t.Context(), cache.Anywhere, repo, "stable", "")
			require.NoError(t, err)
			assert.Equal(t, c.fresh, got.Digest == source.img.Digest, name)
			// A check that was not waited for must end before the store closes.
			time.Sleep(2 * source.delay)
		})
	}
}

func TestStoreThatCannotBeWrittenStillFollowsATag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir()
		s := storetest.Open(t, store.Options{Path: path})
		storetest.New("old").Copy(t, s, repo, "stable")
		// A file in the directory's place makes every write fail, even for root.
		staging := filepath.Join(path, "local_data/store/staging")
		require.NoError(t, os.Remove(staging))
		require.NoError(t, os.WriteFile(staging, nil, 0o644))
		source, through := &distant{img: storetest.New("new")}, cache.New(s, cache.Options{})
		through.SetSources(cache.Sources{Upstream: source})
		for range 2 {
			got, err := through.Manifest(t.Context(), cache.Anywhere, repo, "stable", "")
			require.NoError(t, err)
			assert.Equal(t, source.img.Digest, got.Digest)
		}
	})
}
