package store_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

const (
	repo  = "system/deckhouse"
	other = "system/deckhouse/other"
)

func requireCode(t *testing.T, err error, code oci.Code) {
	t.Helper()
	var reply *oci.Error
	require.ErrorAs(t, err, &reply)
	require.Equal(t, code, reply.Code, reply.Message)
}

func listed(t *testing.T, s *store.Store, dgst digest.Digest) store.Image {
	t.Helper()
	for _, repository := range s.Inventory().Repositories {
		for _, img := range repository.Manifests {
			if img.Digest == dgst {
				return img
			}
		}
	}
	require.FailNow(t, "not listed", "%s", dgst)
	return store.Image{}
}

func tagOf(t *testing.T, s *store.Store, tag string) store.TagRecord {
	t.Helper()
	record, known := s.Tag(repo, tag)
	require.True(t, known, tag)
	return record
}

func TestManifestAppearsOnlyAfterAllThatItNames(t *testing.T) {
	s, img := storetest.Open(t, store.Options{}), storetest.New("a")
	for _, arrival := range []store.Arrival{store.Pushed, store.Copied} {
		for _, body := range [][]byte{img.Body, storetest.Index(img).Body} {
			_, err := s.PutManifest(t.Context(), repo, "v1", body, arrival)
			requireCode(t, err, oci.ManifestBlobUnknown)
		}
	}
	assert.Empty(t, s.Inventory().Repositories)
	assert.Empty(t, s.Blobs())
}

func TestPulledThroughManifestIsNotHeldUntilItsLayersArrive(t *testing.T) {
	s, img := storetest.Open(t, store.Options{}), storetest.New("a")
	_, err := s.PutManifest(t.Context(), repo, "v1", img.Body, store.PulledThrough)
	require.NoError(t, err)
	assert.ErrorIs(t, s.Whole(repo, img.Digest), store.ErrNotFound)
	assert.False(t, listed(t, s, img.Digest).Whole)
	_, err = s.CheckManifest(repo, "v1", "")
	assert.ErrorIs(t, err, store.ErrNotFound, "a pusher must not skip it")

	img.Copy(t, s, other, "")
	assert.NoError(t, s.Whole(repo, img.Digest))
	assert.NoError(t, img.Read(t.Context(), s, repo, "v1"), "the layers came through another repository")
}

func TestIndexDepthIsLimited(t *testing.T) {
	s, img := storetest.Open(t, store.Options{}), storetest.New("a")
	for range manifest.MaxDepth - 1 {
		img = storetest.Index(img)
	}
	img.Push(t, s, repo, "deep")
	_, err := s.PutManifest(t.Context(), repo, "deeper", storetest.Index(img).Body, store.Pushed)
	assert.ErrorContains(t, err, "nested more than 8 deep")
}

func TestNamesCannotLeaveTheTree(t *testing.T) {
	s, img := storetest.Open(t, store.Options{}), storetest.New("a")
	img.Push(t, s, repo, "")
	for _, name := range []string{"../x", "a/../../x", "/x", "a/_layers", ""} {
		_, err := s.StartUpload(t.Context(), name)
		requireCode(t, err, oci.NameInvalid)
		_, err = s.Link(name, img.Layer())
		requireCode(t, err, oci.NameInvalid)
		_, err = s.PutManifest(t.Context(), name, "", img.Body, store.Pushed)
		requireCode(t, err, oci.NameInvalid)
		requireCode(t, s.ApplyTag(name, store.TagRecord{Name: "v1", State: store.State{Removed: true}}), oci.NameInvalid)
	}
	_, err := s.PutManifest(t.Context(), repo, "../x", img.Body, store.Pushed)
	requireCode(t, err, oci.ManifestInvalid)
	requireCode(t, s.ApplyTag(repo, store.TagRecord{Name: "..", State: store.State{Removed: true}}), oci.NameInvalid)
	for _, dgst := range []digest.Digest{"sha256:../../x", "", digest.SHA512.FromString("x")} {
		_, err = s.Fetch(t.Context(), repo, dgst, storetest.Source(nil), nil)
		requireCode(t, err, oci.DigestInvalid)
	}
}

func TestOnlyAPushMovesAPushedTag(t *testing.T) {
	s := storetest.Open(t, store.Options{})
	storetest.New("first").Copy(t, s, repo, "stable")
	second := storetest.New("second").Copy(t, s, repo, "stable")
	assert.Equal(t, second.Digest, tagOf(t, s, "stable").Digest)
	assert.False(t, tagOf(t, s, "stable").Pushed)

	pushed := storetest.New("pushed").Push(t, s, repo, "stable")
	storetest.New("third").Copy(t, s, repo, "stable")
	pushed.Copy(t, s, repo, "stable")
	assert.Equal(t, pushed.Digest, tagOf(t, s, "stable").Digest)
	assert.True(t, tagOf(t, s, "stable").Pushed)
	assert.True(t, listed(t, s, pushed.Digest).Pushed)
	assert.True(t, listed(t, s, second.Digest).LostTag)
}

func TestCachedImageThatAPusherSkipsCountsAsPushed(t *testing.T) {
	var clock storetest.Clock
	s, child := storetest.Open(t, store.Options{Now: clock.Now}), storetest.New("a")
	index := storetest.Index(child).Copy(t, s, repo, "v1")
	assert.False(t, s.Pushing())
	assert.False(t, listed(t, s, child.Digest).Pushed)

	_, err := s.CheckManifest(repo, "v1", "")
	require.NoError(t, err)
	assert.True(t, tagOf(t, s, "v1").Pushed)
	assert.True(t, listed(t, s, index.Digest).Pushed)
	assert.True(t, listed(t, s, child.Digest).Pushed)
	assert.True(t, s.Pushing(), "a push that skips every image is still a push")
	clock.Advance(store.PushQuiet)
	assert.False(t, s.Pushing())
}

func TestChangeWakesAWatcher(t *testing.T) {
	s := storetest.Open(t, store.Options{})
	img := storetest.New("a").Push(t, s, repo, "v1")
	before, next := s.Changes()
	require.NoError(t, img.Read(t.Context(), s, repo, "v1"))
	img.Copy(t, s, repo, "v1")
	same, _ := s.Changes()
	assert.Equal(t, before, same, "reads and repeated fills change nothing")
	require.NoError(t, s.DeleteTag(repo, "v1"))
	<-next
	assert.Greater(t, s.Inventory().Revision, before)
}

// replicate does what a follower does with a peer's inventory.
func replicate(t *testing.T, from, to *store.Store, images map[digest.Digest]storetest.Image) {
	t.Helper()
	for _, repository := range from.Inventory().Repositories {
		for _, img := range repository.Manifests {
			if !img.Removed && to.WantsManifest(repository.Name, img.ManifestRecord) {
				images[img.Digest].Copy(t, to, repository.Name, "")
			}
			require.NoError(t, to.ApplyManifest(repository.Name, img.ManifestRecord))
		}
		for _, tag := range repository.Tags {
			require.NoError(t, to.ApplyTag(repository.Name, tag))
		}
	}
}

func TestReplicasAgreeOnTheLastWriteInAnyOrder(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		images := map[digest.Digest]storetest.Image{}
		var replicas []*store.Store
		for range 3 {
			// The clocks disagree by years.
			clock := &storetest.Clock{}
			clock.Advance(time.Duration(random.IntN(1000)) * 24 * time.Hour)
			replicas = append(replicas, storetest.Open(t, store.Options{Now: clock.Now}))
		}
		want := map[string]digest.Digest{}
		for term := range uint64(12) {
			leader := replicas[random.IntN(3)]
			leader.SetTerm(term + 1)
			for range 2 {
				tag := fmt.Sprint("t", random.IntN(3))
				if random.IntN(4) == 0 && leader.DeleteTag(repo, tag) == nil {
					want[tag] = ""
					continue
				}
				img := storetest.New(fmt.Sprint(random.IntN(4))).Push(t, leader, repo, tag)
				images[img.Digest], want[tag] = img, img.Digest
			}
			replicate(t, replicas[random.IntN(3)], replicas[random.IntN(3)], images)
		}
		for _, from := range replicas {
			for _, to := range replicas {
				replicate(t, from, to, images)
			}
		}
		for _, s := range replicas {
			for tag, dgst := range want {
				record, _ := s.Tag(repo, tag)
				assert.Equal(t, dgst, record.Digest, "seed %d, tag %s", seed, tag)
			}
		}
	}
}

func TestWriteBeatsAllThatWasSeenEvenUnderALowerTerm(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	s.SetTerm(7)
	storetest.New("a").Push(t, s, repo, "v1")
	before := tagOf(t, s, "v1").Stamp
	require.NoError(t, s.Close())
	s = storetest.Open(t, store.Options{Path: path})
	s.SetTerm(0)
	storetest.New("b").Push(t, s, repo, "v1")
	assert.Positive(t, tagOf(t, s, "v1").Stamp.Compare(before))
}

func TestRemovalOutlivesARestartAndYieldsToALaterPush(t *testing.T) {
	path := t.TempDir()
	leader, follower := storetest.Open(t, store.Options{Path: path}), storetest.Open(t, store.Options{})
	img := storetest.New("a").Push(t, leader, repo, "v1")
	images := map[digest.Digest]storetest.Image{img.Digest: img}
	replicate(t, leader, follower, images)
	require.NoError(t, leader.DeleteManifest(repo, img.Digest))
	require.NoError(t, leader.Close())

	leader = storetest.Open(t, store.Options{Path: path})
	replicate(t, follower, leader, images)
	replicate(t, leader, follower, images)
	for _, s := range []*store.Store{leader, follower} {
		assert.ErrorIs(t, img.Read(t.Context(), s, repo, ""), store.ErrNotFound)
		_, known := s.Tag(repo, "v1")
		assert.False(t, known)
	}
	img.Push(t, follower, repo, "v1")
	replicate(t, follower, leader, images)
	assert.NoError(t, img.Read(t.Context(), leader, repo, "v1"))
}

func TestPeersTagMovesOnlyAfterItsImageIsHere(t *testing.T) {
	leader, follower := storetest.Open(t, store.Options{}), storetest.Open(t, store.Options{})
	storetest.New("a").Push(t, leader, repo, "v1")
	assert.ErrorIs(t, follower.ApplyTag(repo, tagOf(t, leader, "v1")), store.ErrNotFound)
	assert.True(t, follower.WantsTag(repo, tagOf(t, leader, "v1")))
}
