package fill

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
)

// An image that failed is tried again after a time that doubles between these.
const (
	minRetryInterval = 4 * time.Second
	maxRetryInterval = time.Minute
)

// failure is the last attempt at an image.
type failure struct {
	err                     error
	askedPeers, askedOrigin bool
	interval                time.Duration
	retryAt                 time.Time
}

// ledger copies missing images, and remembers those that failed so that each is retried in its own time.
type ledger struct {
	copier   *Copier
	holdings Holdings
	pace     store.Pace
	failures map[imageset.Ref]failure
}

func newLedger(copier *Copier, holdings Holdings, pace store.Pace) *ledger {
	return &ledger{copier: copier, holdings: holdings, pace: pace, failures: map[imageset.Ref]failure{}}
}

// keep forgets all failures but those of the images that are still missing.
func (l *ledger) keep(missing ...[]imageset.Ref) {
	kept := map[imageset.Ref]failure{}
	for _, ref := range slices.Concat(missing...) {
		if failed, ok := l.failures[ref]; ok {
			kept[ref] = failed
		}
	}
	l.failures = kept
}

// retryNow makes every failed image due, and voids what the origin said about it.
func (l *ledger) retryNow() {
	for ref, failed := range l.failures {
		l.failures[ref] = failure{err: failed.err}
	}
}

// due returns those of the missing images that are worth an attempt now.
func (l *ledger) due(missing []imageset.Ref, sources Sources) []imageset.Ref {
	due := slices.DeleteFunc(slices.Clone(missing), func(ref imageset.Ref) bool {
		peers, last := l.peersMayHelp(ref, sources), l.failures[ref]
		waiting := time.Now().Before(last.retryAt) && (last.askedPeers || !peers)
		return waiting || (!peers && sources.Origin == nil)
	})
	// Images that keep failing must not always stand before the others.
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	return due
}

// peersMayHelp also holds for an image that is damaged here: its lost blob may be sound on a peer
// where another one is damaged. And it holds for one that is whole nowhere, since an index of which the
// upstream lacked a platform still pulls for the others.
func (l *ledger) peersMayHelp(ref imageset.Ref, sources Sources) bool {
	if sources.Peers == nil {
		return false
	}
	if _, offered := l.holdings.Holds(ref); offered || !sources.AirGapped {
		return offered
	}
	_, err := l.copier.store.Manifest(Stored(ref.Repository), ref.Tag, ref.Digest)
	return err == nil || l.begun(ref) != ""
}

// begun returns what a peer has under ref, whole or not, unless that is known here to be deleted.
func (l *ledger) begun(ref imageset.Ref) digest.Digest {
	s, repository, dgst := l.copier.store, Stored(ref.Repository), l.holdings.Begun(ref)
	if s.Deleted(repository, ref.Tag, dgst) || s.Deleted(repository, "", dgst) {
		return ""
	}
	return dgst
}

// copy attempts each image once, and calls copied after each success. It reports false if it was interrupted.
func (l *ledger) copy(ctx context.Context, refs []imageset.Ref, sources Sources, admit func() error, copied func()) bool {
	attempts := make([]failure, len(refs))
	finished := l.copier.Each(ctx, len(refs), l.pace, func(ctx context.Context, b *Batch, i int) {
		if err := admit(); err != nil {
			attempts[i] = failure{err: err, askedPeers: true}
			return
		}
		attempts[i] = l.attempt(ctx, b, refs[i], sources)
		if attempts[i].err == nil {
			copied()
		}
	})
	if !finished {
		return false
	}
	for i, attempt := range attempts {
		// A success is entered too: should the image still be missing, it is not retried in a tight loop.
		if attempt.err == nil {
			attempt.err = errVanished
		}
		attempt.interval = min(max(2*l.failures[refs[i]].interval, minRetryInterval), maxRetryInterval)
		attempt.retryAt = time.Now().Add(attempt.interval)
		l.failures[refs[i]] = attempt
	}
	return true
}

var (
	errVanished = errors.New("copied, but not whole on the disk afterwards")
	errNoSource = errors.New("the replica that held it is gone")
)

func (l *ledger) attempt(ctx context.Context, b *Batch, ref imageset.Ref, sources Sources) failure {
	result := failure{err: errNoSource, askedPeers: l.peersMayHelp(ref, sources)}
	tag, _ := b.store.Tag(Stored(ref.Repository), ref.Tag)
	dgst := localDigest(b.store, ref)
	offered, _ := l.holdings.Holds(ref)
	movable := ref.Tag != "" && !tag.Pushed
	if result.askedPeers && dgst != "" {
		result.err = b.Image(ctx, sources.Peers, ref.Repository, dgst)
	} else if result.askedPeers && offered != "" {
		result.err = b.takeTag(ctx, sources.Peers, ref, offered, l.holdings.Tag(ref))
	} else if begun := l.begun(ref); result.askedPeers && begun != "" {
		result.err = b.borrow(ctx, sources.Peers, ref, begun)
	}
	if result.askedOrigin = result.err != nil && sources.Origin != nil; result.askedOrigin && movable {
		result.err = b.tag(ctx, sources.Origin, ref)
	} else if result.askedOrigin {
		result.err = b.Image(ctx, sources.Origin, ref.Repository, dgst)
	}
	// A peer's value of a tag may be older than ours, so it is taken only if our image cannot be had.
	lost := result.err != nil && (result.askedOrigin || sources.AirGapped)
	if lost && movable && result.askedPeers && dgst != "" && offered != "" && offered != dgst &&
		b.takeTag(ctx, sources.Peers, ref, offered, l.holdings.Tag(ref)) == nil {
		result.err = nil
	}
	return result
}
