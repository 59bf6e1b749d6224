package store

import (
	"crypto/rand"
	"errors"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/manifest"
)

type tagValue struct {
	repository, tag string
	digest          digest.Digest
}

// loader merges the journal with the tree. The journal says what the tree should hold, and the tree
// is repaired to match; whatever else the tree holds was put there by distribution, and is adopted.
type loader struct {
	scanner
	store *Store
	// previous has the values that journalled changes replaced, and that the tree may still have.
	previous map[tagValue]bool
	// unfinished has the manifests whose last journalled change is a removal.
	unfinished map[string][]digest.Digest
	// repairs gathers failures to write, which must not keep a store from serving.
	repairs error
}

// load replaces the index with what the disk holds. The caller holds s.write, or is Open.
func (s *Store) load() error {
	l := &loader{
		scanner:    scanner{paths: s.paths, index: newIndex(), repositories: map[string]*found{}, live: s.index != nil},
		store:      s,
		previous:   map[tagValue]bool{},
		unfinished: map[string][]digest.Digest{},
	}
	x := l.index
	// Blobs come first, since the journal's checksums are kept only for those that are there.
	if err := l.scanBlobs(); err != nil {
		return err
	}
	unreadable, err := s.journal.replay(l.replay)
	if err := errors.Join(err, l.scanRepositories("")); err != nil {
		return err
	}
	if unreadable > 0 {
		l.problem("%d lines of %s are unreadable", unreadable, s.paths.journal)
	}
	for name := range l.repositories {
		x.ensure(name)
	}
	wiped := len(x.blobs) == 0 && len(x.named) > 0
	for name, repo := range x.repositories {
		repo.layers = l.repository(name).layers
		l.mergeManifests(name, repo)
		l.mergeTags(name, repo)
	}
	if x.id == "" || wiped {
		x.id = rand.Text()
	}
	slices.Sort(x.problems)
	for _, problem := range x.problems {
		s.log.Warn("the store has damage", "problem", problem)
	}

	if s.index != nil {
		x.claimed = s.index.claimed
	}
	s.update(func() { s.index = x })
	s.small.purge()
	s.measure()
	if s.treeBehind = l.repairs != nil; s.treeBehind {
		s.log.Warn("cannot repair the store's tree", "error", l.repairs)
		// Only the journal as it is tells what is left to repair.
		if s.journal.reopen() == nil {
			return nil
		}
	}
	if err := s.compact(); err != nil {
		s.log.Warn("cannot rewrite the journal", "error", errors.Join(err, s.journal.reopen()))
	}
	return nil
}

func (l *loader) replay(e entry) {
	switch {
	case e.Format != 0:
		l.index.id = e.ID
		l.index.see(e.Latest)
	case e.Tag != nil:
		l.previous[tagValue{e.Repository, e.Tag.Name, e.Previous}] = true
	case e.Manifest != nil && e.Manifest.Removed:
		l.unfinished[e.Repository] = append(l.unfinished[e.Repository], e.Manifest.Digest)
	}
	l.index.apply(e)
}

func (l *loader) repair(err error) { l.repairs = errors.Join(l.repairs, err) }

func (l *loader) mergeManifests(name string, repo *repository) {
	x, tree := l.index, l.repository(name)
	for _, dgst := range l.unfinished[name] {
		if _, linked := tree.revisions[dgst]; linked && repo.manifests[dgst] == nil {
			delete(tree.revisions, dgst)
			l.repair(removeLeaf(l.paths.revisionDir(name, dgst), "link"))
		}
	}
	for dgst := range tree.revisions {
		// distribution's collector removes a manifest's bytes and may leave its link.
		if repo.manifests[dgst] == nil && (x.holds(dgst) || tree.tagged(dgst)) {
			x.apply(entry{Repository: name, Manifest: &ManifestRecord{Digest: dgst, State: State{Pushed: true}}, At: l.store.now()})
		}
	}
	for dgst, img := range repo.manifests {
		intact, linked := tree.revisions[dgst]
		if !linked && !x.holds(dgst) {
			x.dropImage(repo, img)
			continue
		}
		if !intact {
			if linked {
				l.problem("the link of manifest %s@%s was empty", name, dgst)
			}
			l.repair(writeLink(l.paths.revisionDir(name, dgst), dgst))
		}
		content, err := l.readManifest(dgst)
		if err != nil {
			l.problem("manifest %s@%s cannot be read: %v", name, dgst, err)
			continue
		}
		x.setContent(repo, img, content)
		for _, ref := range content.Blobs {
			if _, linked := repo.layers[ref.Digest]; !linked && x.holds(ref.Digest) {
				repo.layers[ref.Digest] = struct{}{}
				l.repair(writeLink(l.paths.layerDir(name, ref.Digest), ref.Digest))
			}
		}
	}
}

func (f *found) tagged(dgst digest.Digest) bool {
	for _, target := range f.tags {
		if target == dgst {
			return true
		}
	}
	return false
}

func (l *loader) readManifest(dgst digest.Digest) (*manifest.Manifest, error) {
	size, held := l.index.blobs[dgst]
	if !held {
		return nil, ErrNotFound
	}
	body, err := l.store.readVerified(dgst, size.size)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(body)
}

func (l *loader) mergeTags(name string, repo *repository) {
	tree := l.repository(name)
	for tag, target := range tree.tags {
		record, known := repo.tags[tag]
		interrupted := target != "" && l.previous[tagValue{name, tag, target}]
		switch {
		case known && (record.Digest == target || interrupted):
		case interrupted:
			l.repair(os.RemoveAll(l.paths.tagDir(name, tag)))
		case repo.manifests[target] != nil:
			// The stamp is that of the write which distribution replaced, and one more.
			stamp := record.Stamp
			if known {
				stamp.Seq++
			} else {
				stamp = l.adoptionStamp(name, tag)
			}
			l.index.apply(entry{Repository: name, Tag: &TagRecord{Name: tag, Digest: target, State: State{Stamp: stamp, Pushed: true}}})
			repo.manifests[target].Pushed = true
		case !known:
			l.problem("tag %s:%s names no manifest of its repository", name, tag)
		}
	}
	for tag, record := range repo.tags {
		switch {
		case repo.manifests[record.Digest] == nil:
			repo.dropTag(tag)
			l.repair(os.RemoveAll(l.paths.tagDir(name, tag)))
		case tree.tags[tag] != record.Digest:
			l.repair(replaceLink(l.paths.tagDir(name, tag)+"/current", record.Digest))
		}
	}
}

// adoptionStamp orders the values that replicas adopt for one tag by when they were written. It has
// no term and does not lie in the future, so every write of ours is later.
func (l *loader) adoptionStamp(name, tag string) Stamp {
	info, err := os.Stat(l.paths.tagDir(name, tag) + "/current/link")
	if err != nil {
		return Stamp{}
	}
	return Stamp{Seq: uint64(max(0, min(info.ModTime().UnixMicro(), l.store.now().UnixMicro())))}
}
