package fill

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/upstream"
)

// listing is what the origin has said about the tags of a catalogue.
type listing struct {
	// tags count if answered is set. They outlast a later failure.
	tags     []string
	answered bool
	err      error
	dueAt    time.Time
}

// lists reports whether this replica asks for listings. A follower takes the catalogue that the leader holds.
func (s Sources) lists() bool { return s.Leading && s.Origin != nil }

// catalogue returns the wanted tags of a repository, and whether they are known.
func (f *Filler) catalogue(repository string, sources Sources) (tags []string, known bool) {
	if listed := f.listings[repository]; listed.answered {
		return listed.tags, true
	}
	// Until the origin answers, the catalogue is what the replicas hold of it. The store fails only
	// for a repository that it does not have.
	tags, _ = f.store.Tags(Stored(repository))
	tags = slices.DeleteFunc(tags, func(tag string) bool { return f.lacks(imageset.Ref{Repository: repository, Tag: tag}) })
	tags = append(tags, f.holdings.Tags(repository)...)
	return tags, len(tags) > 0 || !sources.lists()
}

// relist makes every listing due. What an origin has answered stands for as long as it is the origin.
func (f *Filler) relist(sameOrigin bool) {
	if !sameOrigin {
		clear(f.listings)
	}
	for repository, listed := range f.listings {
		listed.dueAt = time.Time{}
		f.listings[repository] = listed
	}
}

// listCatalogues asks the origin for the listings that are due, and reports whether there were any.
func (f *Filler) listCatalogues(ctx context.Context, plan Plan, sources Sources) bool {
	due := slices.DeleteFunc(slices.Clone(plan.Catalogues), func(repository string) bool {
		return !sources.lists() || time.Now().Before(f.listings[repository].dueAt)
	})
	if len(due) == 0 {
		return false
	}
	results := make([]listing, len(due))
	finished := f.copier.Each(ctx, len(due), nil, func(ctx context.Context, b *Batch, i int) {
		result := &results[i]
		result.err = b.request(ctx, sources.Origin, due[i], func(from upstream.Source, name string) (err error) {
			result.tags, err = from.Tags(ctx, name)
			return err
		})
	})
	if !finished {
		return false
	}
	for i, result := range results {
		// A licence need not allow the listing, and a source need not have modules.
		if result.err == nil || errors.Is(result.err, upstream.ErrDenied) || errors.Is(result.err, upstream.ErrNotFound) {
			f.listings[due[i]] = listing{tags: result.tags, answered: true, dueAt: time.Now().Add(refreshInterval)}
			continue
		}
		previous := f.listings[due[i]]
		previous.err, previous.dueAt = result.err, time.Now().Add(maxRetryInterval)
		f.listings[due[i]] = previous
	}
	return true
}
