package replicate

import (
	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// wanted returns a job for each pushed image that a peer has whole, and that is newer there, has a
// newer tag there, or is damaged here.
func (r *Replicator) wanted(own *store.Inventory, peers []*store.Inventory, airGapped bool) map[imageKey]*job {
	jobs := map[imageKey]*job{}
	for _, inventory := range peers {
		for _, theirs := range inventory.Repositories {
			name, inside := oci.CutPath(theirs.Name, platform.InClusterPath)
			if !inside {
				continue
			}
			ours := find(own, theirs.Name)
			need := func(dgst digest.Digest) *job {
				key := imageKey{repository: name, digest: dgst}
				if jobs[key] == nil {
					jobs[key] = &job{imageKey: key}
				}
				return jobs[key]
			}
			for _, listed := range theirs.Manifests {
				if !listed.Pushed || !listed.Whole {
					continue
				}
				if r.store.WantsManifest(theirs.Name, listed.ManifestRecord) {
					j := need(listed.Digest)
					j.records = append(j.records, listed.ManifestRecord)
				} else if held, ok := image(ours, listed.Digest); ok && !held.Whole {
					need(listed.Digest)
				}
			}
			for _, tag := range theirs.Tags {
				if tag.Removed || !r.store.WantsTag(theirs.Name, tag) {
					continue
				}
				// A tag does not bring back an image that was removed or collected here.
				take := jobs[imageKey{repository: name, digest: tag.Digest}] != nil || whole(ours, tag.Digest)
				if !tag.Pushed {
					// With no upstream to ask, replicas that cached a tag at different times must settle on the later.
					// One that was borrowed from a peer has no stamp, and takes it even for the same value.
					current := tagged(ours, tag.Name)
					differs := current.Digest != tag.Digest || current.Stamp == store.Stamp{}
					take = airGapped && current.Digest != "" && differs && whole(theirs, tag.Digest)
				}
				if take {
					j := need(tag.Digest)
					j.tags = append(j.tags, tag)
				}
			}
		}
	}
	return jobs
}
