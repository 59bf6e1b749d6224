package collect_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/collect"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

const (
	repo = platform.InClusterPath
	app  = repo + "/app"
	kib  = 1 << 10
)

// site is a store with its collector and its clock.
type site struct {
	*store.Store
	*collect.Collector
	t     *testing.T
	path  string
	clock *storetest.Clock
}

func newSite(t *testing.T, opts store.Options) *site {
	s := &site{t: t, path: t.TempDir(), clock: &storetest.Clock{}}
	s.open(opts)
	return s
}

func (s *site) open(opts store.Options) {
	opts.Path, opts.Now = s.path, s.clock.Now
	s.Store = storetest.Open(s.t, opts)
	s.Collector = collect.New(collect.Options{Store: s.Store, Now: s.clock.Now})
}

// crash goes on from a copy of the files, as they would be after kill -9.
func (s *site) crash() {
	copied := s.t.TempDir()
	require.NoError(s.t, os.CopyFS(copied, os.DirFS(s.path)))
	s.path = copied
	s.open(store.Options{})
}

func (s *site) onDisk() (blobs int, size int64) {
	require.NoError(s.t, filepath.Walk(s.path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() == "data" {
			blobs, size = blobs+1, size+info.Size()
		}
		return err
	}))
	return blobs, size
}

// collect runs a collection and holds its figures against the disk.
func (s *site) collect(needs retention.Needs) collect.Result {
	s.t.Helper()
	blobsBefore, sizeBefore := s.onDisk()
	result, err := s.Collect(s.t.Context(), needs)
	require.NoError(s.t, err)
	blobs, size := s.onDisk()
	usage, err := s.Usage()
	require.NoError(s.t, err)
	assert.Equal(s.t, blobsBefore-blobs, result.RemovedBlobs)
	assert.Equal(s.t, sizeBefore-size, result.ReclaimedBytes)
	assert.Equal(s.t, size, usage.Used)
	return result
}

func (s *site) collectLater(needs retention.Needs) collect.Result {
	s.t.Helper()
	s.clock.Advance(store.DefaultProtection)
	return s.collect(needs)
}

func (s *site) holds(img storetest.Image, repository, tag string) bool {
	return img.Read(s.t.Context(), s.Store, repository, tag) == nil
}

// release is a platform image and the images that it lists.
type release struct {
	version string
	carrier storetest.Image
	images  []storetest.Image
}

// newRelease has one image that every release has, an index, and own images that share a base layer.
func newRelease(t *testing.T, minor, own int) release {
	r := release{version: fmt.Sprintf("v1.%d.0", minor)}
	r.images = []storetest.Image{storetest.New("unchanged"), storetest.Index(storetest.New(r.version+"amd64"), storetest.New(r.version+"arm64"))}
	for i := range own {
		seed := fmt.Sprint(r.version, "/", i)
		r.images = append(r.images, storetest.New(seed, storetest.Bytes("base", kib), storetest.Bytes(seed, kib)))
	}
	digests := map[string]digest.Digest{}
	for i, img := range r.images {
		digests[fmt.Sprint("image", i)] = img.Digest
	}
	list, err := json.Marshal(map[string]map[string]digest.Digest{"module": digests})
	require.NoError(t, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: "deckhouse/modules/images_digests.json", Size: int64(len(list))}))
	_, err = archive.Write(list)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	r.carrier = storetest.New(r.version, layer.Bytes())
	return r
}

func (r release) push(s *site) release {
	r.carrier.Push(s.t, s.Store, repo, r.version)
	for _, img := range r.images {
		img.Push(s.t, s.Store, repo, img.Digest.Encoded())
	}
	return r
}

func (r release) requireWhole(s *site) {
	s.t.Helper()
	require.NoError(s.t, r.carrier.Read(s.t.Context(), s.Store, repo, r.version))
	for _, img := range r.images {
		require.NoError(s.t, img.Read(s.t.Context(), s.Store, repo, ""))
	}
}

func on(deployed, previous release) retention.Needs {
	return retention.Needs{Platform: retention.Versions{Deployed: deployed.version, Previous: previous.version}}
}

func TestPassedReleasesGoAndLeaveNoTrace(t *testing.T) {
	s, fresh := newSite(t, store.Options{}), newSite(t, store.Options{})
	old, older := newRelease(t, 10, 3).push(s), newRelease(t, 9, 3).push(s)
	previous, deployed := newRelease(t, 11, 3).push(s).push(fresh), newRelease(t, 12, 3).push(s).push(fresh)
	storetest.Referrer("signature", old.images[2]).Push(t, s.Store, repo, "")
	signature := storetest.Referrer("signature", deployed.images[2]).Push(t, s.Store, repo, "").Push(t, fresh.Store, repo, "")
	storetest.New("installer").Push(t, s.Store, repo+"/install", old.version)
	needs := on(deployed, previous)
	assert.Zero(t, s.collect(needs), "all was pushed in the last hour")

	s.clock.Advance(store.DefaultProtection)
	before := s.Inventory()
	_, err := s.Plan(t.Context(), needs)
	require.NoError(t, err)
	assert.Equal(t, before.Revision, s.Inventory().Revision, "a plan changes nothing")

	result := s.collect(needs)
	assert.Equal(t, []string{older.version, old.version}, result.RemovedVersions)
	assert.Equal(t, 2*7+2, result.RemovedManifests)
	previous.requireWhole(s)
	deployed.requireWhole(s)
	assert.True(t, s.holds(signature, repo, ""))
	assert.Equal(t, files(t, fresh.path), files(t, s.path))
	assert.Zero(t, s.collect(needs))

	old.push(s).requireWhole(s)
}

// files lists the tree, less the directories that spread blobs.
func files(t *testing.T, path string) (names []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(storetest.Tree(path)), ".", func(name string, _ fs.DirEntry, err error) error {
		if len(name) != len("blobs/sha256/00") {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestFilledReleaseGoesThoughTheCollectionItselfReadsIt(t *testing.T) {
	s := newSite(t, store.Options{})
	old, deployed := newRelease(t, 1, 1), newRelease(t, 2, 1)
	for _, r := range []release{old, deployed} {
		r.carrier.Copy(t, s.Store, repo, r.version)
		for _, img := range r.images {
			img.Copy(t, s.Store, repo, "")
		}
	}
	s.clock.Advance(time.Minute)
	result := s.collect(on(deployed, deployed))
	assert.Equal(t, []string{old.version}, result.RemovedVersions)
	assert.Equal(t, 13, result.RemovedBlobs)
	deployed.requireWhole(s)
}

func TestImageThatIsPulledDuringItsEvictionStays(t *testing.T) {
	s := newSite(t, store.Options{Limits: store.Limits{Budget: 105 * kib}})
	img := storetest.New("a", storetest.Bytes("a", 100*kib)).Copy(t, s.Store, app, "v1")
	s.clock.Advance(time.Hour)
	plan, err := s.Plan(t.Context(), retention.Needs{Refetchable: true})
	require.NoError(t, err)
	require.Equal(t, retention.Evicted, plan.Verdicts[0].Reason)
	require.True(t, s.holds(img, app, "v1"))
	removed, err := s.Remove(t.Context(), []store.Sighting{plan.Verdicts[0].Sighting})
	require.NoError(t, err)
	assert.Empty(t, removed)
}

func TestImageThatOutlivesItsReleaseGoesWhenItsUseEnds(t *testing.T) {
	s := newSite(t, store.Options{})
	old, deployed := newRelease(t, 1, 1).push(s), newRelease(t, 2, 1).push(s)
	needs, running := on(deployed, deployed), old.images[2]
	needs.InUse = []imageset.Ref{{Digest: running.Digest}}
	s.collectLater(needs)
	assert.True(t, s.holds(running, repo, ""))
	s.crash()
	assert.Equal(t, 1, s.collect(on(deployed, deployed)).RemovedManifests)
}

func TestUpstreamThatMovesATagTakesNoPushedImageWithIt(t *testing.T) {
	s := newSite(t, store.Options{})
	pushed := storetest.New("pushed").Copy(t, s.Store, app, "latest")
	pushed.Push(t, s.Store, app, pushed.Digest.Encoded())
	cached := storetest.New("cached").Copy(t, s.Store, app, "latest")
	storetest.New("newest").Copy(t, s.Store, app, "latest")
	s.crash()
	s.collectLater(retention.Needs{})
	assert.True(t, s.holds(pushed, app, ""))
	assert.False(t, s.holds(cached, app, ""))
}

func TestNothingGoesWhileTheDeployedReleaseIsUnknown(t *testing.T) {
	s := newSite(t, store.Options{})
	old := newRelease(t, 1, 1).push(s)
	require.NoError(t, storetest.PushBlob(t.Context(), s.Store, repo, []byte("stray")))
	s.clock.Advance(store.DefaultProtection)
	before, _ := s.onDisk()
	_, err := s.Collect(t.Context(), on(newRelease(t, 3, 1), newRelease(t, 2, 1)))
	assert.ErrorContains(t, err, "nothing was removed: the images of platform v1.3.0 must be kept")
	after, _ := s.onDisk()
	assert.Equal(t, before, after)
	old.requireWhole(s)
}

// countdown is a context that ends at the given check of it, or runs a function there.
type countdown struct {
	context.Context
	left atomic.Int64
	then func()
}

func after(t *testing.T, checks int, then func()) *countdown {
	c := &countdown{Context: t.Context(), then: then}
	c.left.Store(int64(checks))
	return c
}

func (c *countdown) Err() error {
	switch left := c.left.Add(-1); {
	case c.then == nil && left < 0:
		return context.Canceled
	case left == -1:
		c.then()
	}
	return nil
}

func TestCollectionCutShortAtAnyPointIsFinishedByTheNext(t *testing.T) {
	start := newSite(t, store.Options{})
	newRelease(t, 1, 2).push(start)
	deployed := newRelease(t, 2, 1).push(start)
	needs := on(deployed, deployed)
	start.clock.Advance(store.DefaultProtection)
	complete := *start
	complete.crash()
	complete.collect(needs)

	// Steps grow, since the late ones are all alike: one blob each.
	for checks, cut := 0, true; cut; checks += 1 + checks/12 {
		s := *start
		s.crash()
		_, sizeBefore := s.onDisk()
		result, err := s.Collect(after(t, checks, nil), needs)
		if cut = err != nil; cut {
			require.ErrorIs(t, err, context.Canceled)
		}
		_, size := s.onDisk()
		require.Equal(t, sizeBefore-size, result.ReclaimedBytes)
		s.crash()
		deployed.requireWhole(&s)
		require.Empty(t, s.Problems())
		s.collect(needs)
		require.Equal(t, files(t, complete.path), files(t, s.path), "cut at check %d", checks)
	}
}

// The pusher's two steps, the layers and then the manifest, are put at every point of a collection.
func TestPushAtAnyPointOfACollectionStaysWhole(t *testing.T) {
	start := newSite(t, store.Options{})
	old, deployed := newRelease(t, 1, 1).push(start), newRelease(t, 2, 1).push(start)
	start.clock.Advance(store.DefaultProtection)
	// One reuses a doomed layer, which it finds present and skips; the other is a doomed index.
	reusing, doomed := storetest.New("new", old.images[2].Blobs[2], []byte("own layer")), old.images[1]
	for checks, reached := 0, true; reached; checks++ {
		s := *start
		s.crash()
		reached = false
		_, err := s.Collect(after(t, checks, func() {
			reached = true
			for _, blob := range reusing.Blobs {
				require.NoError(t, storetest.PushBlob(t.Context(), s.Store, repo, blob))
			}
			if _, err := s.CheckManifest(repo, doomed.Digest.Encoded(), ""); err != nil {
				doomed.Push(t, s.Store, repo, doomed.Digest.Encoded())
			}
		}), on(deployed, deployed))
		require.NoError(t, err)
		if reached {
			s.crash()
			s.collect(on(deployed, deployed))
			_, err = s.PutManifest(t.Context(), repo, "new", reusing.Body, store.Pushed)
			require.NoError(t, err, "at check %d", checks)
			require.True(t, s.holds(reusing, repo, "new"), "at check %d", checks)
			require.True(t, s.holds(doomed, repo, doomed.Digest.Encoded()), "at check %d", checks)
		}
	}
}

func TestLeftoversAndDamageDoNotStopACollection(t *testing.T) {
	s := newSite(t, store.Options{})
	require.NoError(t, storetest.PushBlob(t.Context(), s.Store, repo+"/aborted", []byte("no manifest came")))
	child := storetest.New("child")
	index := storetest.Index(child).Push(t, s.Store, app, "latest")
	broken := storetest.New("broken").Push(t, s.Store, app, "broken")
	require.NoError(t, s.Close())
	for _, img := range []storetest.Image{index, broken} {
		require.NoError(t, os.Truncate(storetest.BlobFile(s.path, img.Digest), 5))
	}
	emptyTag := filepath.Join(storetest.Tree(s.path), "repositories", repo, "emptied/_manifests/tags/v1/current")
	require.NoError(t, os.MkdirAll(emptyTag, 0o755))
	require.NoError(t, os.WriteFile(emptyTag+"/link", nil, 0o644))
	s.open(store.Options{})

	result := s.collectLater(retention.Needs{})
	assert.Equal(t, 1, result.RemovedBlobs)
	assert.NoDirExists(t, filepath.Join(storetest.Tree(s.path), "repositories", repo, "aborted"))
	assert.Contains(t, result.Problems, "tag system/deckhouse/emptied:v1 names no manifest of its repository")
	assert.Contains(t, fmt.Sprint(result.Problems), "manifest "+app+"@"+string(index.Digest)+" cannot be read")
	for tag, img := range map[string]storetest.Image{"latest": index, "broken": broken} {
		_, err := s.PutManifest(t.Context(), app, "", img.Body, store.Copied)
		require.NoError(t, err, "all that the manifest names is still there")
		assert.True(t, s.holds(img, app, tag))
	}
}

func TestCollectedImageIsNotTakenBackFromAPeerUnlessPushedAgain(t *testing.T) {
	leader, s := newSite(t, store.Options{}), newSite(t, store.Options{})
	old, deployed := newRelease(t, 1, 1).push(leader), newRelease(t, 2, 1).push(leader)
	wanted := func() (count int) {
		for _, img := range leader.Inventory().Repositories[0].Manifests {
			if s.WantsManifest(repo, img.ManifestRecord) {
				count++
			}
		}
		return count
	}
	for _, r := range []release{old, deployed} {
		for _, img := range append(r.images, r.carrier) {
			img.Copy(t, s.Store, repo, "")
		}
	}
	theirs := leader.Inventory().Repositories[0]
	for _, img := range theirs.Manifests {
		require.NoError(t, s.ApplyManifest(repo, img.ManifestRecord))
	}
	for _, tag := range theirs.Tags {
		require.NoError(t, s.ApplyTag(repo, tag))
	}
	assert.Zero(t, s.collect(on(deployed, deployed)), "the hour of protection holds on every replica")
	assert.Equal(t, 5, s.collectLater(on(deployed, deployed)).RemovedManifests)
	s.crash()
	assert.Zero(t, wanted())
	tag, _ := leader.Tag(repo, old.version)
	assert.False(t, s.WantsTag(repo, tag))
	for _, img := range s.Inventory().Repositories[0].Manifests {
		assert.False(t, img.Removed, "each replica collects for itself")
	}

	_, err := leader.CheckManifest(repo, old.images[1].Digest.Encoded(), "")
	require.NoError(t, err)
	assert.Equal(t, 3, wanted(), "an index that a pusher skipped, with its two children")
}

func TestPassThroughCacheMakesRoomByItself(t *testing.T) {
	s := newSite(t, store.Options{Limits: store.Limits{Budget: 450 * kib}})
	needs := retention.Needs{Refetchable: true}
	s.OnShortage(func(ctx context.Context, need int64) { s.MakeRoom(ctx, needs, need) })
	image := func(seed string, size int) storetest.Image { return storetest.New(seed, storetest.Bytes(seed, size)) }
	pushed := image("pushed", 100*kib).Push(t, s.Store, app, "pushed")
	favourite := image("favourite", 100*kib).Copy(t, s.Store, app, "favourite")
	var passing []storetest.Image
	for i := range 6 {
		s.clock.Advance(time.Minute)
		require.True(t, s.holds(favourite, app, "favourite"))
		s.clock.Advance(time.Minute)
		passing = append(passing, image(fmt.Sprint(i), 100*kib).Copy(t, s.Store, app, fmt.Sprint(i)))
	}
	usage, err := s.Usage()
	require.NoError(t, err)
	assert.Nil(t, usage.Refusal)

	assert.True(t, store.OutOfRoom(image("huge", 400*kib).Put(t.Context(), s.Store, app, "", store.Copied)))
	needs.Refetchable = false
	assert.True(t, store.OutOfRoom(image("late", 100*kib).Put(t.Context(), s.Store, app, "", store.Copied)))
	for i, img := range passing {
		assert.Equal(t, i >= 4, s.holds(img, app, fmt.Sprint(i)), "nothing is evicted in vain, or for good")
	}

	assert.Zero(t, s.collect(needs).RemovedManifests)
	needs.Refetchable = true
	assert.Equal(t, 1, s.collect(needs).RemovedManifests, "a collection evicts too, when the store is short of room")
	assert.True(t, s.holds(pushed, app, "pushed"))
}
