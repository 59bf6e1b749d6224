package store_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

func journalFile(path string) string { return filepath.Join(path, "local_data/store/journal") }

func repoDir(path string) string { return filepath.Join(storetest.Tree(path), "repositories", repo) }

func tagLink(path, tag string) string {
	return filepath.Join(repoDir(path), "_manifests/tags", tag, "current/link")
}

// crashCopy returns a copy of a running store, which is what kill -9 would leave.
func crashCopy(t *testing.T, path string) string {
	t.Helper()
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(path)))
	return copied
}

func links(t *testing.T, path string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "link" {
			var content []byte
			content, err = os.ReadFile(filepath.Join(path, name))
			found[name] = string(content)
		}
		return err
	}))
	return found
}

func TestPowerCutThatLosesEveryUnsyncedLink(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	pushed := storetest.Index(storetest.New("a"), storetest.New("b")).Push(t, s, repo, "v1")
	cached := storetest.New("c").Copy(t, s, other, "v2")
	want := links(t, path)
	require.Len(t, want, 12)
	for name, lose := range map[string]func(string) error{"emptied": func(file string) error { return os.Truncate(file, 0) }, "gone": os.Remove} {
		t.Run(name, func(t *testing.T) {
			crashed := crashCopy(t, path)
			for link := range want {
				require.NoError(t, lose(filepath.Join(crashed, link)))
			}
			after := storetest.Open(t, store.Options{Path: crashed})
			assert.NoError(t, pushed.Read(t.Context(), after, repo, "v1"))
			assert.NoError(t, cached.Read(t.Context(), after, other, "v2"))
			assert.False(t, listed(t, after, cached.Digest).Pushed)
			assert.Equal(t, s.ID(), after.ID())
			assert.Equal(t, want, links(t, crashed))
		})
	}
}

func TestCrashBetweenTheJournalAndTheTree(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	storetest.New("old").Copy(t, s, repo, "moved")
	deleted := storetest.New("deleted").Push(t, s, repo, "deleted")
	next := storetest.New("new").Copy(t, s, repo, "")
	crashed := crashCopy(t, path)
	storetest.New("deleted").Copy(t, s, repo, "moved")
	next.Copy(t, s, repo, "moved")
	require.NoError(t, s.DeleteManifest(repo, deleted.Digest))
	journal, err := os.ReadFile(journalFile(path))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(journalFile(crashed), journal, 0o644))

	after := storetest.Open(t, store.Options{Path: crashed})
	assert.Equal(t, tagOf(t, s, "moved"), tagOf(t, after, "moved"))
	assert.ErrorIs(t, deleted.Read(t.Context(), after, repo, ""), store.ErrNotFound)
	assert.Equal(t, links(t, path), links(t, crashed))
}

func TestTruncatedJournalLosesNoImage(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	storetest.New("replaced").Push(t, s, repo, "v1")
	img := storetest.New("a").Push(t, s, repo, "v1")
	info, err := os.Stat(journalFile(path))
	require.NoError(t, err)
	for size := int64(0); size < info.Size(); size += 97 {
		crashed := crashCopy(t, path)
		require.NoError(t, os.Truncate(journalFile(crashed), size))
		after := storetest.Open(t, store.Options{Path: crashed})
		require.NoError(t, img.Read(t.Context(), after, repo, "v1"), "cut at %d", size)
		assert.True(t, tagOf(t, after, "v1").Pushed)
		assert.True(t, listed(t, after, img.Digest).Pushed)
		storetest.New("b").Push(t, after, repo, "v2")
	}
}

func TestUnreadableJournalIsReported(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, storetest.Open(t, store.Options{Path: path}).Close())
	require.NoError(t, os.WriteFile(journalFile(path), []byte("\x00\x00\n{\"repository\":\"../x\",\"tag\":{\"name\":\"a\"}}\n"), 0o644))
	assert.Equal(t, []string{"2 lines of " + journalFile(path) + " are unreadable"}, storetest.Open(t, store.Options{Path: path}).Problems())
}

func TestJournalOfALaterReleaseIsLeftAlone(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, storetest.Open(t, store.Options{Path: path}).Close())
	require.NoError(t, os.WriteFile(journalFile(path), []byte(`{"format":2}`), 0o644))
	_, err := store.Open(store.Options{Path: path})
	assert.ErrorContains(t, err, "has format 2")
}

func TestTagThatAnotherProgramMovedIsAdopted(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	first := storetest.New("a").Copy(t, s, repo, "v1")
	storetest.New("b").Copy(t, s, repo, "v1")
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(tagLink(path, "v1"), []byte(first.Digest), 0o644))
	s = storetest.Open(t, store.Options{Path: path})
	assert.NoError(t, first.Read(t.Context(), s, repo, "v1"))
	assert.True(t, tagOf(t, s, "v1").Pushed)
}

func TestSecondProcessIsRefused(t *testing.T) {
	path := t.TempDir()
	storetest.Open(t, store.Options{Path: path})
	_, err := store.Open(store.Options{Path: path})
	assert.ErrorContains(t, err, "in use by another process")
}

func TestWipeWhileRunning(t *testing.T) {
	for _, part := range []string{"local_data", "local_data/docker"} {
		path := t.TempDir()
		s := storetest.Open(t, store.Options{Path: path})
		img, id := storetest.New("a").Push(t, s, repo, "v1"), s.ID()
		want := links(t, path)
		require.NoError(t, os.RemoveAll(filepath.Join(path, part)))
		require.NoError(t, s.Maintain())
		assert.NotEqual(t, id, s.ID())
		assert.Empty(t, s.Inventory().Repositories)
		assert.Zero(t, usage(t, s).Used)
		img.Push(t, s, repo, "v1")
		assert.Equal(t, want, links(t, path))
	}
}

func TestLastUseSurvivesACrash(t *testing.T) {
	var clock storetest.Clock
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path, Now: clock.Now})
	img := storetest.New("a").Copy(t, s, repo, "v1")
	clock.Advance(10 * 24 * time.Hour)
	require.NoError(t, img.Read(t.Context(), s, repo, "v1"), "nothing expires by itself")
	require.NoError(t, s.Maintain())
	after := storetest.Open(t, store.Options{Path: crashCopy(t, path)})
	assert.True(t, clock.Now().Equal(listed(t, after, img.Digest).UsedAt))
}

func TestDamageIsFoundAndAGoodCopyReplacesIt(t *testing.T) {
	img := storetest.New("a", storetest.Bytes("layer", 100<<10))
	flip := func(file string) error {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		return os.WriteFile(file, []byte(strings.Replace(string(content), "a", "b", 1)), 0o644)
	}
	cut := func(file string) error { return os.Truncate(file, 10) }
	for name, c := range map[string]struct {
		blob   digest.Digest
		damage func(string) error
		// hidden damage shows only when the bytes are read.
		hidden bool
	}{
		"changed manifest": {img.Digest, flip, true},
		"changed layer":    {img.Layer(), flip, true},
		"cut layer":        {img.Layer(), cut, false},
		"cut manifest":     {img.Digest, cut, false},
		"lost layer":       {img.Layer(), os.Remove, false},
		"lost manifest":    {img.Digest, os.Remove, false},
	} {
		for _, arrival := range []store.Arrival{store.Pushed, store.Copied} {
			for _, restart := range []bool{false, true} {
				path := t.TempDir()
				s := storetest.Open(t, store.Options{Path: path})
				img.Push(t, s, repo, "v1")
				require.NoError(t, c.damage(storetest.BlobFile(path, c.blob)))
				if restart {
					require.NoError(t, s.Close())
					s = storetest.Open(t, store.Options{Path: path})
				}
				if c.hidden {
					require.ErrorIs(t, s.Verify(t.Context(), c.blob, nil), store.ErrDamaged, name)
					assert.FileExists(t, filepath.Join(path, "local_data/store/damaged", c.blob.Encoded()))
				}
				require.ErrorIs(t, s.Whole(repo, img.Digest), store.ErrNotFound, name)
				require.Error(t, img.Read(t.Context(), s, repo, "v1"), name)

				require.NoError(t, img.Put(t.Context(), s, repo, "", arrival), name)
				assert.NoError(t, img.Read(t.Context(), s, repo, "v1"), name)
				assert.NoError(t, s.Whole(repo, img.Digest), name)
				assert.True(t, listed(t, s, img.Digest).Pushed, name)
				assert.Equal(t, diskUsage(t, path), usage(t, s).Used, name)
			}
		}
	}
}

func TestFillReplacesALayerThatWasCutShortBeforeTheStart(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	img := storetest.New("a").Copy(t, s, repo, "v1")
	require.NoError(t, s.Close())
	require.NoError(t, os.Truncate(storetest.BlobFile(path, img.Layer()), 10))
	s = storetest.Open(t, store.Options{Path: path})
	img.Copy(t, s, repo, "v1")
	assert.NoError(t, img.Read(t.Context(), s, repo, "v1"))
}

func TestTreeThatCouldNotBeWrittenCatchesUp(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	storetest.New("old").Copy(t, s, repo, "v1")
	// A file where the tag's directory belongs makes the write fail, even for root.
	current := filepath.Dir(tagLink(path, "v1"))
	require.NoError(t, os.Rename(current, current+".away"))
	require.NoError(t, os.WriteFile(current, nil, 0o644))
	next := storetest.New("new")
	require.Error(t, next.Put(t.Context(), s, repo, "v1", store.Copied))
	require.NoError(t, s.Maintain())

	require.NoError(t, os.Remove(current))
	require.NoError(t, os.Rename(current+".away", current))
	require.NoError(t, s.Maintain())
	link, err := os.ReadFile(tagLink(path, "v1"))
	require.NoError(t, err)
	assert.EqualValues(t, next.Digest, link, "the old value is not taken for another program's write")
	assert.False(t, tagOf(t, s, "v1").Pushed)
}

func TestRereadingTheDiskSparesTheDirectoryOfAnArrivingBlob(t *testing.T) {
	path := t.TempDir()
	s := storetest.Open(t, store.Options{Path: path})
	arriving := filepath.Dir(storetest.BlobFile(path, digest.FromString("arriving")))
	require.NoError(t, os.MkdirAll(arriving, 0o755))
	require.NoError(t, os.Remove(journalFile(path)))
	require.NoError(t, s.Maintain())
	assert.DirExists(t, arriving)

	require.NoError(t, s.Close())
	storetest.Open(t, store.Options{Path: path})
	assert.NoDirExists(t, arriving, "at a start it can only be what a crash left")
}

func TestAdoptedTagThatWasWrittenLaterWins(t *testing.T) {
	adopt := func(seed string, age time.Duration) *store.Store {
		path := t.TempDir()
		s := storetest.Open(t, store.Options{Path: path})
		storetest.New(seed).Push(t, s, repo, "stable")
		require.NoError(t, s.Close())
		require.NoError(t, os.Remove(journalFile(path)))
		require.NoError(t, os.Chtimes(tagLink(path, "stable"), time.Time{}, time.Now().Add(-age)))
		return storetest.Open(t, store.Options{Path: path})
	}
	// Either order of the digests.
	for _, seeds := range [][2]string{{"a", "b"}, {"b", "a"}} {
		stale, current := adopt(seeds[0], 48*time.Hour), adopt(seeds[1], time.Hour)
		assert.True(t, stale.WantsTag(repo, tagOf(t, current, "stable")))
		assert.False(t, current.WantsTag(repo, tagOf(t, stale, "stable")))

		storetest.New("pushed since").Push(t, stale, repo, "stable")
		assert.True(t, current.WantsTag(repo, tagOf(t, stale, "stable")))
	}
}
