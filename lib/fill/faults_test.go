package fill

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/store"
	"example.com/registry/tests/process"
	"example.com/registry/tests/storetest"
)

func TestMissingImageIsNamedAndStopsNoOther(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"not found": http.StatusNotFound, "server error": http.StatusInternalServerError, "denied": http.StatusForbidden} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				up := newRegistry(t)
				release, images := up.release(t, "v1.0.0", 40)
				up.Refuse(string(images[3].Layer()), status)
				f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{release}}, leading(up))
				report := f.await(failing)
				assert.ErrorContains(t, report.Err, "@"+string(images[3].Digest))
				assert.Equal(t, []imageset.Ref{{Digest: images[3].Digest}}, report.Missing)
				assert.False(t, report.Full)
				assert.Equal(t, 40, report.Verified)

				up.SetFault(nil)
				up.Asked("")
				assert.NoError(t, f.await(full).Err)
				assert.Len(t, up.Asked("/blobs/"), 1)
			})
		})
	}
}

func TestRateLimitOnlyDelays(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		release, _ := up.release(t, "v1.0.0", 20)
		limitedUntil := time.Now().Add(time.Minute)
		up.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/manifests/sha256:") || time.Now().After(limitedUntil) {
				return false
			}
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{release}}, leading(up))
		assert.NoError(t, f.await(func(r Report) bool { return r.Full || r.Err != nil }).Err)
	})
}

func TestMirrorStandsInForWrongBytes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, mirror := newRegistry(t), newRegistry(t)
		release, images := up.release(t, "v1.0.0", 1)
		mirror.release(t, "v1.0.0", 1)
		up.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, string(images[0].Layer())) {
				return false
			}
			_, _ = w.Write(storetest.Bytes("wrong", 1000))
			return true
		})
		f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{release}}, leading(up, mirror))
		assert.NoError(t, f.await(func(r Report) bool { return r.Full || r.Err != nil }).Err)
		assert.NoError(t, images[0].Read(t.Context(), f.store, Stored(""), ""))
	})
}

func TestLayerArrivesOverConnectionsThatKeepBreaking(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, layer := newRegistry(t), storetest.Bytes("large", 1<<20)
		image := storetest.New("large", layer).Push(t, up.Store, Stored("app"), "v1")
		up.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, string(image.Layer())) {
				return false
			}
			http.ServeContent(&breakingWriter{ResponseWriter: w, left: 100 << 10}, r, "", time.Time{}, bytes.NewReader(layer))
			return true
		})
		f := run(t, store.Options{}, Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "v1"}}}, leading(up))
		assert.NoError(t, f.await(func(r Report) bool { return r.Full || r.Err != nil }).Err)
		assert.NoError(t, image.Read(t.Context(), f.store, Stored("app"), "v1"))
		assert.Len(t, up.Asked("GET /v2/system/deckhouse/app/blobs/"+string(image.Layer())), 11)
	})
}

// breakingWriter ends a reply short of its stated length, which closes the connection.
type breakingWriter struct {
	http.ResponseWriter
	left int
}

func (w *breakingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; w.left == 0 {
		err = errors.New("broken")
	}
	return n, err
}

func TestIndexWithAPlatformMissingIsNotWholeButPulls(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, present, absent := newRegistry(t), storetest.New("amd64"), storetest.New("arm64")
		index := storetest.Index(present, absent).Push(t, up.Store, Stored("app"), "v1")
		up.Refuse(string(absent.Digest), http.StatusNotFound)
		f := run(t, store.Options{}, Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "v1"}}}, leading(up))
		assert.False(t, f.await(failing).Full)
		held, err := f.store.Manifest(Stored("app"), "v1", "")
		assert.NoError(t, err)
		assert.Equal(t, index.Body, held.Body)
		assert.NoError(t, present.Read(t.Context(), f.store, Stored("app"), ""))
	})
}

func TestIndexesNestedTooDeepAreRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, nested := newRegistry(t), storetest.New("bottom")
		for range 2 * manifest.MaxDepth {
			nested = storetest.Index(nested)
			_, err := up.Store.PutManifest(t.Context(), Stored("app"), "v1", nested.Body, store.PulledThrough)
			assert.NoError(t, err)
		}
		f := run(t, store.Options{}, Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "v1"}}}, leading(up))
		assert.ErrorContains(t, f.await(failing).Err, "nested more than 8 deep")
	})
}

func TestLeaderMovesATagOnlyWhenTheUpstreamConfirmsIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, leader := newRegistry(t), newRegistry(t)
		leader.Cache.SetSources(cache.Sources{Upstream: group(up)})
		storetest.New("older").Copy(t, leader.Store, Stored("app"), "v1")
		up.Refuse("/", http.StatusServiceUnavailable)
		origin, tags := &Source{Registry: leader.Client(cache.Forwarded), Leader: true}, []imageset.Ref{{Repository: "app", Tag: "v1"}}
		f := run(t, store.Options{}, Plan{Set: "a"}, Sources{})
		ours := storetest.New("newer").Copy(t, f.store, Stored("app"), "v1")

		require.True(t, f.refresh(t.Context(), tags, origin))
		assert.NoError(t, ours.Read(t.Context(), f.store, Stored("app"), "v1"))

		newest := storetest.New("newest").Push(t, up.Store, Stored("app"), "v1")
		up.SetFault(nil)
		leader.Cache.SetSources(cache.Sources{Upstream: group(up)})
		require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error {
			f.refresh(ctx, tags, origin)
			return newest.Read(ctx, f.store, Stored("app"), "v1")
		}))
	})
}

func TestAbsentPlatformDoesNotExcuseOneThatFailed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, present, absent := newRegistry(t), storetest.New("amd64"), storetest.New("arm64")
		storetest.Index(absent, present).Push(t, up.Store, Stored("app"), "v1")
		without := func(failing string) func(http.ResponseWriter, *http.Request) bool {
			return func(w http.ResponseWriter, r *http.Request) bool {
				switch {
				case strings.Contains(r.URL.Path, string(absent.Digest)):
					w.WriteHeader(http.StatusNotFound)
				case strings.Contains(r.URL.Path, failing):
					w.WriteHeader(http.StatusServiceUnavailable)
				default:
					return false
				}
				return true
			}
		}
		up.SetFault(without(string(present.Layer())))
		plan := Plan{Set: "a", InUse: []imageset.Ref{{Repository: "app", Tag: "v1"}}, InUseSet: "used", Leaving: true}
		f := run(t, store.Options{}, plan, leading(up))
		report := f.await(func(r Report) bool { return r.Err != nil || r.InUseSet != "" })
		require.Empty(t, report.InUseSet, "the upstream has a platform that the store lacks")

		up.SetFault(without("nothing else"))
		assert.Equal(t, plan.InUse, f.await(func(r Report) bool { return r.InUseSet != "" }).Unavailable)
		assert.NoError(t, present.Read(t.Context(), f.store, Stored("app"), ""))
	})
}

// offering is the Holdings of peers that have one image under every name.
type offering struct {
	alone
	digest digest.Digest
}

func (o offering) Holds(imageset.Ref) (digest.Digest, bool) { return o.digest, true }

func TestPeerMovesATagBackOnlyIfItsImageCannotBeHad(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, down, peer := newRegistry(t), newRegistry(t), newRegistry(t)
		down.Refuse("/", http.StatusForbidden)
		older := storetest.New("older").Copy(t, peer.Store, Stored("app"), "v1")
		newer := storetest.New("newer").Push(t, up.Store, Stored("app"), "v1")
		for name, c := range map[string]struct {
			sources Sources
			want    digest.Digest
		}{
			"the upstream has it":         {leading(up), newer.Digest},
			"a follower waits for it":     {Sources{}, newer.Digest},
			"the upstream cannot give it": {leading(down), older.Digest},
			"there is no upstream":        {Sources{AirGapped: true}, older.Digest},
		} {
			s, ref := storetest.Open(t, store.Options{Path: t.TempDir()}), imageset.Ref{Repository: "app", Tag: "v1"}
			// A pull has moved the tag, and its layers have yet to come.
			_, err := s.PutManifest(t.Context(), Stored("app"), "v1", newer.Body, store.PulledThrough)
			require.NoError(t, err)
			c.sources.Peers = leading(peer).Origin
			l := newLedger(NewCopier(s, func(int64) {}), offering{digest: older.Digest}, nil)
			require.True(t, l.copy(t.Context(), []imageset.Ref{ref}, c.sources, func() error { return nil }, func() {}))
			assert.Equal(t, c.want, localDigest(s, ref), name)
		}
	})
}

func TestCatalogueThatWasNeverListedKeepsTheUpstream(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, path := newRegistry(t), t.TempDir()
		console := storetest.New("console").Push(t, up.Store, Stored("modules"), "console")
		storetest.New("other").Push(t, up.Store, Stored("modules"), "other")
		s := storetest.Open(t, store.Options{Path: path})
		console.Copy(t, s, Stored("modules"), "console")
		require.NoError(t, s.Close())
		up.Refuse("/tags/list", http.StatusBadGateway)
		plan, sources := Plan{Set: "a", Catalogues: []string{"modules"}, InUseSet: "used", Leaving: true}, leading(up)
		f := run(t, store.Options{Path: path}, plan, sources)
		report := f.await(func(r Report) bool { return r.Err != nil || r.InUseSet != "" })
		require.Empty(t, report.InUseSet, "the gate would open")
		assert.ErrorContains(t, report.Err, "list the tags of modules")
		assert.True(t, report.Full, "or the lease would go round for as long as the outage lasts")

		up.SetFault(nil)
		plan.Set = "b"
		f.Update(plan, sources)
		assert.NoError(t, f.await(func(r Report) bool { return r.Full && r.Verified == 2 && r.InUseSet != "" }).Err)

		t.Log("an answer outlasts a later outage")
		up.Refuse("/tags/list", http.StatusBadGateway)
		plan.Set = "c"
		f.Update(plan, sources)
		f.await(func(r Report) bool { return r.Set == "c" })
		report = f.settle()
		assert.NoError(t, report.Err)
		assert.Equal(t, "used", report.InUseSet)
	})
}

func TestTagFirstCopiedFromTheLeaderIsNewOnlyIfTheUpstreamConfirmsIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, leader := newRegistry(t), newRegistry(t)
		leader.Cache.SetSources(cache.Sources{Upstream: group(up)})
		storetest.New("confirmed").Push(t, up.Store, Stored("app"), "confirmed")
		storetest.New("last known").Copy(t, leader.Store, Stored("app"), "last-known")
		up.Refuse("last-known", http.StatusServiceUnavailable)
		plan := Plan{Set: "a", Images: []imageset.Ref{{Repository: "app", Tag: "confirmed"}, {Repository: "app", Tag: "last-known"}}}
		f := run(t, store.Options{}, plan, Sources{Origin: &Source{Registry: leader.Client(cache.Forwarded), Leader: true}})
		f.await(full)
		confirmed, _ := f.store.Tag(Stored("app"), "confirmed")
		lastKnown, _ := f.store.Tag(Stored("app"), "last-known")
		assert.NotZero(t, confirmed.Stamp)
		assert.Zero(t, lastKnown.Stamp, "or it would beat a later value on another replica")
	})
}
