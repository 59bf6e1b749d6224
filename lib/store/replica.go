package store

import (
	"cmp"
	"fmt"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// WantsManifest reports whether a peer's record would win here. For a record that is not a removal,
// copy the image (PutManifest with Copied) and then call ApplyManifest.
func (s *Store) WantsManifest(repository string, record ManifestRecord) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.wantsManifest(repository, record)
}

// WantsTag reports whether a peer's record would win here.
func (s *Store) WantsTag(repository string, record TagRecord) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.wantsTag(repository, record)
}

func (x *index) wantsManifest(repository string, record ManifestRecord) bool {
	repo := x.lookup(repository)
	var current *State
	if img := repo.manifests[record.Digest]; img != nil {
		current = &img.State
	}
	return supersedes(record.State, current, repo.removedManifests[record.Digest], 0)
}

func (x *index) wantsTag(repository string, record TagRecord) bool {
	repo := x.lookup(repository)
	var current *State
	old, known := repo.tags[record.Name]
	if known {
		current = &old.State
	}
	return supersedes(record.State, current, repo.removedTags[record.Name], cmp.Compare(record.Digest, old.Digest))
}

// ApplyManifest takes over a peer's record, with its stamp, if it wins; otherwise it does nothing.
// Unless the record is a removal, the image must be whole here, or the error is ErrNotFound.
func (s *Store) ApplyManifest(repository string, record ManifestRecord) error {
	if err := checkNames(repository, record.Digest); err != nil {
		return err
	}
	return s.change(func() error {
		switch {
		case !s.index.wantsManifest(repository, record):
			return nil
		case record.Removed:
			return s.commit(s.manifestRemoval(repository, record.Digest, record.Stamp, false))
		case !s.index.whole(repository, record.Digest):
			return errNotWhole(repository, record.Digest)
		}
		e := s.index.servable(repository, record.Digest).entry(repository)
		*e.Manifest = record
		return s.commit([]entry{e})
	})
}

// ApplyTag takes over a peer's record, with its stamp, if it wins; otherwise it does nothing.
// Unless the record is a removal, its image must be whole here, or the error is ErrNotFound.
func (s *Store) ApplyTag(repository string, record TagRecord) error {
	if !(entry{Repository: repository, Tag: &record}).valid() {
		return oci.Errorf(oci.NameInvalid, "invalid record of tag %.270q in %.270q", record.Name, repository)
	}
	// The peer's fallback says what is on the peer's disk.
	record.Fallback = ""
	return s.change(func() error {
		switch {
		case !s.index.wantsTag(repository, record):
			return nil
		case record.Removed:
			record.State = removal(record.Stamp)
		case !s.index.whole(repository, record.Digest):
			return errNotWhole(repository, record.Digest)
		}
		return s.commit([]entry{s.tagEntry(repository, record)})
	})
}

func errNotWhole(repository string, dgst digest.Digest) error {
	return fmt.Errorf("part of %s@%s is %w", repository, dgst, ErrNotFound)
}

// DeleteTag removes a tag, on every replica in time.
func (s *Store) DeleteTag(repository, tag string) error {
	return s.change(func() error {
		if _, known := s.index.lookup(repository).tags[tag]; !known {
			return ErrNotFound
		}
		return s.commit([]entry{s.tagEntry(repository, TagRecord{Name: tag, State: removal(s.nextStamp())})})
	})
}

// DeleteManifest removes a manifest and its tags, on every replica in time. A collection frees its blobs.
func (s *Store) DeleteManifest(repository string, dgst digest.Digest) error {
	return s.change(func() error {
		if s.index.lookup(repository).manifests[dgst] == nil {
			return ErrNotFound
		}
		return s.commit(s.manifestRemoval(repository, dgst, s.nextStamp(), true))
	})
}

// Deleted reports whether a tag, or a manifest if tag is empty, was deleted and not pushed since.
// What a collection removed does not count.
func (s *Store) Deleted(repository, tag string, dgst digest.Digest) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	repo := s.index.lookup(repository)
	removed := repo.removedManifests[dgst]
	if tag != "" {
		removed = repo.removedTags[tag]
	}
	return removed != nil && removed.collected.IsZero()
}

// manifestRemoval takes the tags first, so that none is ever left dangling. A tag goes under its own
// stamp: on another replica it may have moved on to an image that stays. A cached one leaves a
// tombstone only where the deletion was asked for, since its stamp may be above that of a push.
func (s *Store) manifestRemoval(repository string, dgst digest.Digest, stamp Stamp, askedHere bool) []entry {
	var entries []entry
	for _, tag := range s.index.lookup(repository).tags {
		if tag.Digest == dgst {
			gone := State{Stamp: tag.Stamp, Pushed: tag.Pushed || askedHere, Removed: true}
			entries = append(entries, s.tagEntry(repository, TagRecord{Name: tag.Name, State: gone}))
		}
	}
	return append(entries, entry{Repository: repository, Manifest: &ManifestRecord{Digest: dgst, State: removal(stamp)}})
}

// DeleteBlob takes a blob out of a repository, unless one of its manifests names it.
func (s *Store) DeleteBlob(repository string, dgst digest.Digest) error {
	return s.change(func() error {
		if _, linked := s.index.linked(repository, dgst); !linked {
			return ErrNotFound
		}
		if user := s.index.namedBy(repository, dgst); user != "" {
			return oci.Errorf(oci.Unsupported, "%s is part of manifest %s; delete that first", dgst, user)
		}
		s.unlink(repository, dgst)
		return nil
	})
}
