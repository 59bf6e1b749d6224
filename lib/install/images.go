package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"example.com/registry/lib/seed"
)

const lookupTimeout = 20 * time.Second

// lookUp asks a registry for the release with the login that the nodes will use. Only a clear refusal is fatal:
// nodes often reach and trust a registry that the administrator's machine does not.
func lookUp(ctx context.Context, registry seed.Registry, version string) (architectures []string, findings []finding) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, program := range seed.Programs() {
		built, err := remoteArchitectures(ctx, registry, program, version)
		if err != nil {
			return nil, []finding{lookupFinding(seed.Reference(registry.Address, program, version), err)}
		}
		architectures = common(architectures, built)
	}
	return architectures, nil
}

func remoteArchitectures(ctx context.Context, registry seed.Registry, program, version string) ([]string, error) {
	tag, err := registry.Tag(program, version)
	if err != nil {
		return nil, err
	}
	descriptor, err := remote.Get(tag, registry.PullOptions(ctx)...)
	if err != nil || !descriptor.MediaType.IsIndex() {
		return nil, err
	}
	index, err := descriptor.ImageIndex()
	if err != nil {
		return nil, err
	}
	return indexArchitectures(index)
}

// lookupFinding leaves out the body of a refusal, in which a registry may repeat the credentials.
func lookupFinding(image string, err error) finding {
	var refusal *transport.Error
	if !errors.As(err, &refusal) {
		return finding{false, fmt.Sprintf("%s could not be checked from this machine: %v", image, err)}
	}
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return finding{true, fmt.Sprintf("the registry denies access to %s; check --registry-username and the password", image)}
	case http.StatusNotFound:
		return finding{true, fmt.Sprintf("the registry does not have %s; check --registry and --version", image)}
	default:
		return finding{false, fmt.Sprintf("%s could not be checked: the registry answered %d", image, refusal.StatusCode)}
	}
}

func releaseArchitectures(release seed.Release) (architectures []string, err error) {
	for _, index := range release.Images {
		built, err := indexArchitectures(index)
		if err != nil {
			return nil, err
		}
		architectures = common(architectures, built)
	}
	return architectures, nil
}

func indexArchitectures(index v1.ImageIndex) (architectures []string, err error) {
	listing, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, image := range listing.Manifests {
		if image.Platform != nil {
			architectures = append(architectures, image.Platform.Architecture)
		}
	}
	return architectures, nil
}

// common intersects two lists, of which a nil one stands for "unknown" and restricts nothing.
func common(a, b []string) []string {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return slices.DeleteFunc(a, func(architecture string) bool { return !slices.Contains(b, architecture) })
}
