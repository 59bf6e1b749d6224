package retention

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// pullWindow is how long after its manifest was asked for an image that lacks layers counts as being pulled.
const pullWindow = 10 * time.Minute

// evict removes cached images, longest unused first, until the shortage is met. It returns the
// bytes that the whole plan frees.
func (d decision) evict() (freed int64) {
	uses := map[digest.Digest]int{}
	for _, n := range d.nodes {
		for _, dgst := range n.blobs() {
			uses[dgst]++
		}
	}
	release := func(n *node) {
		for _, dgst := range n.blobs() {
			if uses[dgst]--; uses[dgst] == 0 {
				freed += d.Sizes[dgst]
			}
		}
	}
	for _, n := range d.nodes {
		if n.Remove {
			release(n)
		}
	}
	if !d.Needs.Refetchable {
		return freed
	}
	for _, victim := range d.victims() {
		if freed >= d.Shortage {
			break
		}
		for _, n := range victim.parts {
			if n.holders--; n.holders == 0 {
				n.Remove, n.Reason, n.Idle = true, Evicted, true
				release(n)
			}
		}
	}
	return freed
}

type victim struct {
	parts  []*node
	usedAt time.Time
}

func (d decision) victims() []victim {
	var victims []victim
	for _, root := range d.cached {
		v, arriving := victim{parts: root.closure()}, false
		for _, n := range v.parts {
			if n.Image.UsedAt.After(v.usedAt) {
				v.usedAt = n.Image.UsedAt
			}
			// An index is rarely whole, since a node pulls one platform.
			image := n.Image.Content != nil && !n.Image.Content.IsIndex()
			arriving = arriving || image && !n.Image.Whole && d.Now.Sub(n.Image.UsedAt) < pullWindow
		}
		// Its layers may be the very thing that room is being made for.
		if !arriving {
			victims = append(victims, v)
		}
	}
	slices.SortStableFunc(victims, func(a, b victim) int { return a.usedAt.Compare(b.usedAt) })
	return victims
}

// blobs returns the manifest's own digest and those of its config and layers.
func (n *node) blobs() []digest.Digest {
	digests := []digest.Digest{n.Image.Digest}
	if n.Image.Content != nil {
		for _, ref := range n.Image.Content.Blobs {
			digests = append(digests, ref.Digest)
		}
	}
	return digests
}
