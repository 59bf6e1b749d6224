package fill

import (
	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// Release is an image that lists other images: a version of the platform or of a module.
type Release struct {
	// Key names the release in reports.
	Key   string
	Image imageset.Ref
	Kind  imageset.Kind
}

// Plan is what a store should hold.
type Plan struct {
	// Set is the fingerprint of the expected set, which is made of Releases, Catalogues and Images.
	Set      string
	Releases []Release
	// Catalogues are repositories of which every tag is wanted.
	Catalogues []string
	Images     []imageset.Ref
	// Invalid is why the set could not be worked out. No store is full while it is set.
	Invalid error
	// Undeclared says that the set is whatever was pushed, and is complete at ExpectedDigests.
	Undeclared      bool
	ExpectedDigests int

	// InUse are held beside the set, as far as they can be had. InUseSet is their fingerprint.
	InUse    []imageset.Ref
	InUseSet string
	// Leaving says that the upstream is about to go, which makes a failed copy of one of them an error.
	Leaving bool

	// Ahead are copied slowly, once the set is whole.
	Ahead []Release
}

// Source is a registry to copy from.
type Source struct {
	Registry upstream.Source
	// Leader says that Registry is the leader, which answers for the upstream.
	Leader bool
	// Mounts are other registries, by the repository that each one's path stands for.
	Mounts map[string]upstream.Source
}

// route returns the registry that has a repository, and the repository's name there.
func (s *Source) route(repository string) (upstream.Source, string) {
	for prefix, registry := range s.Mounts {
		if name, ok := oci.CutPath(repository, prefix); ok {
			return registry, name
		}
	}
	return s.Registry, repository
}

// Sources are where a fill may read. They are compared with ==, so each must stay the same value while
// it stays the same source.
type Sources struct {
	// Peers serves what the other replicas hold on their disks. It may be nil.
	Peers *Source
	// Origin serves what no replica holds, and has the last word on tags. It is the upstream for the
	// leader, the leader for a follower that cannot just wait for it, and otherwise nil.
	Origin *Source
	// Leading is set on the leader.
	Leading bool
	// AirGapped is set when the cluster has no upstream.
	AirGapped bool
}

// Holdings is what the other replicas have said that they hold whole.
type Holdings interface {
	// Holds returns the digest of the image if a peer has it. For a tag the leader is believed first.
	Holds(ref imageset.Ref) (digest.Digest, bool)
	// Begun returns the digest of the image if a peer has its manifest, whole or not, or else "".
	Begun(ref imageset.Ref) digest.Digest
	// Tag returns the record of the tag that Holds believes, or the zero value.
	Tag(ref imageset.Ref) store.TagRecord
	// Tags lists the tags that peers have in a repository.
	Tags(repository string) []string
	// Changed returns a channel that the next change closes.
	Changed() <-chan struct{}
}
