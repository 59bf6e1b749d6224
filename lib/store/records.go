package store

import (
	"cmp"
	"time"

	"github.com/opencontainers/go-digest"
)

// Stamp orders writes and removals across replicas. An adopted manifest has the zero Stamp, and
// an adopted tag has the time of its link, in term zero.
type Stamp struct {
	// Term is that of the lease under which the write was made.
	Term uint64 `json:"term"`
	Seq  uint64 `json:"seq"`
}

// Compare returns -1, 0 or 1 as s is earlier than, the same as, or later than other.
func (s Stamp) Compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Term, other.Term), cmp.Compare(s.Seq, other.Seq))
}

// State is what a tag's record and a manifest's have in common.
type State struct {
	Stamp Stamp `json:"stamp,omitzero"`
	// Pushed is false for what was merely cached, and so can be fetched again.
	Pushed bool `json:"pushed,omitempty"`
	// Removed marks a tombstone.
	Removed bool `json:"removed,omitempty"`
}

// TagRecord is a tag, or its removal.
type TagRecord struct {
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest,omitempty"`
	// Fallback is an earlier value of a cached tag that moved before its layers arrived: see Store.Pullable.
	Fallback digest.Digest `json:"fallback,omitempty"`
	State
}

// ManifestRecord is a manifest's place in a repository, or its removal.
type ManifestRecord struct {
	Digest digest.Digest `json:"digest"`
	State
	// LostTag says that a tag was moved off the manifest or removed, or that the index or release
	// which named it was. One that was never named is wanted for its digest; one that lost its last
	// name is garbage.
	LostTag bool `json:"lostTag,omitempty"`
	// PushedAt is when a pusher last wrote or checked it.
	PushedAt time.Time `json:"pushedAt,omitzero"`
}

// tombstone remembers the removal of something pushed.
type tombstone struct {
	stamp Stamp
	// collected is when this replica's collection made the removal, if it did. Such a tombstone has
	// the stamp of the write that it removed, so it refuses that write and no later one. It is not
	// shown to peers: each replica collects for itself.
	collected time.Time
}

// supersedes is the rule by which replicas agree. Whatever is pushed beats whatever is cached;
// otherwise the later stamp wins, and at equal stamps a removal does. tieBreak compares the digests.
func supersedes(incoming State, current *State, removed *tombstone, tieBreak int) bool {
	if removed != nil && incoming.Stamp.Compare(removed.stamp) <= 0 {
		return false
	}
	if current == nil {
		return true
	}
	order := incoming.Stamp.Compare(current.Stamp)
	switch {
	case incoming.Removed:
		return order >= 0
	case incoming.Pushed != current.Pushed:
		return incoming.Pushed
	}
	return cmp.Or(order, tieBreak) > 0
}
