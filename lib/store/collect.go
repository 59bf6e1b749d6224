package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"
)

const (
	// removalBatch is how many images go under one hold of the write lock and one sync of the journal.
	removalBatch = 64
	// damagedKept is how long a blob that was set aside stays for inspection.
	damagedKept = 7 * 24 * time.Hour
)

// Sighting is an image as a collection saw it when it made its plan. The store acts on one only if
// nothing has happened to the image since.
type Sighting struct {
	Repository string
	Image      Image
	// Tags are all that pointed at it.
	Tags []TagRecord
	// Idle says that the image goes only because nobody pulls it.
	Idle bool
}

// Protected reports whether a pusher wrote or checked a manifest too recently for it to be collected.
func (s *Store) Protected(record ManifestRecord) bool { return s.recent(record.PushedAt) }

// unchanged returns the image if it is still as it was seen. The caller holds s.write.
func (s *Store) unchanged(seen Sighting) *image {
	repo := s.index.lookup(seen.Repository)
	img := repo.manifests[seen.Image.Digest]
	if img == nil || img.State != seen.Image.State || int(repo.tagged[img.Digest]) != len(seen.Tags) ||
		slices.ContainsFunc(seen.Tags, func(tag TagRecord) bool { return repo.tags[tag.Name] != tag }) {
		return nil
	}
	return img
}

// Disown records that the index or release which names each image is about to go (see LostTag).
// A collection does this first, so that if it is cut short the next one knows what is left to do.
func (s *Store) Disown(images []Sighting) error {
	return s.change(func() error {
		var entries []entry
		for _, seen := range images {
			if img := s.unchanged(seen); img != nil && !img.LostTag {
				e := img.entry(seen.Repository)
				e.Manifest.LostTag = true
				entries = append(entries, e)
			}
		}
		return s.commit(entries)
	})
}

// Remove removes images with their tags, on this replica alone, and returns those that it did
// remove. It spares one that has changed or is protected, an idle one that has been pulled since,
// and whatever belongs to a manifest that stays. Sweep frees the blobs.
func (s *Store) Remove(ctx context.Context, images []Sighting) (removed []Sighting, err error) {
	// Each pass frees the children and referrers of what the last one removed.
	for progress := true; progress; {
		var spared []Sighting
		for batch := range slices.Chunk(images, removalBatch) {
			if err := ctx.Err(); err != nil {
				return removed, err
			}
			var gone, rest []Sighting
			if err := s.change(func() (err error) {
				gone, rest, err = s.removeBatch(batch)
				return err
			}); err != nil {
				return removed, err
			}
			removed, spared = append(removed, gone...), append(spared, rest...)
		}
		progress, images = len(spared) < len(images), spared
	}
	return removed, nil
}

func (s *Store) removeBatch(batch []Sighting) (gone, spared []Sighting, err error) {
	var entries []entry
	now := s.now().UTC()
	for _, seen := range batch {
		img, repo := s.unchanged(seen), s.index.lookup(seen.Repository)
		if img == nil || s.Protected(img.ManifestRecord) || seen.Idle && img.usedAt.Load() != seen.Image.UsedAt.Unix() ||
			repo.parents[img.Digest] > 0 || img.content != nil && repo.manifests[img.content.Subject] != nil {
			spared = append(spared, seen)
			continue
		}
		for _, tag := range seen.Tags {
			tag.Digest, tag.Removed = "", true
			e := s.tagEntry(seen.Repository, tag)
			e.Collected = now
			entries = append(entries, e)
		}
		record := ManifestRecord{Digest: img.Digest, State: img.State}
		record.Removed = true
		entries = append(entries, entry{Repository: seen.Repository, Manifest: &record, Collected: now})
		gone = append(gone, seen)
	}
	return gone, spared, s.commit(entries)
}

// Swept is what a sweep removed.
type Swept struct {
	// Blobs counts manifests too.
	Blobs int
	// Bytes includes abandoned uploads.
	Bytes int64
}

// Sweep removes abandoned uploads, and the blobs that no manifest names and no recent write or
// check protects. It decides on each blob at the moment of removing it, so it needs no pause in
// writes. A blob that cannot be removed does not stop it.
func (s *Store) Sweep(ctx context.Context) (swept Swept, err error) {
	swept.Bytes = s.expireUploads()
	stale, unnamed := s.garbage()
	var failure error
	note := func(err error) {
		if failure == nil {
			failure = err
		}
	}
	for dgst, repositories := range stale {
		if err := ctx.Err(); err != nil {
			return swept, err
		}
		note(s.sweepLinks(dgst, repositories))
	}
	for _, dgst := range unnamed {
		if err := ctx.Err(); err != nil {
			return swept, err
		}
		size, err := s.sweepBlob(dgst)
		if size >= 0 {
			swept.Blobs++
			swept.Bytes += size
		}
		note(err)
	}
	s.pruneRepositories()
	note(s.pruneDamaged())
	return swept, failure
}

// garbage returns the links that no manifest of their repository needs, and the blobs that no
// manifest names. A repository with an unreadable manifest might need any of its links.
func (s *Store) garbage() (stale map[digest.Digest][]string, unnamed []digest.Digest) {
	s.write.Lock()
	defer s.write.Unlock()
	stale = map[digest.Digest][]string{}
	doubtful := map[digest.Digest]bool{}
	for name, repo := range s.index.repositories {
		needed, unreadable := make(map[digest.Digest]bool, len(repo.layers)), false
		for _, img := range repo.manifests {
			if img.content == nil {
				unreadable = true
				continue
			}
			for _, ref := range img.content.Blobs {
				needed[ref.Digest] = true
			}
		}
		for dgst := range repo.layers {
			if unreadable {
				doubtful[dgst] = true
			} else if !needed[dgst] {
				stale[dgst] = append(stale[dgst], name)
			}
		}
	}
	for dgst := range s.index.blobs {
		if s.index.named[dgst] == 0 && !doubtful[dgst] {
			unnamed = append(unnamed, dgst)
		}
	}
	return stale, unnamed
}

// awaited reports whether a push or a copy counts on a blob that no manifest may name yet.
func (s *Store) awaited(dgst digest.Digest) bool {
	return s.recent(s.index.checked[dgst]) || s.recent(s.index.claimed[dgst])
}

func (s *Store) sweepLinks(dgst digest.Digest, repositories []string) error {
	return s.change(func() error {
		if s.awaited(dgst) {
			return nil
		}
		for _, name := range repositories {
			if s.index.named[dgst] == 0 || s.index.namedBy(name, dgst) == "" {
				s.unlink(name, dgst)
			}
		}
		return nil
	})
}

// sweepBlob returns the blob's size, or -1 if it stays.
func (s *Store) sweepBlob(dgst digest.Digest) (int64, error) {
	lock := s.fileLock(dgst)
	lock.Lock()
	defer lock.Unlock()
	s.write.Lock()
	b, held := s.index.blobs[dgst]
	if !held || s.index.named[dgst] > 0 || s.awaited(dgst) {
		s.write.Unlock()
		return -1, nil
	}
	s.update(func() { s.index.dropBlob(dgst) })
	s.measure()
	s.write.Unlock()

	// Freeing a large file takes a while, and only a writer of this same blob has to wait for it.
	err := removeLeaf(s.paths.blobDir(dgst), "data")
	if err == nil {
		return b.size, nil
	}
	if _, statErr := fileSize(s.paths.blob(dgst)); absent(statErr) {
		return b.size, err
	}
	s.write.Lock()
	defer s.write.Unlock()
	s.update(func() { s.index.addBlob(dgst, b.size) })
	s.measure()
	return -1, err
}

// pruneRepositories removes the directories of repositories that hold nothing.
func (s *Store) pruneRepositories() {
	defer s.quiesce()()
	for name, repo := range s.index.repositories {
		if len(repo.manifests)+len(repo.layers) > 0 {
			continue
		}
		// A directory that is not empty holds another repository, or something that is not ours to remove.
		dir := s.paths.repository(name)
		for _, sub := range []string{"_layers/sha256", "_layers", "_manifests/revisions/sha256", "_manifests/revisions", "_manifests/tags", "_manifests", "_uploads"} {
			_ = unix.Rmdir(dir + "/" + sub)
		}
		for dir != s.paths.repositories && unix.Rmdir(dir) == nil {
			dir = filepath.Dir(dir)
		}
		if len(repo.removedManifests)+len(repo.removedTags) == 0 {
			s.mu.Lock()
			delete(s.index.repositories, name)
			s.mu.Unlock()
		}
	}
}

// pruneDamaged removes what was set aside, once a good copy has come or enough time has passed.
func (s *Store) pruneDamaged() error {
	names, err := listDirectory(s.paths.damaged)
	for _, name := range names {
		var stat unix.Stat_t
		path := s.paths.damaged + "/" + name
		_, replaced := s.heldSize(digest.NewDigestFromEncoded(digest.SHA256, name))
		if replaced || unix.Stat(path, &stat) == nil && s.now().Sub(time.Unix(stat.Ctim.Unix())) > damagedKept {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
