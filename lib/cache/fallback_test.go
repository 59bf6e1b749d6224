package cache_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

func twoPlatforms(seed string) storetest.Image {
	return storetest.Index(storetest.New(seed+" unused"), storetest.New(seed))
}

// pullPlatform pulls the last platform of an index, as a node would.
func (n node) pullPlatform(index storetest.Image, tag string) {
	n.t.Helper()
	n.settles(tag, index.Digest)
	used := index.Children[len(index.Children)-1]
	n.pull(used, "", string(used.Digest))
}

func TestOutageServesTheLastValueThatCanBePulled(t *testing.T) {
	var clock storetest.Clock
	o := newOrigin(t)
	n := newNode(t, store.Options{Now: clock.Now}, o.endpoint)
	old := twoPlatforms("old").Push(t, o.Store, repo, "stable")
	n.pullPlatform(old, "stable")
	var latest storetest.Image
	for _, seed := range []string{"next", "latest"} {
		latest = twoPlatforms(seed).Push(t, o.Store, repo, "stable")
		clock.Advance(cache.TagFreshness)
		n.settles("stable", latest.Digest)
	}
	o.answer(http.StatusServiceUnavailable)
	assert.Equal(t, old.Digest, n.resolve("stable"), "even within the tag's freshness")

	// The first start replays the journal's changes, and the second its rewritten form.
	for range 2 {
		n.Stop()
		n = newNode(t, store.Options{Path: n.Path, Now: clock.Now}, o.endpoint)
		n.pullPlatform(old, "stable")
	}
	require.Equal(t, old.Digest, n.Store.Inventory().Repositories[0].Fallbacks["stable"])
	n.Cache.SetSources(cache.Sources{})
	assert.Equal(t, old.Digest, n.resolve("stable"), "in an air gap")

	n.Stop()
	o.fault.Store(nil)
	n = newNode(t, store.Options{Path: n.Path, Now: clock.Now}, o.endpoint)
	n.pullPlatform(latest, "stable")
	o.answer(http.StatusServiceUnavailable)
	clock.Advance(cache.TagFreshness)
	assert.Equal(t, latest.Digest, n.resolve("stable"), "the platform in use has arrived")
	assert.Empty(t, n.Store.Inventory().Repositories[0].Fallbacks)
}

func TestFollowerServesTheLastValueThatAnyReplicaCanSupply(t *testing.T) {
	var clock storetest.Clock
	o := newOrigin(t)
	nodes := cluster(t, o, clock.Now)
	old := storetest.New("old").Push(t, o.Store, repo, "stable")
	nodes[1].pull(old, "", "stable")
	latest := storetest.New("latest").Push(t, o.Store, repo, "stable")
	clock.Advance(cache.TagFreshness)
	for _, n := range nodes {
		n.settles("stable", latest.Digest)
	}
	o.answer(http.StatusServiceUnavailable)
	clock.Advance(time.Minute)
	for _, n := range nodes {
		n.settles("stable", old.Digest)
		n.pull(old, "", string(old.Digest))
	}
	latest.Copy(t, nodes[0].Store, repo, "")
	nodes[1].settles("stable", latest.Digest)
}
