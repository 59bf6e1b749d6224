package cache_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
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
	var clock storetest.Clock
	o := newOrigin(t)
	first := storetest.New("first").Push(t, o.Store, repo, "stable")
	n := newNode(t, store.Options{Now: clock.Now}, o.endpoint)
	n.resolve("stable")
	second, release := storetest.New("second").Push(t, o.Store, repo, "stable"), make(chan struct{})
	o.misbehave(func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		<-release
		normal.ServeHTTP(w, r)
	})
	clock.Advance(time.Hour)
	assert.Equal(t, first.Digest, n.resolve("stable"))
	close(release)
	n.settles("stable", second.Digest)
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
