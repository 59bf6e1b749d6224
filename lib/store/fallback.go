package store

import "github.com/opencontainers/go-digest"

// Pullable returns the last value of a tag whose image is on this disk, for when its source cannot
// supply the rest. It returns none if neither the tag's value nor its fallback has a whole platform.
func (s *Store) Pullable(repository, tag string) digest.Digest {
	s.mu.RLock()
	defer s.mu.RUnlock()
	record := s.index.lookup(repository).tags[tag]
	if dgst := s.index.preferred(repository, record); s.index.wholePlatforms(repository, dgst) > 0 {
		return dgst
	}
	return ""
}

// preferred returns a tag's value, or its fallback while more of that can be pulled. An index is
// rarely whole, since a node pulls one platform, so it is the platforms that are counted.
func (x *index) preferred(repo string, tag TagRecord) digest.Digest {
	if tag.Fallback != "" && !x.whole(repo, tag.Digest) && x.wholePlatforms(repo, tag.Fallback) > x.wholePlatforms(repo, tag.Digest) {
		return tag.Fallback
	}
	return tag.Digest
}

// wholePlatforms counts the images at or below a manifest that have their config and every layer.
func (x *index) wholePlatforms(repo string, root digest.Digest) (count int) {
	seen := map[digest.Digest]bool{}
	for queue := []digest.Digest{root}; len(queue) > 0; queue = queue[1:] {
		img := x.servable(repo, queue[0])
		if img == nil || seen[img.Digest] {
			continue
		}
		seen[img.Digest] = true
		for _, child := range img.content.Children {
			queue = append(queue, child.Digest)
		}
		if !img.content.IsIndex() && x.whole(repo, img.Digest) {
			count++
		}
	}
	return count
}

// fallbacks returns, by tag, those that a repository still needs.
func (x *index) fallbacks(repo string) (needed map[string]digest.Digest) {
	for name, tag := range x.lookup(repo).tags {
		if x.preferred(repo, tag) != tag.Digest {
			if needed == nil {
				needed = map[string]digest.Digest{}
			}
			needed[name] = tag.Fallback
		}
	}
	return needed
}
