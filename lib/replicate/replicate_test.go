package replicate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/process"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

const app = "system/deckhouse/app"

// member is a replica that replicates from whichever others it is connected to.
type member struct {
	*replica.Virtual
	*Replicator
	t    *testing.T
	name string
}

func newMember(t *testing.T) *member {
	peer := http.NewServeMux()
	m := &member{t: t, name: fmt.Sprintf("%p", peer), Virtual: replica.StartVirtual(t, replica.Options{Serve: serve.Options{Peer: peer}})}
	peer.Handle("/", Handler(m.Store, func() bool { return true }))
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	m.Replicator = New(m.Store, fill.NewCopier(m.Store, func(int64) {}), NewPeers(log), log)
	m.spawn(m.peers.Run)
	m.spawn(m.Run)
	return m
}

func (m *member) spawn(loop func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { loop(m.t.Context()) })
	m.t.Cleanup(running.Wait)
}

// follow connects m to others, of which the first leads, and returns them as a source.
func (m *member) follow(others ...*member) *fill.Source {
	clients, tiers := map[string]*upstream.Client{}, [][]*upstream.Client{}
	leader := ""
	for _, other := range others {
		if other == m {
			continue
		}
		client := other.Client(cache.Held)
		clients[other.name], tiers, leader = client, append(tiers, []*upstream.Client{client}), others[0].name
	}
	source := &fill.Source{Registry: upstream.NewGroup(tiers, upstream.GroupOptions{})}
	m.Update(source, true)
	m.peers.Update(clients, leader)
	return source
}

func connect(members ...*member) {
	for _, m := range members {
		m.follow(members...)
	}
}

func (m *member) await(check func(context.Context) error) {
	m.t.Helper()
	require.NoError(m.t, process.Poll(m.t.Context(), check))
}

func (m *member) awaitImage(tag string, image storetest.Image) {
	m.t.Helper()
	m.await(func(ctx context.Context) error { return image.Read(ctx, m.Store, app, tag) })
}

func (m *member) awaitStatus(wanted func(Status) bool) {
	m.t.Helper()
	m.await(func(context.Context) error {
		if status := m.Status(); !wanted(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

func TestEverythingPushedSpreadsAndNothingCached(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newMember(t), newMember(t)
		cached := storetest.New("cached").Copy(t, leader.Store, app, "cached")
		index := storetest.Index(storetest.New("amd64"), storetest.New("arm64")).Push(t, leader.Store, app, "v1")
		signature := storetest.Referrer("signature", index).Push(t, leader.Store, app, "")
		leader.awaitStatus(func(s Status) bool { return s.SingleCopies == 4 })

		connect(leader, follower)
		leader.awaitStatus(func(s Status) bool { return s.SingleCopies == 0 })
		follower.awaitImage("v1", index)
		follower.awaitImage("", signature)
		assert.Len(t, follower.Store.Referrers(app, index.Digest), 1)
		assert.ErrorIs(t, follower.Store.Whole(app, cached.Digest), store.ErrNotFound)
		assert.True(t, follower.peers.Contending(leader.name))

		t.Log("a moved tag, its rollback and removals follow")
		next := storetest.Index(storetest.New("next")).Push(t, leader.Store, app, "v1")
		follower.awaitImage("v1", next)
		index.Push(t, leader.Store, app, "v1")
		follower.awaitImage("v1", index)
		require.NoError(t, leader.Store.DeleteTag(app, "v1"))
		require.NoError(t, leader.Store.DeleteManifest(app, signature.Digest))
		follower.await(func(context.Context) error {
			if _, tagged := follower.Store.Tag(app, "v1"); tagged || len(follower.Store.Referrers(app, index.Digest)) > 0 {
				return errors.New("not removed")
			}
			return nil
		})

		t.Log("a peer that is gone is no second copy")
		follower.Stop()
		leader.awaitStatus(func(s Status) bool { return s.SingleCopies == 5 })
		assert.False(t, leader.peers.Contending(follower.name))
	})
}

func TestStaleLeaderTakesNothingAway(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stale, current := newMember(t), newMember(t)
		stale.Store.SetTerm(1)
		current.Store.SetTerm(2)
		newer := storetest.New("newer").Push(t, current.Store, app, "channel")
		only := storetest.New("only").Push(t, current.Store, app, "only")
		// By the clock these come later; by the term they do not.
		older := storetest.New("older").Push(t, stale.Store, app, "channel")
		storetest.New("cached earlier").Copy(t, stale.Store, app, "cached")
		cached := storetest.New("cached later").Copy(t, current.Store, app, "cached")

		current.follow(stale)
		current.awaitImage("", older)
		stale.follow(current)
		for _, m := range []*member{stale, current} {
			m.awaitImage("channel", newer)
			m.awaitImage("only", only)
			m.awaitImage("cached", cached)
		}
	})
}

func TestTagMovesOnlyAfterItsImageHasArrived(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newMember(t), newMember(t)
		first := storetest.New("first").Push(t, leader.Store, app, "channel")
		follower.follow(leader)
		follower.awaitImage("channel", first)

		resume := follower.copier.Pause()
		second := storetest.New("second").Push(t, leader.Store, app, "channel")
		follower.awaitStatus(func(s Status) bool { return s.Behind == 1 })
		follower.Store.SetLimits(store.Limits{Budget: 1})
		resume()
		follower.awaitStatus(func(s Status) bool { return s.Err != nil })
		assert.ErrorContains(t, follower.Status().Err, string(second.Digest))
		assert.NoError(t, first.Read(t.Context(), follower.Store, app, "channel"))

		follower.Store.SetLimits(store.Limits{Reserve: new(int64(0))})
		follower.awaitImage("channel", second)
		follower.awaitStatus(func(s Status) bool { return s == Status{} })

		t.Log("a lost layer comes back")
		require.NoError(t, os.Remove(storetest.BlobFile(follower.Path, second.Layer())))
		require.Error(t, follower.Store.Whole(app, second.Digest))
		follower.awaitImage("channel", second)
	})
}

func TestFillTakesTheSetFromPeersWithoutAnUpstream(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		leader, other, wiped := newMember(t), newMember(t), newMember(t)
		fromLeader := storetest.New("leader's").Copy(t, leader.Store, app, "v1")
		storetest.New("other's").Copy(t, other.Store, app, "v1")
		fromOther := storetest.New("only the other's").Copy(t, other.Store, app, "v2")
		storetest.New("placeholder").Copy(t, leader.Store, "system/deckhouse/modules", "console")
		filler := fill.New(wiped.copier, fill.NewReleases(wiped.Store), wiped.peers, wiped.log)
		filler.Update(
			fill.Plan{Set: "a", Catalogues: []string{"modules"}, Images: []imageset.Ref{{Repository: "app", Tag: "v1"}, {Repository: "app", Tag: "v2"}}},
			fill.Sources{Peers: wiped.follow(leader, other), AirGapped: true},
		)
		wiped.Update(nil, false)
		wiped.await(func(context.Context) error {
			if wiped.peers.Answering() < 2 {
				return errors.New("a peer has not answered")
			}
			return nil
		})
		wiped.spawn(filler.Run)
		wiped.await(func(context.Context) error {
			if report, _ := filler.Report(); !report.Full || report.Verified != 3 {
				return fmt.Errorf("the report is %+v", report)
			}
			return nil
		})
		wiped.awaitImage("v1", fromLeader)
		wiped.awaitImage("v2", fromOther)
	})
}

// Leaders come and go while replicas are cut off from each other. In the end every replica must have the
// last write to each tag.
func TestReplicasConvergeOnTheLastWrite(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				r, members := rand.New(rand.NewPCG(seed, 0)), []*member{newMember(t), newMember(t), newMember(t)}
				last := map[string]*storetest.Image{}
				for term := range uint64(12) {
					leader := members[r.IntN(3)]
					leader.Store.SetTerm(term + 1)
					for range 4 {
						tag := fmt.Sprint("tag-", r.IntN(5))
						if r.IntN(4) > 0 {
							last[tag] = new(storetest.New(fmt.Sprint("image-", r.IntN(6))).Push(t, leader.Store, app, tag))
						} else if leader.Store.DeleteTag(app, tag) == nil {
							last[tag] = nil
						}
					}
					if follower := members[r.IntN(3)]; follower != leader {
						follower.follow(leader)
						follower.awaitImage("", storetest.New(fmt.Sprint("marker-", term)).Push(t, leader.Store, app, ""))
						follower.follow()
					}
				}
				connect(members...)
				for _, m := range members {
					for tag, image := range last {
						m.await(func(ctx context.Context) error {
							if _, tagged := m.Store.Tag(app, tag); image != nil {
								return image.Read(ctx, m.Store, app, tag)
							} else if tagged {
								return fmt.Errorf("%s is still there", tag)
							}
							return nil
						})
					}
				}
			})
		})
	}
}

func TestRemovingATagsFormerImageLeavesTheTag(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newMember(t), newMember(t)
		former := storetest.New("former").Push(t, leader.Store, app, "channel")
		follower.follow(leader)
		follower.awaitImage("channel", former)

		// The follower hears of the removal before it has moved the tag.
		resume := follower.copier.Pause()
		current := storetest.New("current").Push(t, leader.Store, app, "channel")
		require.NoError(t, leader.Store.DeleteManifest(app, former.Digest))
		follower.await(func(context.Context) error {
			if !follower.Store.Deleted(app, "", former.Digest) {
				return errors.New("not removed")
			}
			return nil
		})
		require.NoError(t, leader.remove([]*store.Inventory{new(follower.Store.Inventory())}))
		require.NoError(t, current.Read(t.Context(), leader.Store, app, "channel"))
		resume()
		follower.awaitImage("channel", current)
	})
}

func TestRefillFromAStalePeerMovesNoTagBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stale, current, wiped := newMember(t), newMember(t), newMember(t)
		current.Store.SetTerm(2)
		wiped.Store.SetTerm(3)
		older := storetest.New("older").Copy(t, stale.Store, app, "channel")
		newer := storetest.New("newer").Copy(t, current.Store, app, "channel")
		filler := fill.New(wiped.copier, fill.NewReleases(wiped.Store), wiped.peers, wiped.log)
		filler.Update(
			fill.Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "channel"}}},
			fill.Sources{Peers: wiped.follow(stale), AirGapped: true},
		)
		wiped.spawn(filler.Run)
		wiped.awaitImage("channel", older)
		taken, _ := wiped.Store.Tag(app, "channel")
		require.False(t, current.Store.WantsTag(app, taken))

		connect(stale, current, wiped)
		for _, m := range []*member{stale, current, wiped} {
			m.awaitImage("channel", newer)
		}
	})
}
