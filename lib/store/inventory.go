package store

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/manifest"
)

// Inventory is all that a store holds at one moment, in a fixed order. Peers exchange it as JSON.
type Inventory struct {
	ID           string       `json:"id"`
	Revision     uint64       `json:"revision"`
	Repositories []Repository `json:"repositories"`
	// Collected has the stamps of the pushes that this replica's collections removed, by repository@digest.
	// They are no removals for a peer: each replica collects for itself.
	Collected map[string]Stamp `json:"collected,omitempty"`
}

// Repository lists a repository's manifests and tags. Those with Removed set are tombstones.
type Repository struct {
	Name      string      `json:"name"`
	Manifests []Image     `json:"manifests,omitempty"`
	Tags      []TagRecord `json:"tags,omitempty"`
	// Fallbacks has, by tag, the earlier value that an outage would serve in place of the present one.
	Fallbacks map[string]digest.Digest `json:"-"`
}

// Image is a manifest as an Inventory lists it.
type Image struct {
	ManifestRecord
	// Whole says that every manifest, config and layer was there when last looked at. Store.Whole looks again.
	Whole bool `json:"whole,omitempty"`
	// Content is what the manifest names. It is nil if the manifest is unreadable, and must not be changed.
	Content *manifest.Manifest `json:"-"`
	// UsedAt is when it was last pulled from this replica, or else when it arrived.
	UsedAt time.Time `json:"-"`
}

// Inventory lists the store.
func (s *Store) Inventory() Inventory {
	// The write lock is enough to read the index, and holding it for long delays no pull.
	s.write.Lock()
	x := s.index
	inventory := Inventory{ID: x.id, Revision: s.revision, Collected: map[string]Stamp{}}
	for name, repo := range x.repositories {
		listed := Repository{Name: name, Manifests: make([]Image, 0, len(repo.manifests)), Tags: slices.Collect(maps.Values(repo.tags))}
		listed.Fallbacks = x.fallbacks(name)
		for dgst, img := range repo.manifests {
			listed.Manifests = append(listed.Manifests, Image{
				ManifestRecord: img.ManifestRecord,
				Whole:          x.whole(name, dgst),
				Content:        img.content,
				UsedAt:         time.Unix(img.usedAt.Load(), 0),
			})
		}
		for dgst, t := range repo.removedManifests {
			if t.collected.IsZero() {
				listed.Manifests = append(listed.Manifests, Image{ManifestRecord: ManifestRecord{Digest: dgst, State: removal(t.stamp)}})
			} else {
				inventory.Collected[name+"@"+string(dgst)] = t.stamp
			}
		}
		for tag, t := range repo.removedTags {
			if t.collected.IsZero() {
				listed.Tags = append(listed.Tags, TagRecord{Name: tag, State: removal(t.stamp)})
			}
		}
		if len(listed.Manifests)+len(listed.Tags) > 0 {
			inventory.Repositories = append(inventory.Repositories, listed)
		}
	}
	s.write.Unlock()

	slices.SortFunc(inventory.Repositories, func(a, b Repository) int { return cmp.Compare(a.Name, b.Name) })
	for _, repo := range inventory.Repositories {
		slices.SortFunc(repo.Manifests, func(a, b Image) int { return cmp.Or(cmp.Compare(a.Digest, b.Digest), a.Stamp.Compare(b.Stamp)) })
		slices.SortFunc(repo.Tags, func(a, b TagRecord) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Stamp.Compare(b.Stamp)) })
	}
	return inventory
}

// Blobs lists every stored blob, manifests included, in the order of their digests.
func (s *Store) Blobs() []manifest.Ref {
	s.write.Lock()
	refs := make([]manifest.Ref, 0, len(s.index.blobs))
	for dgst, b := range s.index.blobs {
		refs = append(refs, manifest.Ref{Digest: dgst, Size: b.size})
	}
	s.write.Unlock()
	slices.SortFunc(refs, func(a, b manifest.Ref) int { return cmp.Compare(a.Digest, b.Digest) })
	return refs
}

// Problems names the damage that was found when the store was last read from disk.
func (s *Store) Problems() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.index.problems)
}

// Repositories returns the sorted names of the repositories that hold a manifest.
func (s *Store) Repositories() []string {
	s.mu.RLock()
	names := make([]string, 0, len(s.index.repositories))
	for name, repo := range s.index.repositories {
		if len(repo.manifests) > 0 {
			names = append(names, name)
		}
	}
	s.mu.RUnlock()
	slices.Sort(names)
	return names
}

// Tag returns a tag's record, even if its manifest is damaged.
func (s *Store) Tag(repository, tag string) (TagRecord, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	record, known := s.index.lookup(repository).tags[tag]
	return record, known
}

// Tags returns a repository's sorted tags, or ErrNotFound if it holds no manifest.
func (s *Store) Tags(repository string) ([]string, error) {
	s.mu.RLock()
	repo := s.index.lookup(repository)
	known := len(repo.manifests) > 0
	tags := make([]string, 0, len(repo.tags))
	for tag, record := range repo.tags {
		if s.index.servable(repository, record.Digest) != nil {
			tags = append(tags, tag)
		}
	}
	s.mu.RUnlock()
	if !known {
		return nil, ErrNotFound
	}
	slices.Sort(tags)
	return tags, nil
}

// Referrers lists the repository's manifests that have the given subject.
func (s *Store) Referrers(repository string, subject digest.Digest) []v1.Descriptor {
	var referrers []v1.Descriptor
	s.mu.RLock()
	for dgst, img := range s.index.lookup(repository).manifests {
		if m := img.content; m != nil && m.Subject == subject && s.index.holds(dgst) {
			referrers = append(referrers, v1.Descriptor{
				MediaType: m.MediaType, Digest: dgst, Size: s.index.blobs[dgst].size,
				ArtifactType: m.ArtifactType, Annotations: m.Annotations,
			})
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(referrers, func(a, b v1.Descriptor) int { return cmp.Compare(a.Digest, b.Digest) })
	return referrers
}
