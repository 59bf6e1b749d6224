package replicate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/fill"
	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

// retryInterval is how soon an image that could not be copied is tried again.
const retryInterval = 5 * time.Second

// Status is how replication stands.
type Status struct {
	// Behind counts the pushed images that a peer has and this store still has to take.
	Behind int
	// SingleCopies counts the pushed images that no answering peer has.
	SingleCopies int
	// Err is why an image could not be taken.
	Err error
}

// Replicator takes what was pushed to the peers into one store.
type Replicator struct {
	store  *store.Store
	copier *fill.Copier
	peers  *Peers
	log    *slog.Logger
	// failures belongs to Run.
	failures map[imageKey]failure

	mu        sync.Mutex
	source    *fill.Source
	airGapped bool
	status    Status
}

type imageKey struct {
	// repository is relative to the primary's path.
	repository string
	digest     digest.Digest
}

type failure struct {
	err     error
	retryAt time.Time
}

// job is one image to hold whole, and the peers' records to take over once it is.
type job struct {
	imageKey
	records []store.ManifestRecord
	tags    []store.TagRecord
}

// New returns a Replicator that copies nothing until it runs and has a source.
func New(s *store.Store, copier *fill.Copier, peers *Peers, log *slog.Logger) *Replicator {
	return &Replicator{store: s, copier: copier, peers: peers, log: log}
}

// Update sets where the peers' content is read, which must answer from their disks alone, and whether
// the cluster is without an upstream.
func (r *Replicator) Update(source *fill.Source, airGapped bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.source, r.airGapped = source, airGapped
}

// Status returns how replication stands.
func (r *Replicator) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Run replicates until ctx ends.
func (r *Replicator) Run(ctx context.Context) {
	for ctx.Err() == nil {
		offered := r.peers.Changed()
		_, written := r.store.Changes()
		started := time.Now()
		due, source := r.compare()
		rest := min(max(minRest, restFactor*time.Since(started)), holdTime)
		if len(due) > 0 && source != nil && r.take(ctx, source, due) {
			continue
		}
		wake.Wait(ctx, rest)
		wake.Wait(ctx, retryInterval, offered, written)
	}
}

// compare applies the peers' removals, updates the status and returns the images to take now.
func (r *Replicator) compare() (due []*job, source *fill.Source) {
	r.mu.Lock()
	source, airGapped := r.source, r.airGapped
	r.mu.Unlock()
	peers := r.peers.inventories()
	status := Status{Err: r.remove(peers)}
	own := r.store.Inventory()
	failures := map[imageKey]failure{}
	for key, j := range r.wanted(&own, peers, airGapped) {
		status.Behind++
		failed, ok := r.failures[key]
		if ok {
			failures[key] = failed
			// The same error is shown each time, whatever the order of the map.
			if status.Err == nil || failed.err.Error() < status.Err.Error() {
				status.Err = failed.err
			}
		}
		if !time.Now().Before(failed.retryAt) {
			due = append(due, j)
		}
	}
	rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	r.failures, status.SingleCopies = failures, singleCopies(&own, peers)

	r.mu.Lock()
	defer r.mu.Unlock()
	if status.Err != nil && r.status.Err == nil {
		r.log.Warn("replication is held up", "behind", status.Behind, "error", status.Err)
	}
	r.status = status
	return due, source
}

// remove goes first, so that nothing is copied from one peer that another has since removed.
func (r *Replicator) remove(peers []*store.Inventory) (first error) {
	note := func(repository string, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("replicate a removal in %s: %w", repository, err)
		}
	}
	for _, inventory := range peers {
		for _, repository := range inventory.Repositories {
			for _, tag := range repository.Tags {
				if tag.Removed && r.store.WantsTag(repository.Name, tag) {
					note(repository.Name, r.store.ApplyTag(repository.Name, tag))
				}
			}
			for _, listed := range repository.Manifests {
				if listed.Removed && r.store.WantsManifest(repository.Name, listed.ManifestRecord) {
					note(repository.Name, r.store.ApplyManifest(repository.Name, listed.ManifestRecord))
				}
			}
		}
	}
	return first
}

// take copies each image first and moves its tags last. It reports false if it was interrupted.
func (r *Replicator) take(ctx context.Context, source *fill.Source, jobs []*job) bool {
	errs := make([]error, len(jobs))
	finished := r.copier.Each(ctx, len(jobs), nil, func(ctx context.Context, b *fill.Batch, i int) {
		j := jobs[i]
		if errs[i] = b.Image(ctx, source, j.repository, j.digest); errs[i] != nil {
			return
		}
		for _, record := range j.records {
			errs[i] = errors.Join(errs[i], r.store.ApplyManifest(fill.Stored(j.repository), record))
		}
		for _, tag := range j.tags {
			errs[i] = errors.Join(errs[i], r.store.ApplyTag(fill.Stored(j.repository), tag))
		}
	})
	for i, err := range errs {
		if key := jobs[i].imageKey; finished && err != nil {
			r.failures[key] = failure{fmt.Errorf("replicate %s@%s: %w", key.repository, key.digest, err), time.Now().Add(retryInterval)}
		}
	}
	return finished
}
