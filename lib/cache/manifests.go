package cache

import (
	"context"
	"errors"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

const (
	// TagFreshness is how long a cached tag is served without asking its source. A follower asks the
	// leader, whose answer may be as old, so a tag is at most twice this stale.
	TagFreshness = 5 * time.Second
	// checkWait is how long a pull waits for the check of a tag that is held, before it takes the
	// last known value. It is ailingWait for ailingSpell after a check with that source has failed.
	// The check itself carries on.
	checkWait   = 3 * time.Second
	ailingWait  = 250 * time.Millisecond
	ailingSpell = time.Minute
	// lookupLimit bounds a lookup, which outlives the request that began it.
	lookupLimit = 2 * time.Minute
)

type tagKey struct{ repository, tag string }

// tagCheck is the last time that a tag's source was asked, and whether it failed to confirm a value.
type tagCheck struct {
	at     time.Time
	failed bool
}

type lookupKey struct {
	routes     *routes
	reach      Reach
	repository string
	tag        string
	digest     digest.Digest
}

// lookup is one question to the sources, shared by all who have it at the time.
type lookup struct {
	// began is on the real clock, like the waits that are measured from it.
	began   time.Time
	done    chan struct{}
	content store.Content
	err     error
}

// Manifest returns a manifest by tag, or by digest if tag is empty.
func (c *Cache) Manifest(ctx context.Context, reach Reach, repository, tag string, dgst digest.Digest) (store.Content, error) {
	if reach == Pullable && tag != "" {
		return c.pullable(repository, tag)
	}
	content, err := c.store.Manifest(repository, tag, dgst)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return c.miss(ctx, reach, repository, tag, dgst)
	case err != nil:
		return content, err
	}
	c.hits.Add(1)
	if tag == "" || reach == Held {
		return content, nil
	}
	routes := c.routes.Load()
	relative, ours := oci.CutPath(repository, platform.InClusterPath)
	record, _ := c.store.Tag(repository, tag)
	if record.Pushed || !ours {
		return content, nil
	}
	// With no upstream the store is the authority, and replication is what moves its tags.
	if source, _, _ := routes.origin(relative); source == nil {
		if reach == Confirming || c.outrunsItsLayers(repository, record) {
			return c.lastKnown(ctx, reach, repository, tag, content)
		}
		return content, nil
	}
	if check, known := routes.checks.Get(tagKey{repository, tag}); known && c.now().Sub(check.at) < TagFreshness {
		if check.failed {
			return c.lastKnown(ctx, reach, repository, tag, content)
		}
		// A value that needs its source is preferred to one that does not only if the source is still there.
		if !c.outrunsItsLayers(repository, record) {
			// Read again: the check may have moved the tag since the first look.
			return c.store.Manifest(repository, tag, "")
		}
	}
	return c.confirm(ctx, reach, repository, tag, content)
}

func (c *Cache) miss(ctx context.Context, reach Reach, repository, tag string, dgst digest.Digest) (store.Content, error) {
	// A pushed tag whose manifest was lost is repaired by its digest, not moved.
	if record, _ := c.store.Tag(repository, tag); record.Pushed {
		tag, dgst = "", record.Digest
	}
	route := c.route(reach, repository)
	if tag != "" && route.hasUpstream() {
		route = route.confirming()
	}
	// A peer's value of a tag confirms nothing, and a peer may not have heard of a deletion yet.
	if (reach != Confirming || tag == "") && !c.store.Deleted(repository, tag, dgst) {
		route = route.withPeers()
	}
	if len(route.hops) == 0 {
		return store.Content{}, store.ErrNotFound
	}
	c.misses.Add(1)
	l := c.share(lookupKey{route.routes, reach, repository, tag, dgst}, func(ctx context.Context) (store.Content, error) {
		asked := c.now()
		got, err := c.fetch(ctx, route, repository, tag, dgst)
		if got.stored && tag != "" {
			route.checks.Add(tagKey{repository, tag}, tagCheck{at: asked, failed: got.fromPeer})
		}
		if err == nil && got.fromPeer && tag != "" {
			return c.lastKnown(ctx, reach, repository, tag, got.Content)
		}
		return got.Content, err
	})
	select {
	case <-l.done:
		return l.content, l.err
	case <-ctx.Done():
		return store.Content{}, ctx.Err()
	}
}

func (c *Cache) confirm(ctx context.Context, reach Reach, repository, tag string, held store.Content) (store.Content, error) {
	route := c.route(reach, repository).confirming()
	l := c.share(lookupKey{route.routes, reach, repository, tag, held.Digest}, func(ctx context.Context) (store.Content, error) {
		return c.check(ctx, route, repository, tag, held)
	})
	wait := checkWait
	if failed := route.checkFailedAt.Load(); failed != nil && c.now().Sub(*failed) < ailingSpell {
		wait = ailingWait
	}
	patience := time.NewTimer(wait - time.Since(l.began))
	defer patience.Stop()
	select {
	case <-l.done:
		if l.err != nil {
			return c.lastKnown(ctx, reach, repository, tag, held)
		}
		return l.content, nil
	case <-patience.C:
		return c.lastKnown(ctx, reach, repository, tag, held)
	case <-ctx.Done():
		return store.Content{}, ctx.Err()
	}
}

// check asks where a held tag points now, and follows it if it has moved.
func (c *Cache) check(ctx context.Context, route route, repository, tag string, held store.Content) (store.Content, error) {
	asked, got := c.now(), fetched{Content: held, stored: true}
	current, err := ask(ctx, route, func(ctx context.Context, h hop) (digest.Digest, error) {
		descriptor, err := h.source.Resolve(ctx, h.repository, tag)
		return descriptor.Digest, err
	})
	switch {
	case notFound(err):
		// Workloads may still name a tag that the upstream has pruned, or that a new upstream lacks.
		// It is served as last known, and so does not replace a follower's value.
		route.checkFailedAt.Store(nil)
		route.checks.Add(tagKey{repository, tag}, tagCheck{at: asked, failed: true})
		return held, err
	case err == nil && current != held.Digest:
		// The new value is the answer even if it cannot be stored: other sources have its layers.
		if got, err = c.fetch(ctx, route, repository, tag, current); got.Body != nil {
			err = nil
		}
	}
	if err == nil {
		route.checkFailedAt.Store(nil)
	} else if route.checkFailedAt.Swap(new(c.now())) == nil {
		c.log.Warn("cannot confirm a cached tag; serving its last known value", "repository", repository, "tag", tag, "error", err)
	}
	switch {
	case err != nil:
		route.checks.Add(tagKey{repository, tag}, tagCheck{at: c.now(), failed: true})
	case got.stored:
		route.checks.Add(tagKey{repository, tag}, tagCheck{at: asked})
	}
	return got.Content, err
}

// fetched is a manifest as a source gave it.
type fetched struct {
	store.Content
	stored bool
	// fromPeer says that it came off another replica's disk, unchecked.
	fromPeer bool
}

// fetch gets a manifest, by its digest if that is given, and stores it if there is room.
func (c *Cache) fetch(ctx context.Context, route route, repository, tag string, dgst digest.Digest) (got fetched, err error) {
	reference := tag
	if dgst != "" {
		reference = string(dgst)
	}
	var borrowed bool
	sent, err := ask(ctx, route, func(ctx context.Context, h hop) (upstream.Manifest, error) {
		sent, err := h.source.Manifest(ctx, h.repository, reference)
		got.fromPeer = h.reach == Held
		if h.reach == Confirming && dgst == "" && notFound(err) {
			// The leader's last known value answers the pull, with no second wait for an upstream that is down.
			sent, err = h.source.Manifest(upstream.WithHeader(ctx, Held.Header()), h.repository, reference)
			got.fromPeer = true
		}
		borrowed = got.fromPeer || h.reach == Forwarded && tag != ""
		return sent, err
	})
	arrival := store.PulledThrough
	if borrowed {
		arrival = store.Borrowed
	}
	if err != nil {
		return got, err
	}
	parsed, err := manifest.Parse(sent.Body)
	if err != nil {
		return got, oci.Errorf(oci.UpstreamFailed, "the source sent an %v", err)
	}
	got.Content = store.Content{MediaType: parsed.MediaType, Digest: sent.Digest, Body: sent.Body, Subject: parsed.Subject}
	_, err = c.store.PutManifest(ctx, repository, tag, sent.Body, arrival)
	if got.stored = err == nil; store.OutOfRoom(err) {
		return got, nil
	}
	return got, err
}

// share runs find, unless it is running for the same key already.
func (c *Cache) share(key lookupKey, find func(context.Context) (store.Content, error)) *lookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lookups[key]; l != nil {
		return l
	}
	l := &lookup{began: time.Now(), done: make(chan struct{})}
	c.lookups[key] = l
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), lookupLimit)
		defer cancel()
		l.content, l.err = find(ctx)
		c.mu.Lock()
		delete(c.lookups, key)
		c.mu.Unlock()
		close(l.done)
	}()
	return l
}
