package trace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/upstream"
)

// partError is the failure to get a part of an image whose manifest is there.
type partError struct {
	digest digest.Digest
	error
}

func (e *partError) Unwrap() error { return e.error }

// askReplica first asks for what is on the disk, then as a pull would. It looks at every layer, since a cached
// manifest may have come without them.
func askReplica(ctx context.Context, client *upstream.Client, repository, reference string) (Outcome, digest.Digest, error) {
	// The header of cache.Held, whose package the agent does not link.
	onDisk := upstream.WithHeader(ctx, http.Header{"Registry-Reach": {"held"}})
	found, err := whole(onDisk, client, repository, reference, 1)
	if !errors.Is(err, upstream.ErrNotFound) {
		return Held, found, err
	}
	found, err = whole(ctx, client, repository, reference, 1)
	return Available, found, err
}

func whole(ctx context.Context, client *upstream.Client, repository, reference string, depth int) (digest.Digest, error) {
	found, err := client.Manifest(ctx, repository, reference)
	if err != nil {
		return "", err
	}
	content, err := manifest.Parse(found.Body)
	if err != nil {
		return "", err
	}
	if depth > manifest.MaxDepth {
		return "", fmt.Errorf("indexes are nested more than %d deep", manifest.MaxDepth)
	}
	if len(content.Children) > 0 {
		child := ownPlatform(found.Body, content.Children[0].Digest)
		if _, err := whole(ctx, client, repository, string(child), depth+1); err != nil {
			return "", &partError{child, err}
		}
	}
	for _, blob := range content.Blobs {
		if _, err := client.StatBlob(ctx, repository, blob.Digest); err != nil {
			return "", &partError{blob.Digest, err}
		}
	}
	return found.Digest, nil
}

// ownPlatform returns the entry of an index that a pull on this machine takes, since a cache holds no other.
func ownPlatform(body []byte, otherwise digest.Digest) digest.Digest {
	var index v1.Index
	if json.Unmarshal(body, &index) != nil {
		return otherwise
	}
	i := slices.IndexFunc(index.Manifests, func(d v1.Descriptor) bool {
		return d.Platform != nil && d.Platform.OS == "linux" && d.Platform.Architecture == runtime.GOARCH
	})
	if i < 0 {
		return otherwise
	}
	return index.Manifests[i].Digest
}
