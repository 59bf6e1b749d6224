package fill

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/storetest"
)

func TestFillFetchesEachPartOnceAndNothingAfterARestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up, vendor := newRegistry(t), newRegistry(t)
		release, images := up.release(t, "v1.0.0", 10)
		vendor.carrier(t, "tool", "v2.0.0", "images_digests.json", listOf(vendor.images(t, "tool", "tool", 3)))
		storetest.New("placeholder").Push(t, up.Store, Stored("modules"), "console")
		index := storetest.Index(storetest.New("amd64"), storetest.New("arm64")).Push(t, up.Store, Stored("app"), "v1")
		module := imageset.Ref{Repository: "module-sources/vendor/tool", Tag: "v2.0.0"}
		plan := Plan{
			Set: "a", Releases: []Release{release, {Key: "tool", Image: module, Kind: imageset.Module}},
			Catalogues: []string{"modules"}, Images: []imageset.Ref{{Repository: "app", Tag: "v1"}},
		}
		sources := leading(up)
		sources.Origin.Mounts = map[string]upstream.Source{"module-sources/vendor": group(vendor)}

		f := run(t, store.Options{}, plan, sources)
		report := f.await(full)
		assert.Equal(t, []int{17, 17, 19}, []int{report.Declared, report.Verified, report.Total})
		require.NoError(t, images[9].Read(t.Context(), f.store, Stored(""), ""))
		require.NoError(t, index.Read(t.Context(), f.store, Stored("app"), "v1"))
		seen := map[string]bool{}
		for _, request := range append(up.Asked("/blobs/"), vendor.Asked("/blobs/")...) {
			_, blob, _ := strings.Cut(request, "/blobs/")
			assert.False(t, seen[blob], "%s was fetched twice", blob)
			seen[blob] = true
		}
		assert.Len(t, seen, 1+2*(11+4+1+2))

		f.stop()
		require.NoError(t, f.store.Close())
		moved := storetest.New("moved").Push(t, up.Store, Stored("app"), "v1")
		f = run(t, store.Options{Path: f.path}, plan, sources)
		f.await(func(r Report) bool { return r.Full && r.Total == 20 })
		require.NoError(t, moved.Read(t.Context(), f.store, Stored("app"), "v1"))
		assert.Len(t, up.Asked("sha256:"), 1+len(moved.Blobs), "only the moved tag's image is asked for")
		assert.Empty(t, vendor.Asked("sha256:"))
	})
}

func TestBadSetsAreNamedAndNeverFull(t *testing.T) {
	t.Parallel()
	good := platformRelease("v1.0.0")
	with := func(version string) Plan { return Plan{Releases: []Release{good, platformRelease(version)}} }
	for cause, plan := range map[string]Plan{
		"malformed: " + platformList + ": malformed digest list": with("malformed"),
		"digest list too large":                                  with("oversized"),
		"bare: no digest list":                                   with("bare"),
		":absent: ":                                              with("absent"),
		"no such release":                                        {Releases: []Release{good}, Invalid: errors.New("no such release")},
		"list the tags of modules":                               {Releases: []Release{good}, Catalogues: []string{"modules"}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				up := newRegistry(t)
				_, images := up.release(t, "v1.0.0", 2)
				up.carrier(t, "", "malformed", platformList, `{"module": {"image": "latest"}}`)
				if slices.Contains(plan.Releases, platformRelease("oversized")) {
					up.carrier(t, "", "oversized", platformList, strings.Repeat(" ", imageset.MaxListSize+1))
				}
				up.carrier(t, "", "bare", "readme", "")
				up.carrier(t, "install", "bare", "readme", "")
				up.Refuse("/modules/tags/", http.StatusBadGateway)
				plan.Set = "a"
				f := run(t, store.Options{}, plan, leading(up))
				report := f.await(func(r Report) bool {
					return r.Err != nil && r.Verified >= 3 && !f.lacks(imageset.Ref{Digest: images[1].Digest})
				})
				assert.ErrorContains(t, report.Err, cause)
				assert.False(t, report.Full)
			})
		})
	}
}

func TestInstallerListAndRefusedCatalogue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		images := up.images(t, "", "listed", 2)
		up.carrier(t, "", "v1.0.0", "readme", "")
		up.carrier(t, "install", "v1.0.0", "deckhouse/candi/images_digests.json", `{"module": `+listOf(images)+`}`)
		up.Refuse("/tags/list", http.StatusForbidden)
		f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{platformRelease("v1.0.0")}, Catalogues: []string{"modules"}}, leading(up))
		assert.Equal(t, 4, f.await(full).Verified)
		assert.NoError(t, images[1].Read(t.Context(), f.store, Stored(""), ""))
	})
}

func TestImagesInUse(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		storetest.New("web").Push(t, up.Store, Stored("web"), "v1")
		storetest.New("flaky").Push(t, up.Store, Stored("flaky"), "v1")
		web, flaky, gone := imageset.Ref{Repository: "web", Tag: "v1"}, imageset.Ref{Repository: "flaky", Tag: "v1"}, imageset.Ref{Repository: "gone", Tag: "v1"}
		up.Refuse("/flaky/", http.StatusServiceUnavailable)
		plan, sources := Plan{Set: "a", Images: []imageset.Ref{web}, InUse: []imageset.Ref{flaky, gone, web}, InUseSet: "used"}, leading(up)
		f := run(t, store.Options{}, plan, sources)
		report := f.await(func(r Report) bool { return len(r.Unavailable) > 0 })
		assert.Equal(t, []imageset.Ref{gone}, report.Unavailable)
		assert.Equal(t, []imageset.Ref{flaky}, report.Missing)
		assert.Empty(t, report.InUseSet, "an outage is no proof that an image does not exist")
		assert.True(t, report.Full)
		assert.NoError(t, report.Err)

		plan.Leaving = true
		f.Update(plan, sources)
		assert.ErrorContains(t, f.await(failing).Err, "flaky:v1")
		up.SetFault(nil)
		assert.NoError(t, f.await(func(r Report) bool { return r.InUseSet == "used" }).Err)
	})
}

func TestPushedTagIsNotMovedByTheUpstream(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		storetest.New("theirs").Push(t, up.Store, Stored("app"), "v1")
		f := run(t, store.Options{}, Plan{Set: "a"}, leading(up))
		ours := storetest.New("ours").Push(t, f.store, Stored("app"), "v1")
		f.Update(Plan{Set: "b", Images: []imageset.Ref{{Repository: "app", Tag: "v1"}}}, leading(up))
		f.await(full)
		f.settle()
		assert.NoError(t, ours.Read(t.Context(), f.store, Stored("app"), "v1"))
		assert.Empty(t, up.Asked(""))
	})
}

func TestUndeclaredSetIsWhatWasPushed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		clock, airGap := &storetest.Clock{}, Sources{Leading: true, AirGapped: true}
		f := run(t, store.Options{Now: clock.Now}, Plan{Set: "a", Undeclared: true, ExpectedDigests: 2}, airGap)
		storetest.New("cached").Copy(t, f.store, Stored("app"), "cached")
		storetest.New("earlier check").Push(t, f.store, Stored(""), writeCheckTag)
		storetest.New("check").Push(t, f.store, Stored(""), writeCheckTag)
		first := storetest.New("first").Push(t, f.store, Stored("app"), "first")
		report := f.await(func(r Report) bool { return r.Total == 3 && r.Verified == 1 })
		assert.False(t, report.Full)
		assert.NoError(t, report.Err, "the pusher may still be at work")
		clock.Advance(store.PushQuiet + 1)
		assert.ErrorContains(t, f.await(failing).Err, "1 of the 2 expected digests")

		turned := f.Turned()
		storetest.New("second").Push(t, f.store, Stored("app"), "second")
		<-turned
		report, _ = f.Report()
		assert.True(t, report.Full)
		f.Update(Plan{Set: "b", Undeclared: true}, airGap)
		assert.False(t, f.await(func(r Report) bool { return r.Set == "b" }).Full, "with no expected number nothing is enough")

		f.Update(Plan{Set: "c", Undeclared: true, ExpectedDigests: 1}, airGap)
		f.await(full)
		require.NoError(t, os.Remove(storetest.BlobFile(f.path, first.Layer())))
		assert.Equal(t, []imageset.Ref{{Repository: "app", Digest: first.Digest}}, f.await(func(r Report) bool { return !r.Full }).Missing)
	})
}

func TestAheadFollowsTheSetPartByPart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		current, images := up.release(t, "v1.0.0", 2)
		next, _ := up.release(t, "v2.0.0", 2)
		never := Release{Key: "never", Image: imageset.Ref{Repository: "modules/never", Tag: "v1.0.0"}, Kind: imageset.Module}
		up.Refuse(string(images[0].Digest), http.StatusNotFound)
		f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{current}, Ahead: []Release{never, next}}, leading(up))
		f.await(failing)
		assert.Empty(t, up.Asked("v2.0.0"))
		up.SetFault(nil)
		report := f.await(func(r Report) bool { return len(r.Ahead) > 0 })
		assert.Equal(t, []string{"v2.0.0"}, report.Ahead)
		assert.True(t, report.Full)
		assert.NoError(t, report.Err)
		assert.Equal(t, 3, report.Declared)
	})
}

func TestBudgetStopsTheFillAndSkipsWhatIsAhead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		current, _ := up.release(t, "v1.0.0", 10)
		next, _ := up.release(t, "v2.0.0", 1)
		f := run(t, store.Options{Limits: store.Limits{Budget: 8000}}, Plan{Set: "a", Releases: []Release{current}}, leading(up))
		var refusal *store.Refusal
		require.ErrorAs(t, f.await(failing).Err, &refusal)
		assert.Equal(t, store.BudgetExhausted, refusal.Reason)

		f.store.SetLimits(store.Limits{Reserve: new(int64(0))})
		f.await(full)
		usage, err := f.store.Usage()
		require.NoError(t, err)
		f.store.SetLimits(store.Limits{Reserve: new(int64(0)), Budget: usage.Used * 6 / 5})
		f.Update(Plan{Set: "a", Releases: []Release{current}, Ahead: []Release{next}}, leading(up))
		f.settle()
		assert.Empty(t, up.Asked("v2.0.0"))
		f.store.SetLimits(store.Limits{Reserve: new(int64(0)), Budget: usage.Used * 2})
		f.await(func(r Report) bool { return len(r.Ahead) == 1 })
	})
}

func TestPauseAndLossOfTheLeaseInterruptATransfer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		release, images := up.release(t, "v1.0.0", 1)
		stuck, dropped := make(chan struct{}), make(chan struct{})
		up.SetFault(func(_ http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, string(images[0].Layer())) {
				return false
			}
			stuck <- struct{}{}
			<-r.Context().Done()
			dropped <- struct{}{}
			return true
		})
		plan := Plan{Set: "a", Releases: []Release{release}}
		f := run(t, store.Options{}, plan, leading(up))
		<-stuck
		assert.True(t, f.copier.Busy())
		resume := f.copier.Pause()
		<-dropped
		assert.NoError(t, f.settle().Err)
		resume()
		<-stuck
		f.Update(plan, Sources{})
		<-dropped
		assert.NoError(t, f.settle().Err)
		up.SetFault(nil)
		f.Update(plan, leading(up))
		f.await(full)
	})
}
