// Package seed reads, writes and pushes the seed archive: one OCI layout tar with the module's own images.
//
// containerd imports the archive as it is and names the images by the in-cluster address, so a node needs no
// registry to start the module.
package seed

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"example.com/registry/lib/platform"
)

// The programs that run in a cluster. Each has an image of the same name.
const (
	Controller = "registry-controller"
	Agent      = "registry-agent"
	Syncer     = "registry-syncer"
)

// Programs lists the programs whose images a release consists of.
func Programs() []string { return []string{Controller, Agent, Syncer} }

// Release is the module's images at one version.
type Release struct {
	Version string
	// Images holds one multi-platform index for each of Programs.
	Images map[string]v1.ImageIndex
}

// Reference names the image of a program under a registry's host and path.
func Reference(registry, program, version string) string {
	return registry + "/" + program + ":" + version
}

// Push copies the release under a registry's host and path.
func (r Release) Push(ctx context.Context, registry Registry) error {
	images := map[name.Reference]remote.Taggable{}
	for program, index := range r.Images {
		tag, err := registry.Tag(program, r.Version)
		if err != nil {
			return err
		}
		images[tag] = index
	}
	if err := remote.MultiWrite(images, registry.pushOptions(ctx)...); err != nil {
		return fmt.Errorf("push to %s: %w", registry.Address, err)
	}
	return nil
}

// parseImported is the inverse of Reference for the names that containerd gives to imported images.
func parseImported(reference string) (program, version string, ok bool) {
	rest, ok := strings.CutPrefix(reference, platform.InClusterAddress+"/")
	if !ok {
		return "", "", false
	}
	return strings.Cut(rest, ":")
}
