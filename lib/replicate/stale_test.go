package replicate

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// fillFrom has m fill itself with images from its peers, in an air gap.
func (m *member) fillFrom(peers *fill.Source, plan fill.Plan) *fill.Filler {
	filler := fill.New(m.copier, fill.NewReleases(m.Store), m.peers, m.log)
	filler.Update(plan, fill.Sources{Peers: peers, AirGapped: true})
	m.spawn(filler.Run)
	return filler
}

func TestValueTakenFromAStalePeerMovesNoTagBack(t *testing.T) {
	t.Parallel()
	pull := func(m *member, sources cache.Sources) {
		m.Cache.SetSources(sources)
		_, err := m.Cache.Manifest(m.t.Context(), cache.Anywhere, app, "channel", "")
		require.NoError(m.t, err)
	}
	for name, take := range map[string]func(taker, stale *member){
		"a miss that a peer answers": func(taker, stale *member) {
			pull(taker, cache.Sources{Peers: replica.VirtualGroup(cache.Anywhere, stale.Virtual)})
		},
		"a miss that the leader answers": func(taker, stale *member) {
			pull(taker, cache.Sources{Leader: replica.VirtualGroup(cache.Anywhere, stale.Virtual)})
		},
		"the fill's last resort": func(taker, stale *member) {
			_, err := taker.Store.PutManifest(taker.t.Context(), app, "channel", storetest.New("no layers").Body, store.PulledThrough)
			require.NoError(taker.t, err)
			taker.fillFrom(taker.follow(stale), fill.Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "channel"}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				stale, current, taker := newMember(t), newMember(t), newMember(t)
				current.Store.SetTerm(2)
				taker.Store.SetTerm(3)
				older := storetest.New("older").Copy(t, stale.Store, app, "channel").Copy(t, taker.Store, app, "")
				newer := storetest.New("newer").Copy(t, current.Store, app, "channel")
				take(taker, stale)
				taker.awaitImage("channel", older)
				taken, _ := taker.Store.Tag(app, "channel")
				require.False(t, current.Store.WantsTag(app, taken))

				t.Log("it gets the peer's stamp, so that a still older value does not replace it")
				taker.follow(stale)
				theirs, _ := stale.Store.Tag(app, "channel")
				taker.await(func(context.Context) error {
					if ours, _ := taker.Store.Tag(app, "channel"); ours.Stamp != theirs.Stamp {
						return errors.New("the stamps differ")
					}
					return nil
				})
				connect(stale, current, taker)
				for _, m := range []*member{stale, current, taker} {
					m.awaitImage("channel", newer)
				}
				assert.NoError(t, taker.Status().Err)
			})
		})
	}
}
