package collect_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

// race is pushers, a filler, a puller and a collector at work on one store. Each writer moves its
// own few tags over images made from a small pool of layers, so that there is always garbage, and
// always somebody about to count on a layer of it.
type race struct {
	*site
	needs retention.Needs

	mu sync.Mutex
	// acknowledged has the last image of each tag whose write succeeded.
	acknowledged map[string]storetest.Image
	// collected is closed and replaced after each collection.
	collected chan struct{}
	losses    error
	removed   int
}

const tagsPerWriter = 2

func (r *race) lose(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.losses = errors.Join(r.losses, err)
}

// dawdle lets a whole collection pass, as a slow pusher does.
func (r *race) dawdle() {
	for range 2 {
		r.mu.Lock()
		collected := r.collected
		r.mu.Unlock()
		<-collected
	}
}

func (r *race) write(ctx context.Context, random *rand.Rand, writer string, arrival store.Arrival) {
	layer := func() []byte { return storetest.Bytes(fmt.Sprint(random.IntN(12)), 200) }
	for range 8 {
		tag := fmt.Sprint(writer, random.IntN(tagsPerWriter))
		img := storetest.New(fmt.Sprint(random.IntN(3)), layer(), layer())
		var err error
		switch {
		case arrival == store.Copied:
			// A fill is tried again: it is its result that must last.
			for err = errNotYet; retryable(err); {
				err = img.Put(ctx, r.Store, app, tag, arrival)
			}
		case random.IntN(3) == 0:
			img = storetest.Index(img, storetest.New("other", layer()))
			err = img.Put(ctx, r.Store, app, tag, arrival)
		default:
			for _, blob := range img.Blobs {
				err = errors.Join(err, storetest.PushBlob(ctx, r.Store, app, blob))
			}
			r.dawdle()
			_, putErr := r.PutManifest(ctx, app, tag, img.Body, arrival)
			err = errors.Join(err, putErr)
		}
		if err != nil {
			r.lose(fmt.Errorf("write %s: %w", tag, err))
			continue
		}
		r.mu.Lock()
		r.acknowledged[tag] = img
		r.mu.Unlock()
		if err := img.Read(ctx, r.Store, app, tag); err != nil {
			r.lose(err)
		}
	}
}

var errNotYet = fmt.Errorf("not tried yet: %w", store.ErrNotFound)

func retryable(err error) bool {
	reply, ok := errors.AsType[*oci.Error](err)
	return errors.Is(err, store.ErrNotFound) || ok && reply.Code == oci.ManifestBlobUnknown
}

func (r *race) round(random *rand.Rand, kept release) {
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
	ctx := r.t.Context()
	busy, rest := context.WithCancel(ctx)
	var writers, others sync.WaitGroup
	for writer, arrival := range []store.Arrival{store.Copied, store.Pushed, store.Pushed, store.Pushed} {
		random := fork()
		writers.Go(func() { r.write(ctx, random, fmt.Sprint("w", writer, "-"), arrival) })
	}
	others.Go(func() {
		for busy.Err() == nil {
			for _, img := range kept.images {
				if err := img.Read(ctx, r.Store, repo, ""); err != nil {
					r.lose(err)
					return
				}
			}
			r.dawdleUnless(busy)
		}
	})
	cuts := fork()
	others.Go(func() {
		for busy.Err() == nil {
			result, err := r.Collect(after(r.t, cuts.IntN(40), nil), r.needs)
			r.mu.Lock()
			if !errors.Is(err, context.Canceled) {
				r.losses = errors.Join(r.losses, err)
			}
			r.removed += result.RemovedBlobs
			close(r.collected)
			r.collected = make(chan struct{})
			r.mu.Unlock()
		}
	})
	writers.Wait()
	rest()
	others.Wait()
}

func (r *race) dawdleUnless(ctx context.Context) {
	r.mu.Lock()
	collected := r.collected
	r.mu.Unlock()
	select {
	case <-collected:
	case <-ctx.Done():
	}
}

// runRace returns all that went wrong, and how many blobs were collected meanwhile.
func runRace(t *testing.T, seed uint64, opts store.Options) (removed int, losses error) {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &race{site: newSite(t, opts), acknowledged: map[string]storetest.Image{}, collected: make(chan struct{})}
	kept := newRelease(t, 1, 2).push(r.site)
	r.needs = on(kept, kept)
	for i := range tagsPerWriter {
		r.needs.Listed = append(r.needs.Listed, imageset.Ref{Repository: "app", Tag: fmt.Sprint("w0-", i)})
	}
	for range 4 {
		// What the last round left unnamed is now garbage.
		r.clock.Advance(store.DefaultProtection)
		r.round(random, kept)
		// The last collection was cut short at a random point; the process dies there.
		copied := t.TempDir()
		require.NoError(t, os.CopyFS(copied, os.DirFS(r.path)))
		r.path = copied
		r.open(opts)
		for tag, img := range r.acknowledged {
			r.lose(img.Read(t.Context(), r.Store, app, tag))
		}
		for _, repository := range r.Inventory().Repositories {
			for _, img := range repository.Manifests {
				r.lose(r.Whole(repository.Name, img.Digest))
			}
		}
	}
	return r.removed, r.losses
}

func TestConcurrentWorkLosesNothing(t *testing.T) {
	for seed := range uint64(3) {
		removed, losses := runRace(t, seed, store.Options{})
		require.NoError(t, losses, "seed %d", seed)
		assert.Positive(t, removed, "seed %d", seed)
	}
}

func TestTheSameWorkFailsWithoutTheProtectionOfRecentWrites(t *testing.T) {
	_, losses := runRace(t, 0, store.Options{Protection: -1})
	assert.ErrorContains(t, losses, "which the store does not hold")
}
