package cache_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// cluster returns a leader and two followers. o is nil for an air gap.
func cluster(t *testing.T, o *origin, now func() time.Time) []node {
	nodes := []node{newNode(t, store.Options{Now: now}), newNode(t, store.Options{Now: now}), newNode(t, store.Options{Now: now})}
	for i, n := range nodes {
		sources := cache.Sources{Peers: replica.Group(t, nodes[(i+1)%3].Endpoint(), nodes[(i+2)%3].Endpoint())}
		if o != nil {
			sources.Upstream = replica.Group(t, o.endpoint)
		}
		if i > 0 {
			sources.Leader = replica.Group(t, nodes[0].Endpoint())
		}
		n.Cache.SetSources(sources)
	}
	return nodes
}

func TestFollowerAsksTheUpstreamWhenTheLeaderIsGone(t *testing.T) {
	o := newOrigin(t)
	img := storetest.New("a").Push(t, o.Store, repo, "v1")
	nodes := cluster(t, o, nil)
	nodes[0].Stop()
	nodes[1].pull(img, "", "v1")
	_, err := nodes[1].client.Manifest(t.Context(), "", "absent")
	assert.ErrorIs(t, err, upstream.ErrNotFound, "the upstream has the last word")
}

func TestTransferOutlivesTheLeader(t *testing.T) {
	o, leader, n := newOrigin(t), newOrigin(t), newNode(t, store.Options{})
	img := storetest.New("a", storetest.Bytes("layer", 4*mib)).Push(t, o.Store, repo, "v1").Push(t, leader.Store, repo, "v1")
	leader.isReplica.Store(true)
	leader.misbehave(func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		leader.answer(http.StatusServiceUnavailable)
		breakAfter(mib)(w, r, normal)
	})
	o.misbehave(func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		assert.Equal(t, "bytes=1048576-", r.Header.Get("Range"))
		normal.ServeHTTP(w, r)
	})
	n.Cache.SetSources(cache.Sources{Leader: replica.Group(t, leader.endpoint), Upstream: replica.Group(t, o.endpoint)})
	got, err := n.blob("", img.Layer())
	require.NoError(t, err)
	assert.Len(t, got, 4*mib)
	assert.EqualValues(t, 1, o.blobGets.Load())
}

func TestForwardedMissIsNotForwardedAgain(t *testing.T) {
	third, second, first := newOrigin(t), newNode(t, store.Options{}), newNode(t, store.Options{})
	third.isReplica.Store(true)
	img := storetest.New("a").Push(t, third.Store, repo, "v1")
	first.Cache.SetSources(cache.Sources{Leader: replica.Group(t, second.Endpoint())})
	second.Cache.SetSources(cache.Sources{Leader: replica.Group(t, third.endpoint)})
	_, err := first.client.Manifest(t.Context(), "", "v1")
	assert.ErrorIs(t, err, upstream.ErrNotFound)
	_, err = first.blob("", img.Layer())
	assert.ErrorIs(t, err, upstream.ErrNotFound)
	assert.Zero(t, third.requests.Load())
	second.pull(img, "", "v1")
}

func TestAnyReplicaServesWhatOnlyOneHolds(t *testing.T) {
	nodes := cluster(t, nil, nil)
	img := storetest.New("a").Push(t, nodes[2].Store, repo, "v1")
	nodes[1].pull(img, "", "v1")
	_, err := nodes[1].blob("", storetest.New("absent").Layer())
	assert.ErrorIs(t, err, upstream.ErrNotFound)
}

func TestLeadersLastKnownValueDoesNotMoveATagBack(t *testing.T) {
	var clock storetest.Clock
	o := newOrigin(t)
	nodes := cluster(t, o, clock.Now)
	older := storetest.New("older").Copy(t, nodes[0].Store, repo, "stable").Copy(t, nodes[0].Store, repo, "other")
	newer := storetest.New("newer").Copy(t, nodes[1].Store, repo, "stable")
	o.answer(http.StatusServiceUnavailable)
	for range 2 {
		assert.Equal(t, older.Digest, nodes[0].resolve("stable"))
		assert.Equal(t, newer.Digest, nodes[1].resolve("stable"))
		clock.Advance(cache.TagFreshness)
	}
	nodes[1].pull(older, "", "other")
	forwarded, err := nodes[0].client.Resolve(upstream.WithHeader(t.Context(), cache.Forwarded.Header()), "", "other")
	require.NoError(t, err, "a follower with no value of its own gets the leader's")
	assert.Equal(t, older.Digest, forwarded.Digest)
}

func TestOnlyTheUpstreamsWordMovesAFollowersTag(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusNotFound} {
		var clock storetest.Clock
		o := newOrigin(t)
		o.answer(status)
		nodes := cluster(t, o, clock.Now)
		// The leader lacks the tag, and the first peer that it asks has an older value.
		older := storetest.New("older").Copy(t, nodes[1].Store, repo, "stable")
		newer := storetest.New("newer").Copy(t, nodes[2].Store, repo, "stable")
		assert.Equal(t, newer.Digest, nodes[2].resolve("stable"), "status %d, and the leader has no value", status)

		clock.Advance(cache.TagFreshness)
		nodes[0].Cache.SetSources(cache.Sources{Upstream: replica.Group(t, o.endpoint), Peers: replica.Group(t, nodes[1].Endpoint())})
		require.Equal(t, older.Digest, nodes[0].resolve("stable"))
		for range 2 {
			assert.Equal(t, newer.Digest, nodes[2].resolve("stable"), "status %d, and the leader has a peer's value", status)
			clock.Advance(cache.TagFreshness)
		}
	}
}

func TestPeerThatMissedADeletionDoesNotUndoIt(t *testing.T) {
	nodes := cluster(t, nil, nil)
	img := storetest.New("a").Push(t, nodes[0].Store, repo, "v1").Push(t, nodes[1].Store, repo, "v1")
	require.NoError(t, nodes[0].Store.DeleteManifest(repo, img.Digest))
	for _, reference := range []string{"v1", string(img.Digest)} {
		_, err := nodes[0].client.Manifest(t.Context(), "", reference)
		assert.ErrorIs(t, err, upstream.ErrNotFound, reference)
	}
}

func TestDamageOnOneDiskFailsNoPull(t *testing.T) {
	layer := storetest.Bytes("layer", mib)
	for name, damage := range map[string]func(t *testing.T, path string){
		"first piece": func(t *testing.T, path string) { storetest.FlipBit(t, path, digest.FromBytes(layer), 0) },
		"last piece":  func(t *testing.T, path string) { storetest.FlipBit(t, path, digest.FromBytes(layer), mib-1) },
	} {
		for damaged := range 2 {
			t.Run(fmt.Sprint(name, " on replica ", damaged), func(t *testing.T) {
				nodes, img := cluster(t, nil, nil), storetest.New("a", layer)
				for _, n := range nodes {
					img.Push(t, n.Store, repo, "v1")
				}
				n := nodes[damaged]
				damage(t, n.Path)

				// Not through a client, which would hide a broken reply by resuming it.
				blob, err := n.Cache.Blob(t.Context(), cache.Anywhere, repo, img.Layer())
				require.NoError(t, err)
				defer blob.Close()
				var got bytes.Buffer
				require.NoError(t, blob.CopyTo(t.Context(), &got, 5, -1))
				assert.True(t, bytes.Equal(layer[5:], got.Bytes()))
				assert.NoError(t, img.Read(t.Context(), n.Store, repo, "v1"), "the good copy was kept")
			})
		}
	}
}

func TestTagFirstLearntFromTheLeaderIsNewOnlyIfTheUpstreamConfirmsIt(t *testing.T) {
	o := newOrigin(t)
	nodes := cluster(t, o, nil)
	leader, follower := nodes[0], nodes[1]
	stamp := func(tag string, img storetest.Image) store.Stamp {
		follower.pull(img, "", tag)
		record, _ := follower.Store.Tag(repo, tag)
		require.Equal(t, img.Digest, record.Digest)
		return record.Stamp
	}
	assert.NotZero(t, stamp("confirmed", storetest.New("confirmed").Push(t, o.Store, repo, "confirmed")))
	assert.Zero(t, stamp("pruned", storetest.New("pruned").Copy(t, leader.Store, repo, "pruned")))
	o.answer(http.StatusServiceUnavailable)
	assert.Zero(t, stamp("outage", storetest.New("outage").Copy(t, leader.Store, repo, "outage")))
	// The leader hears of the air gap before the follower does.
	leader.Cache.SetSources(cache.Sources{})
	assert.Zero(t, stamp("gap", storetest.New("gap").Copy(t, leader.Store, repo, "gap")))
}
