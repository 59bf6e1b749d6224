package store

import (
	"maps"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	// collectedMemory is how long a collected image is refused from peers. They have collected it too by then.
	collectedMemory = 90 * 24 * time.Hour
	// useResolution bounds the journal's growth: a time of last use is saved once it has moved this far.
	useResolution = 10 * time.Minute
)

// compact replaces the journal with the shortest one that gives the same index. The caller holds s.write.
func (s *Store) compact() error {
	x, now := s.index, s.now()
	expired := func(t *tombstone) bool { return !t.collected.IsZero() && now.Sub(t.collected) > collectedMemory }
	s.mu.Lock()
	for _, times := range []map[digest.Digest]time.Time{x.checked, x.claimed} {
		maps.DeleteFunc(times, func(_ digest.Digest, at time.Time) bool { return !s.recent(at) })
	}
	for _, repo := range x.repositories {
		maps.DeleteFunc(repo.removedManifests, func(_ digest.Digest, t *tombstone) bool { return expired(t) })
		maps.DeleteFunc(repo.removedTags, func(_ string, t *tombstone) bool { return expired(t) })
	}
	s.mu.Unlock()
	return s.journal.rewrite(x.entries)
}

// recent reports whether something written or checked at that time is still protected.
func (s *Store) recent(at time.Time) bool { return s.protection > 0 && s.now().Sub(at) < s.protection }

func (x *index) entries(yield func(entry) bool) {
	more := yield(entry{Format: journalFormat, ID: x.id, Latest: x.latest})
	emit := func(e entry) { more = more && yield(e) }
	for name, repo := range x.repositories {
		// Tombstones go first: what was cached again since then must outlive their replay.
		for dgst, t := range repo.removedManifests {
			emit(entry{Repository: name, Manifest: &ManifestRecord{Digest: dgst, State: removal(t.stamp)}, Collected: t.collected})
		}
		for tag, t := range repo.removedTags {
			emit(entry{Repository: name, Tag: &TagRecord{Name: tag, State: removal(t.stamp)}, Collected: t.collected})
		}
		for _, img := range repo.manifests {
			emit(img.entry(name))
		}
		for _, tag := range repo.tags {
			emit(entry{Repository: name, Tag: &tag})
		}
	}
	for dgst, b := range x.blobs {
		if b.checksums != nil {
			emit(entry{Blob: dgst, Checksums: b.checksums})
		}
	}
	for dgst, at := range x.checked {
		emit(entry{Checked: dgst, At: at})
	}
}

func removal(stamp Stamp) State { return State{Stamp: stamp, Pushed: true, Removed: true} }

// entry returns a journal entry that holds a copy of the image's record.
func (img *image) entry(repository string) entry {
	record := img.ManifestRecord
	return entry{Repository: repository, Manifest: &record, At: time.Unix(img.usedAt.Load(), 0).UTC()}
}

// saveUse journals the times of last use that reads have noted in memory. The caller holds s.write.
func (s *Store) saveUse() error {
	var entries []entry
	for name, repo := range s.index.repositories {
		for _, img := range repo.manifests {
			if img.usedAt.Load()-img.savedUse >= int64(useResolution/time.Second) {
				entries = append(entries, img.entry(name))
			}
		}
	}
	return s.note(entries...)
}

// note records what changes no name, and so needs no sync, no write to the tree and no waking of
// watchers. The index takes it even if the journal cannot. The caller holds s.write.
func (s *Store) note(entries ...entry) error {
	if len(entries) == 0 {
		return nil
	}
	s.mu.Lock()
	for _, e := range entries {
		s.index.apply(e)
	}
	s.mu.Unlock()
	return s.record(entries)
}

// record appends to the journal, first creating it if that has not been possible so far.
func (s *Store) record(entries []entry) error {
	if s.closed {
		return errClosed()
	}
	if s.journal.lost() {
		if err := s.paths.create(); err != nil {
			return err
		}
		if err := s.compact(); err != nil {
			return err
		}
		// The tree may have gone with it.
		s.treeBehind = true
	}
	return s.journal.append(entries)
}
