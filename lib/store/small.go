package store

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/opencontainers/go-digest"
)

const (
	// SmallBlob is the largest blob that is served from memory.
	SmallBlob = 32 << 10
	// The bounds of that memory.
	smallBytes   = 12 << 20
	smallEntries = 16 << 10
)

// smallCache holds the bytes of recently read manifests and small blobs. They are verified, and
// named by their digest, so they cannot go stale.
type smallCache struct {
	mu     sync.Mutex
	bodies *simplelru.LRU[digest.Digest, []byte]
	bytes  int
}

func newSmallCache() *smallCache {
	c := &smallCache{}
	// The only error is for a size that is not positive.
	c.bodies, _ = simplelru.NewLRU(smallEntries, func(_ digest.Digest, body []byte) { c.bytes -= len(body) })
	return c
}

func (c *smallCache) get(dgst digest.Digest) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bodies.Get(dgst)
}

func (c *smallCache) add(dgst digest.Digest, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bodies.Contains(dgst) {
		return
	}
	c.bodies.Add(dgst, body)
	for c.bytes += len(body); c.bytes > smallBytes; {
		c.bodies.RemoveOldest()
	}
}

func (c *smallCache) purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bodies.Purge()
}
