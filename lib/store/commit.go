package store

import (
	"cmp"
	"errors"
	"os"

	"github.com/opencontainers/go-digest"
)

// batch is the work on disk that some changes of the index still owe: one sync of the journal for
// them all, and then their writes to the tree, in order. The tree never runs ahead of the journal,
// so that whatever it holds beyond the journal is known to be another program's.
type batch struct {
	sync   bool
	writes []func() error

	// Guarded by Store.flush.
	done bool
	err  error
}

// change runs fn under the write lock, and then waits until what it changed is on disk.
func (s *Store) change(fn func() error) error {
	s.write.Lock()
	owed := s.owed
	before := len(owed.writes)
	err := fn()
	changed := len(owed.writes) > before
	s.write.Unlock()
	if changed {
		s.flush.Lock()
		defer s.flush.Unlock()
		// Whoever held the lock may have done it for us.
		if !owed.done {
			s.write.Lock()
			journal := s.journal.file
			s.owed = &batch{}
			s.write.Unlock()
			if owed.pay(journal); owed.err != nil {
				s.write.Lock()
				s.treeBehind = true
				s.write.Unlock()
			}
		}
		err = cmp.Or(err, owed.err)
	}
	return s.space.explain(err)
}

// changeLater is change for a layer's link that nobody is promised yet. The next change, or
// Maintain, writes it to the tree.
func (s *Store) changeLater(fn func() error) error {
	s.write.Lock()
	defer s.write.Unlock()
	return fn()
}

// quiesce stops all changes, with the tree up to date, until the returned function is called.
func (s *Store) quiesce() (resume func()) {
	s.flush.Lock()
	s.write.Lock()
	s.owed.pay(s.journal.file)
	s.treeBehind, s.owed = s.treeBehind || s.owed.err != nil, &batch{}
	return func() {
		s.write.Unlock()
		s.flush.Unlock()
	}
}

func (b *batch) pay(journal *os.File) {
	b.done = true
	if b.sync && journal != nil {
		// A journal that was closed meanwhile has been replaced by a synced one.
		if err := journal.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
			b.err = err
			return
		}
	}
	for _, write := range b.writes {
		b.err = cmp.Or(b.err, write())
	}
}

func (s *Store) owe(write func() error) { s.owed.writes = append(s.owed.writes, write) }

// commit changes names, inside change. Once the journal has the entries they are in effect, even
// if the tree then cannot be written; Maintain or the next Open completes it.
func (s *Store) commit(entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := s.record(entries); err != nil {
		return err
	}
	s.owed.sync = true
	for _, e := range entries {
		linked := e.Manifest != nil && s.index.lookup(e.Repository).manifests[e.Manifest.Digest] != nil
		s.owe(func() error { return s.paths.project(e, linked) })
	}
	s.update(func() {
		for _, e := range entries {
			s.index.apply(e)
		}
	})
	return nil
}

// project writes an entry into the tree. linked says that the tree has the entry's manifest already.
func (p paths) project(e entry, linked bool) error {
	if record := e.Manifest; record != nil {
		dir := p.revisionDir(e.Repository, record.Digest)
		switch {
		case record.Removed:
			return removeLeaf(dir, "link")
		case linked:
			return nil
		}
		return writeLink(dir, record.Digest)
	}
	dir := p.tagDir(e.Repository, e.Tag.Name)
	switch {
	case e.Tag.Removed:
		return errors.Join(removeLeaf(dir+"/current", "link"), os.RemoveAll(dir))
	case e.Previous == e.Tag.Digest:
		return nil
	case e.Previous == "":
		return errors.Join(makeDirectory(dir), writeLink(dir+"/current", e.Tag.Digest))
	}
	return replaceLink(dir+"/current", e.Tag.Digest)
}

// link gives a repository a blob that the store holds. The caller holds s.write.
func (s *Store) link(repository string, dgst digest.Digest) {
	if _, linked := s.index.lookup(repository).layers[dgst]; linked {
		return
	}
	s.owe(func() error { return writeLink(s.paths.layerDir(repository, dgst), dgst) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.ensure(repository).layers[dgst] = struct{}{}
}

// unlink is the reverse of link.
func (s *Store) unlink(repository string, dgst digest.Digest) {
	s.owe(func() error { return removeLeaf(s.paths.layerDir(repository, dgst), "link") })
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.index.lookup(repository).layers, dgst)
}
