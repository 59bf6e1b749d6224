// Package fill brings a store up to the set of images that the cluster needs, from its peers or from
// the upstream, and reports from the disk alone how much of that set is there.
//
// Repositories are relative to the primary's path, as they are for sources.
package fill

import (
	"context"
	"sync"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// maxImages is how many are worked on at once. It is above maxRequests, since some wait for the disk.
const maxImages = 2 * maxRequests

// Stored returns the store's name of a repository.
func Stored(repository string) string { return oci.JoinPath(platform.InClusterPath, repository) }

// Copier is the way by which fills, replication and repairs write to a store, so that one pause stops
// them all.
type Copier struct {
	store *store.Store
	// downloaded hears of every blob that was fetched.
	downloaded func(bytes int64)

	mu     sync.Mutex
	idle   *sync.Cond
	pauses int
	active map[*Batch]context.CancelFunc
}

// NewCopier returns a Copier that tells downloaded the size of each blob that it fetches.
func NewCopier(s *store.Store, downloaded func(bytes int64)) *Copier {
	c := &Copier{store: s, downloaded: downloaded, active: map[*Batch]context.CancelFunc{}}
	c.idle = sync.NewCond(&c.mu)
	return c
}

// Busy reports whether anything is being copied.
func (c *Copier) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.active) > 0
}

// Pause interrupts all copying and returns once it has stopped. Nothing is copied until resume is
// called; pulls and pushes go on.
func (c *Copier) Pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses++
	for _, cancel := range c.active {
		cancel()
	}
	for len(c.active) > 0 {
		c.idle.Wait()
	}
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pauses--
	})
}

// Each calls work for the numbers below n, many at once, and returns when all calls have. It reports
// false if a pause or the end of ctx cut it short; errors that work met then mean nothing.
func (c *Copier) Each(ctx context.Context, n int, pace store.Pace, work func(ctx context.Context, b *Batch, i int)) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &Batch{store: c.store, downloaded: c.downloaded, pace: pace, throttles: map[upstream.Source]*throttle{}}
	c.mu.Lock()
	if c.pauses > 0 {
		c.mu.Unlock()
		return false
	}
	c.active[b] = cancel
	c.mu.Unlock()

	var workers sync.WaitGroup
	next := make(chan int)
	for range min(n, maxImages) {
		workers.Go(func() {
			for i := range next {
				work(ctx, b, i)
			}
		})
	}
	for i := 0; i < n && ctx.Err() == nil; i++ {
		next <- i
	}
	close(next)
	workers.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.active, b)
	c.idle.Broadcast()
	return ctx.Err() == nil
}
