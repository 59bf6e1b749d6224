package store

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/manifest"
)

// index is the store's content without its bytes.
type index struct {
	id string
	// latest is the highest stamp ever written or seen.
	latest       Stamp
	repositories map[string]*repository
	// blobs has every file under blobs/, manifests included, and blobBytes their total size.
	blobs     map[digest.Digest]blob
	blobBytes int64
	// named counts the manifests, in all repositories, that are a blob or name it.
	named map[digest.Digest]int32
	// checked is when a pusher last wrote or asked for a blob.
	checked map[digest.Digest]time.Time
	// claimed is when a copy last stored or counted on a blob whose manifest is yet to come.
	claimed map[digest.Digest]time.Time
	// leftovers are the unfinished uploads of another program, and problems is damage seen at loading.
	leftovers []leftover
	problems  []string
}

type blob struct {
	size int64
	// checksums is nil for a small blob, and for one that was adopted and not verified yet.
	checksums checksums
}

type repository struct {
	layers    map[digest.Digest]struct{}
	manifests map[digest.Digest]*image
	tags      map[string]TagRecord
	// parents counts the indexes that list a manifest, and tagged the tags that point at it.
	parents, tagged  map[digest.Digest]int32
	removedManifests map[digest.Digest]*tombstone
	removedTags      map[string]*tombstone
}

// image is a manifest in one repository.
type image struct {
	ManifestRecord
	// content is nil if the manifest's bytes were lost or damaged before they could be read.
	content *manifest.Manifest
	// usedAt is in Unix seconds; savedUse is the value that the journal has.
	usedAt   atomic.Int64
	savedUse int64
}

func newIndex() *index {
	return &index{
		repositories: map[string]*repository{},
		blobs:        map[digest.Digest]blob{},
		named:        map[digest.Digest]int32{},
		checked:      map[digest.Digest]time.Time{},
		claimed:      map[digest.Digest]time.Time{},
	}
}

// lookup returns an empty repository for an unknown name, so that callers can just read its maps.
func (x *index) lookup(name string) repository {
	if repo := x.repositories[name]; repo != nil {
		return *repo
	}
	return repository{}
}

func (x *index) ensure(name string) *repository {
	repo := x.repositories[name]
	if repo == nil {
		repo = &repository{
			layers:           map[digest.Digest]struct{}{},
			manifests:        map[digest.Digest]*image{},
			tags:             map[string]TagRecord{},
			tagged:           map[digest.Digest]int32{},
			parents:          map[digest.Digest]int32{},
			removedManifests: map[digest.Digest]*tombstone{},
			removedTags:      map[string]*tombstone{},
		}
		x.repositories[name] = repo
	}
	return repo
}

func (x *index) holds(dgst digest.Digest) bool {
	_, held := x.blobs[dgst]
	return held
}

// servable returns a manifest only if its bytes are there.
func (x *index) servable(repo string, dgst digest.Digest) *image {
	if img := x.lookup(repo).manifests[dgst]; img != nil && img.content != nil && x.holds(dgst) {
		return img
	}
	return nil
}

// linked returns a blob only if the repository has a link to it.
func (x *index) linked(repo string, dgst digest.Digest) (blob, bool) {
	if _, ok := x.lookup(repo).layers[dgst]; !ok {
		return blob{}, false
	}
	b, held := x.blobs[dgst]
	return b, held
}

// namedBy returns some manifest of the repository that names a blob, if one does.
func (x *index) namedBy(repo string, dgst digest.Digest) digest.Digest {
	for _, img := range x.lookup(repo).manifests {
		if img.content != nil && slices.ContainsFunc(img.content.Blobs, func(ref manifest.Ref) bool { return ref.Digest == dgst }) {
			return img.Digest
		}
	}
	return ""
}

func (x *index) addBlob(dgst digest.Digest, size int64) {
	x.blobBytes += size - x.blobs[dgst].size
	x.blobs[dgst] = blob{size: size}
}

func (x *index) dropBlob(dgst digest.Digest) {
	x.blobBytes -= x.blobs[dgst].size
	delete(x.blobs, dgst)
}

// apply makes the change that an entry records. It decides nothing, so a replay gives the same index.
func (x *index) apply(e entry) {
	switch {
	case e.Manifest != nil:
		x.applyManifest(x.ensure(e.Repository), e)
		x.see(e.Manifest.Stamp)
	case e.Tag != nil:
		x.applyTag(x.ensure(e.Repository), e)
		x.see(e.Tag.Stamp)
	case e.Checked != "":
		x.checked[e.Checked] = e.At
	case e.Blob != "":
		if b, held := x.blobs[e.Blob]; held && e.Checksums.describe(b.size) {
			x.blobs[e.Blob] = blob{size: b.size, checksums: e.Checksums}
		}
	}
}

func (x *index) see(stamp Stamp) {
	if stamp.Compare(x.latest) > 0 {
		x.latest = stamp
	}
}

func (x *index) applyManifest(repo *repository, e entry) {
	record := *e.Manifest
	img := repo.manifests[record.Digest]
	if record.Removed {
		if img != nil {
			x.dropImage(repo, img)
		}
		if record.Pushed {
			repo.removedManifests[record.Digest] = &tombstone{stamp: record.Stamp, collected: e.Collected}
		}
		return
	}
	if img == nil {
		img = &image{}
		repo.manifests[record.Digest] = img
		count(x.named, record.Digest, 1)
	}
	img.ManifestRecord = record
	if record.Pushed {
		delete(repo.removedManifests, record.Digest)
	}
	if used := e.At.Unix(); used > img.savedUse {
		img.savedUse = used
		img.usedAt.Store(max(used, img.usedAt.Load()))
	}
	if e.content != nil {
		x.setContent(repo, img, e.content)
	}
}

func (x *index) applyTag(repo *repository, e entry) {
	record := *e.Tag
	if old, ok := repo.tags[record.Name]; ok && (record.Removed || old.Digest != record.Digest) {
		// A tag that merely follows the upstream has no say over what was pushed.
		if img := repo.manifests[old.Digest]; img != nil && (record.Removed || record.Pushed || !img.Pushed) {
			img.LostTag = true
		}
	}
	repo.dropTag(record.Name)
	if record.Removed {
		if record.Pushed {
			repo.removedTags[record.Name] = &tombstone{stamp: record.Stamp, collected: e.Collected}
		}
		return
	}
	repo.tags[record.Name] = record
	count(repo.tagged, record.Digest, 1)
	if record.Pushed {
		delete(repo.removedTags, record.Name)
	}
}

func (r *repository) dropTag(tag string) {
	if old, known := r.tags[tag]; known {
		count(r.tagged, old.Digest, -1)
		delete(r.tags, tag)
	}
}

func (x *index) setContent(repo *repository, img *image, content *manifest.Manifest) {
	if img.content == nil {
		img.content = content
		x.countReferences(repo, content, 1)
	}
}

func (x *index) dropImage(repo *repository, img *image) {
	if img.content != nil {
		x.countReferences(repo, img.content, -1)
	}
	count(x.named, img.Digest, -1)
	delete(repo.manifests, img.Digest)
}

func (x *index) countReferences(repo *repository, content *manifest.Manifest, delta int32) {
	for _, ref := range content.Blobs {
		count(x.named, ref.Digest, delta)
	}
	for _, ref := range content.Children {
		count(repo.parents, ref.Digest, delta)
	}
}

func count(counts map[digest.Digest]int32, dgst digest.Digest, delta int32) {
	if counts[dgst] += delta; counts[dgst] == 0 {
		delete(counts, dgst)
	}
}

// descend returns a manifest and all below it, each once, and the first one that is not servable.
func (x *index) descend(repo string, root digest.Digest) (images []*image, missing digest.Digest) {
	seen := map[digest.Digest]bool{root: true}
	for queue := []digest.Digest{root}; len(queue) > 0; queue = queue[1:] {
		img := x.servable(repo, queue[0])
		if img == nil {
			return images, queue[0]
		}
		images = append(images, img)
		for _, child := range img.content.Children {
			if !seen[child.Digest] {
				seen[child.Digest] = true
				queue = append(queue, child.Digest)
			}
		}
	}
	return images, ""
}

// misfits returns the references that disagree with the size of the blob that is held.
func (x *index) misfits() (refs []manifest.Ref) {
	for _, repo := range x.repositories {
		for _, img := range repo.manifests {
			if img.content == nil {
				continue
			}
			for _, ref := range img.content.Blobs {
				if b, held := x.blobs[ref.Digest]; held && b.size != ref.Size {
					refs = append(refs, ref)
				}
			}
		}
	}
	return refs
}

// whole reports whether the index has every manifest, config and layer of an image.
func (x *index) whole(repo string, root digest.Digest) bool {
	images, missing := x.descend(repo, root)
	for _, img := range images {
		for _, ref := range img.content.Blobs {
			if b, held := x.blobs[ref.Digest]; !held || b.size != ref.Size {
				return false
			}
		}
	}
	return missing == ""
}
