package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

// Arrival is the way by which a manifest comes in.
type Arrival uint8

const (
	// Copied is for fills and replication. All that the manifest names must be there. It counts as
	// cached, until ApplyManifest says otherwise.
	Copied Arrival = iota
	// PulledThrough is for cache misses: the manifest may precede what it names.
	PulledThrough
	// Pushed is for pushers. All that the manifest names must be there.
	Pushed
	// Borrowed is PulledThrough for what another replica has merely kept. Its value of a tag may be
	// stale, so the tag gets the zero Stamp and replaces no other replica's.
	Borrowed
)

// complete reports whether all that the manifest names must be there.
func (a Arrival) complete() bool { return a == Copied || a == Pushed }

// SetTerm sets the lease term for the stamps of later writes. A term below one already seen, as
// after a Lease was deleted, has no effect: a new write always beats all that this replica knows.
func (s *Store) SetTerm(term uint64) {
	s.write.Lock()
	defer s.write.Unlock()
	s.term = term
}

// nextStamp starts its sequence at the time, so that a replica that was wiped within a term does
// not count from one again. The caller holds s.write.
func (s *Store) nextStamp() Stamp {
	latest := s.index.latest
	return Stamp{Term: max(s.term, latest.Term), Seq: max(latest.Seq+1, uint64(max(0, s.now().UnixMicro())))}
}

// PutManifest stores a manifest, and points a tag at it unless tag is empty. Only a push moves a
// pushed tag; otherwise the manifest is stored and the tag left alone.
func (s *Store) PutManifest(ctx context.Context, repository, tag string, body []byte, arrival Arrival) (digest.Digest, error) {
	dgst := digest.FromBytes(body)
	if err := checkNames(repository, dgst); err != nil {
		return "", err
	}
	if tag != "" && !oci.ValidTag(tag) {
		return "", oci.Errorf(oci.ManifestInvalid, "invalid tag %.140q", tag)
	}
	content, err := manifest.Parse(body)
	if err != nil {
		return "", err
	}
	if arrival == Pushed {
		s.notePush()
	}
	if arrival.complete() {
		s.recheckSizes(ctx, content.Blobs)
		s.mu.RLock()
		err := s.index.checkReferences(repository, content)
		s.mu.RUnlock()
		if err != nil {
			return "", err
		}
	}
	name := func() error { return s.name(repository, tag, dgst, content, arrival) }
	// Bytes that are there and intact are not written again, so that a full store can still be tagged.
	if s.Verify(ctx, dgst, nil) == nil {
		if _, err := s.withHeldBlob(repository, dgst, s.change, name); !errors.Is(err, ErrNotFound) {
			return dgst, err
		}
	}
	blob, err := s.stage()
	if err != nil {
		return "", err
	}
	defer blob.close()
	if !arrival.complete() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, roomWait)
		defer cancel()
	}
	if err := blob.write(ctx, body); err != nil {
		return "", err
	}
	return dgst, blob.place(dgst, s.change, name)
}

// checkReferences returns an error unless all that a manifest names is held.
func (x *index) checkReferences(repository string, content *manifest.Manifest) error {
	for _, ref := range content.Children {
		if !x.whole(repository, ref.Digest) {
			return oci.Errorf(oci.ManifestBlobUnknown, "the index lists %s, which %s does not hold in full", ref.Digest, repository)
		}
	}
	for _, ref := range content.Blobs {
		switch b, held := x.blobs[ref.Digest]; {
		case !held:
			return oci.Errorf(oci.ManifestBlobUnknown, "the manifest names %s, which the store does not hold", ref.Digest)
		case b.size != ref.Size:
			return oci.Errorf(oci.ManifestInvalid, "the manifest gives %s a size of %d, but it has %d bytes", ref.Digest, ref.Size, b.size)
		}
	}
	level := map[digest.Digest]*manifest.Manifest{"": content}
	for depth := 1; len(level) > 0; depth++ {
		if depth > manifest.MaxDepth {
			return oci.Errorf(oci.ManifestInvalid, "indexes are nested more than %d deep", manifest.MaxDepth)
		}
		below := map[digest.Digest]*manifest.Manifest{}
		for _, parent := range level {
			for _, ref := range parent.Children {
				below[ref.Digest] = x.servable(repository, ref.Digest).content
			}
		}
		level = below
	}
	return nil
}

// name enters a manifest whose bytes are in place. The caller holds s.write.
func (s *Store) name(repository, tag string, dgst digest.Digest, content *manifest.Manifest, arrival Arrival) error {
	x := s.index
	if arrival.complete() {
		// Checked again, now that no collection can run.
		if err := x.checkReferences(repository, content); err != nil {
			return err
		}
	}
	for _, ref := range content.Blobs {
		if x.holds(ref.Digest) {
			s.link(repository, ref.Digest)
		}
	}
	repo, stamp := x.lookup(repository), s.nextStamp()
	var entries []entry
	if img := repo.manifests[dgst]; arrival == Pushed {
		for _, child := range content.Children {
			below, _ := x.descend(repository, child.Digest)
			entries = append(entries, s.asPushed(repository, below, stamp)...)
		}
		record := ManifestRecord{Digest: dgst, State: State{Stamp: stamp, Pushed: true}, PushedAt: s.now().UTC()}
		entries = append(entries, entry{Repository: repository, Manifest: &record, At: s.now().UTC(), content: content})
	} else if img == nil || img.content == nil {
		e := entry{Repository: repository, Manifest: &ManifestRecord{Digest: dgst, State: State{Stamp: stamp}}, At: s.now().UTC()}
		if img != nil {
			e = img.entry(repository)
		}
		e.content = content
		entries = append(entries, e)
	}
	if old := repo.tags[tag]; tag != "" && (arrival == Pushed || !old.Pushed && old.Digest != dgst) {
		record := TagRecord{Name: tag, Digest: dgst, State: State{Stamp: stamp, Pushed: arrival == Pushed}}
		if arrival == Borrowed {
			record.Stamp = Stamp{}
		}
		if earlier := x.preferred(repository, old); !arrival.complete() && earlier != dgst {
			record.Fallback = earlier
		}
		entries = append(entries, s.tagEntry(repository, record))
	}
	if err := s.commit(entries); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range content.Blobs {
		delete(x.claimed, ref.Digest)
	}
	return nil
}

// asPushed returns the entries that record a push of these manifests. Each gets the new stamp, so
// that it returns to a replica that has collected it.
func (s *Store) asPushed(repository string, images []*image, stamp Stamp) []entry {
	entries := make([]entry, len(images))
	for i, img := range images {
		entries[i] = img.entry(repository)
		*entries[i].Manifest = ManifestRecord{Digest: img.Digest, State: State{Stamp: stamp, Pushed: true}, PushedAt: s.now().UTC()}
	}
	return entries
}

func (s *Store) tagEntry(repository string, record TagRecord) entry {
	return entry{Repository: repository, Tag: &record, Previous: s.index.lookup(repository).tags[record.Name].Digest}
}

// CheckManifest answers a pusher who asks whether an image must be sent. An image that is not
// whole on this disk is not found, so that pushing it again repairs it. One that is found counts
// as pushed from then on, with the tag asked for, since the pusher will skip it.
func (s *Store) CheckManifest(repository, tag string, dgst digest.Digest) (Content, error) {
	s.notePush()
	found, err := s.Manifest(repository, tag, dgst)
	if err != nil {
		return Content{}, err
	}
	if err := s.Whole(repository, found.Digest); err != nil {
		return Content{}, err
	}
	return found, s.change(func() error { return s.promote(repository, tag, found.Digest) })
}

func (s *Store) promote(repository, tag string, dgst digest.Digest) error {
	if !s.index.whole(repository, dgst) {
		return fmt.Errorf("%s was just removed: %w", dgst, ErrNotFound)
	}
	stamp := s.nextStamp()
	images, _ := s.index.descend(repository, dgst)
	entries := s.asPushed(repository, images, stamp)
	if tag != "" {
		if s.index.lookup(repository).tags[tag].Digest != dgst {
			return fmt.Errorf("%s was just moved: %w", tag, ErrNotFound)
		}
		entries = append(entries, s.tagEntry(repository, TagRecord{Name: tag, Digest: dgst, State: State{Stamp: stamp, Pushed: true}}))
	}
	return s.commit(entries)
}
