//go:build integration

package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/store"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

const (
	kills   = 30
	pushers = 3
)

// ledger is what the clients know of a tag: its last acknowledged image, and one whose fate they did not learn.
type ledger struct{ acknowledged, unsure *storetest.Image }

func TestKillsDuringPushesAndCacheFillsLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	origin := replica.Start(t, replica.Options{})
	p := replica.Launch(t, replica.Settings{Upstream: new(origin.Endpoint())})
	tags := make([]map[string]*ledger, pushers)
	for i := range tags {
		tags[i] = map[string]*ledger{}
	}
	cached := map[string]storetest.Image{}

	for round := range kills {
		// The kill comes a moment after some request has begun, while the other clients are anywhere in theirs.
		var requests atomic.Int64
		fatal, delay, run := 1+random.Int64N(80), time.Duration(random.Int64N(int64(2*time.Millisecond))), p.Run
		c := client{Access: p.Access, before: func() {
			if requests.Add(1) == fatal {
				time.AfterFunc(delay, run.Kill)
			}
		}}
		died := func(err error) bool {
			_, answered := errors.AsType[*refused](err)
			assert.False(t, answered, "round %d: %v", round, err)
			return err != nil
		}
		var clients sync.WaitGroup
		for pusher, known := range tags {
			random := rand.New(rand.NewPCG(random.Uint64(), 0))
			clients.Go(func() {
				for i := 0; ; i++ {
					tag, img := fmt.Sprintf("p%d-%d", pusher, random.IntN(8)), image(fmt.Sprint(round, "/", pusher, "/", i), random.IntN(600<<10))
					if known[tag] == nil {
						known[tag] = &ledger{}
					}
					if known[tag].unsure = &img; died(c.push(img, tag)) {
						return
					}
					*known[tag] = ledger{acknowledged: &img}
				}
			})
		}
		for i := 0; ; i++ {
			tag := fmt.Sprintf("cached-%d-%d", round, i)
			img := image(tag, 1<<20).Push(t, origin.Store, repo, tag)
			if died(c.pull(img, tag)) {
				break
			}
			cached[tag] = img
		}
		clients.Wait()
		<-run.Exited()
		requireSoundTree(t, p.Settings.Path)

		p.Restart(t)
		c = client{Access: p.Access}
		for _, known := range tags {
			for tag, l := range known {
				if l.unsure != nil && c.pull(*l.unsure, tag) == nil {
					l.acknowledged = l.unsure
				}
				if l.unsure = nil; l.acknowledged != nil {
					require.NoError(t, c.pull(*l.acknowledged, tag), "round %d", round)
				}
			}
		}
	}

	p.Run.Kill()
	s := storetest.Open(t, store.Options{Path: p.Settings.Path})
	assert.Empty(t, s.Problems())
	require.NotEmpty(t, cached)
	for tag, img := range cached {
		assert.NoError(t, img.Read(t.Context(), s, repo, tag), "a pull that completed is in the cache")
		record, _ := s.Tag(repo, tag)
		assert.False(t, record.Pushed)
	}
	for _, img := range s.Inventory().Repositories[0].Manifests {
		assert.True(t, img.Whole || !img.Pushed, img.Digest)
	}
	assert.Empty(t, glob(t, p.Settings.Path, "local_data/store/staging/*"))
}

func glob(t *testing.T, dir, pattern string) []string {
	matches, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	return matches
}

// requireSoundTree looks at the files as the kill left them, before the store has repaired anything.
func requireSoundTree(t *testing.T, path string) {
	t.Helper()
	for _, file := range glob(t, storetest.Tree(path), "blobs/sha256/*/*/data") {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, filepath.Base(filepath.Dir(file)), digest.FromBytes(content).Encoded())
	}
	for _, file := range glob(t, storetest.Tree(path), "repositories/"+repo+"/_manifests/tags/*/current/link") {
		target, err := os.ReadFile(file)
		require.NoError(t, err)
		if len(target) > 0 {
			require.FileExists(t, storetest.BlobFile(path, digest.Digest(target)))
		}
	}
}
