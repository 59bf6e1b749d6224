// Package cache reads through a store: what the store lacks is fetched from the leader or the
// upstream, kept, and streamed to the client as it arrives.
package cache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// listingWait bounds the wait for a source's tags or referrers when the store has some of its own.
const listingWait = 10 * time.Second

// Options configure a Cache.
type Options struct {
	Now func() time.Time
	Log *slog.Logger
}

// Stats counts requests for manifests and blobs since the start.
type Stats struct{ Hits, Misses uint64 }

// Cache is safe for concurrent use. Until SetSources is called it serves only what is stored.
// Its errors are store.ErrNotFound, an *oci.Error, or one of package upstream's.
type Cache struct {
	store  *store.Store
	now    func() time.Time
	log    *slog.Logger
	routes atomic.Pointer[routes]

	hits, misses atomic.Uint64

	mu      sync.Mutex
	lookups map[lookupKey]*lookup
}

// New returns a cache in front of s.
func New(s *store.Store, opts Options) *Cache {
	c := &Cache{store: s, now: opts.Now, log: cmp.Or(opts.Log, slog.Default()), lookups: map[lookupKey]*lookup{}}
	if c.now == nil {
		c.now = time.Now
	}
	c.SetSources(Sources{})
	return c
}

// Stats returns the counters.
func (c *Cache) Stats() Stats { return Stats{Hits: c.hits.Load(), Misses: c.misses.Load()} }

// Tags lists a repository's tags, sorted: the store's and its source's together, or the store's
// alone while the source is down.
func (c *Cache) Tags(ctx context.Context, reach Reach, repository string) ([]string, error) {
	tags, localErr := c.store.Tags(repository)
	if localErr == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, listingWait)
		defer cancel()
	}
	remote, err := ask(ctx, c.route(reach, repository), func(ctx context.Context, h hop) ([]string, error) {
		return h.source.Tags(ctx, h.repository)
	})
	if err != nil && localErr != nil {
		return nil, err
	}
	tags = append(tags, slices.DeleteFunc(remote, func(tag string) bool { return !oci.ValidTag(tag) })...)
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

// Referrers lists the manifests that describe subject, from the store and its source together.
func (c *Cache) Referrers(ctx context.Context, reach Reach, repository string, subject digest.Digest) ([]v1.Descriptor, error) {
	referrers := c.store.Referrers(repository, subject)
	ctx, cancel := context.WithTimeout(ctx, listingWait)
	defer cancel()
	remote, err := ask(ctx, c.route(reach, repository), func(ctx context.Context, h hop) ([]v1.Descriptor, error) {
		return h.source.Referrers(ctx, h.repository, subject)
	})
	// An empty list would say that an image is unsigned, when in truth nobody could be asked.
	if err != nil && !notFound(err) && len(referrers) == 0 {
		return nil, err
	}
	referrers = append(referrers, remote...)
	slices.SortStableFunc(referrers, func(a, b v1.Descriptor) int { return cmp.Compare(a.Digest, b.Digest) })
	return slices.CompactFunc(referrers, func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }), nil
}

func notFound(err error) bool {
	return errors.Is(err, upstream.ErrNotFound) || errors.Is(err, store.ErrNotFound)
}
