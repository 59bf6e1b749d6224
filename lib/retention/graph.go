package retention

import (
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// graph is the manifests of a store, and which belong to which.
type graph struct {
	nodes []*node
	// byRef has the nodes under system/deckhouse, by digest and by each tag.
	byRef map[imageset.Ref]*node
	// cached are the images that stay only while there is room.
	cached []*node
}

type node struct {
	Verdict
	// relative is the repository's name below system/deckhouse, if ours.
	relative string
	ours     bool
	// names are the tags, less one that is the image's own hex digest: d8 mirror push gives such a
	// tag to an image that has none. Nor is a tag that attaches it to another image a name.
	names []store.TagRecord
	// parts are its children, its referrers and the fallbacks of its tags; owners is the reverse.
	parts, owners []*node
	kept          bool
	// holders counts the cached images that it is, or is part of.
	holders int
}

func newGraph(inventory store.Inventory) *graph {
	g := &graph{byRef: map[imageset.Ref]*node{}}
	for _, repository := range inventory.Repositories {
		relative, ours := oci.CutPath(repository.Name, platform.InClusterPath)
		first, byDigest := len(g.nodes), make(map[digest.Digest]*node, len(repository.Manifests))
		for _, img := range repository.Manifests {
			if !img.Removed {
				n := &node{Verdict: Verdict{Sighting: store.Sighting{Repository: repository.Name, Image: img}}, relative: relative, ours: ours}
				g.nodes, byDigest[img.Digest] = append(g.nodes, n), n
				g.index(imageset.Ref{Repository: relative, Digest: img.Digest}, n)
			}
		}
		for _, tag := range repository.Tags {
			if n := byDigest[tag.Digest]; n != nil && !tag.Removed {
				if n.Tags = append(n.Tags, tag); tag.Name != tag.Digest.Encoded() {
					n.names = append(n.names, tag)
				}
				g.index(imageset.Ref{Repository: relative, Tag: tag.Name}, n)
				own(n, byDigest[repository.Fallbacks[tag.Name]])
			}
		}
		for _, n := range g.nodes[first:] {
			if content := n.Image.Content; content != nil {
				for _, child := range content.Children {
					own(n, byDigest[child.Digest])
				}
				own(byDigest[content.Subject], n)
			}
		}
		for _, n := range g.nodes[first:] {
			n.attachByTag(byDigest)
		}
	}
	return g
}

// attachment is a tag that cosign, or a client of a registry with no referrers API, gives to what it says of an image.
var attachment = regexp.MustCompile(`^sha256-([0-9a-f]{64})(\.(sig|att|sbom))?$`)

// attachByTag makes the image a referrer of each held image that one of its tags names.
func (n *node) attachByTag(byDigest map[digest.Digest]*node) {
	n.names = slices.DeleteFunc(n.names, func(tag store.TagRecord) bool {
		match := attachment.FindStringSubmatch(tag.Name)
		if match == nil {
			return false
		}
		subject := byDigest[digest.NewDigestFromEncoded(digest.SHA256, match[1])]
		// Images that belonged only to each other would all count as garbage.
		if subject == nil || slices.Contains(n.closure(), subject) {
			return false
		}
		own(subject, n)
		return true
	})
}

func (g *graph) index(ref imageset.Ref, n *node) {
	if n.ours {
		g.byRef[ref] = n
	}
}

func (g *graph) find(ref imageset.Ref) *node {
	if ref.Digest != "" {
		ref.Tag = ""
	}
	return g.byRef[ref]
}

func own(owner, part *node) {
	if owner != nil && part != nil {
		owner.parts, part.owners = append(owner.parts, part), append(part.owners, owner)
	}
}

// keep keeps the image and its parts. The first reason of its own stands.
func (n *node) keep(reason Reason, detail string) {
	if !n.kept || n.Reason == PartOfKept && reason != PartOfKept {
		n.Remove, n.Reason, n.Detail = false, reason, detail
	}
	if n.kept {
		return
	}
	n.kept = true
	for _, part := range n.parts {
		part.keep(PartOfKept, string(n.Image.Digest))
	}
}

func (n *node) condemn(reason Reason, detail string) {
	if !n.kept && !n.Remove {
		n.Remove, n.Reason, n.Detail = true, reason, detail
	}
}

// standsAlone reports whether the image has a fate of its own, rather than that of its owners.
// What was pushed never follows what was merely cached.
func (n *node) standsAlone() bool {
	return len(n.names) > 0 || !slices.ContainsFunc(n.owners, func(owner *node) bool { return owner.Image.Pushed || !n.Image.Pushed })
}

// closure returns the image and all its parts that nothing keeps.
func (n *node) closure() []*node {
	all := []*node{n}
	if len(n.parts) == 0 {
		return all
	}
	seen := map[*node]bool{n: true}
	for i := 0; i < len(all); i++ {
		for _, part := range all[i].parts {
			if !part.kept && !seen[part] {
				seen[part] = true
				all = append(all, part)
			}
		}
	}
	return all
}
