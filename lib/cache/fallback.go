package cache

import (
	"context"
	"fmt"
	"time"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// replicaWait bounds the wait for each word of other replicas on which value of a tag they can serve.
const replicaWait = 500 * time.Millisecond

// lastKnown answers for a cached tag that could not be confirmed. A tag moves before its layers
// arrive, so an earlier value that can be pulled is preferred to a later one that cannot.
func (c *Cache) lastKnown(ctx context.Context, reach Reach, repository, tag string, held store.Content) (store.Content, error) {
	if reach == Confirming {
		return store.Content{}, fmt.Errorf("a confirmed value is %w", store.ErrNotFound)
	}
	if c.store.Pullable(repository, tag) == held.Digest {
		return held, nil
	}
	theirs, found := c.pullableElsewhere(ctx, repository, tag)
	if found && theirs.Digest == held.Digest {
		return held, nil
	}
	if ours, err := c.pullable(repository, tag); err == nil {
		return ours, nil
	}
	if found {
		return theirs, nil
	}
	return held, nil
}

func (c *Cache) pullable(repository, tag string) (store.Content, error) {
	return c.store.Manifest(repository, "", c.store.Pullable(repository, tag))
}

// pullableElsewhere asks the leader, through which most pulls go, and then the other replicas.
func (c *Cache) pullableElsewhere(ctx context.Context, repository, tag string) (store.Content, bool) {
	routes := c.routes.Load()
	relative, ours := oci.CutPath(repository, platform.InClusterPath)
	for _, replicas := range []upstream.Source{routes.Leader, routes.Peers} {
		if replicas == nil || !ours {
			continue
		}
		ctx, cancel := context.WithTimeout(upstream.WithHeader(ctx, Pullable.Header()), replicaWait)
		sent, err := replicas.Manifest(ctx, relative, tag)
		cancel()
		if err != nil {
			continue
		}
		if parsed, err := manifest.Parse(sent.Body); err == nil {
			return store.Content{MediaType: parsed.MediaType, Digest: sent.Digest, Body: sent.Body, Subject: parsed.Subject}, true
		}
	}
	return store.Content{}, false
}

// outrunsItsLayers reports whether a tag has moved off an image that can be pulled to one that cannot yet.
func (c *Cache) outrunsItsLayers(repository string, record store.TagRecord) bool {
	return record.Fallback != "" && c.store.Pullable(repository, record.Name) == record.Fallback
}
