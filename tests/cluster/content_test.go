//go:build cluster

package cluster_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imagebuild"
	"example.com/registry/lib/seed"
	"example.com/registry/tests/fixture"
)

const (
	firstVersion = "v1.0.0"
	nextVersion  = "v1.1.0"

	seedFile   = "registry-seed.tar"
	pluginFile = "kubectl-registry"
	// upgradeFromVariable names what `make images VERSION=v1.0.0` wrote in an earlier release. The suites then
	// start with that release, and their upgrade is to this one.
	upgradeFromVariable = "UPGRADE_FROM"
	// nextPrefix marks this tree's files until then.
	nextPrefix = "next-"
)

// Repositories under an upstream's path, all tagged 1. The load has one for each kind of name, because containerd
// fetches nothing for an image that it holds under another name.
const (
	sandboxRepository = "pause"
	pullByAddress     = "pulled/by-address"
	pullByName        = "pulled/by-name"
	podByAddress      = "started/by-address"
	podByName         = "started/by-name"
	standingWorkload  = "standing"
)

// build is what the suites get from `make build images`, and the program of their pods.
type build struct {
	release       seed.Release
	plugin, pause imagebuild.Binary
}

// buildOnce spares each further cluster the linking and compressing.
var buildOnce = sync.OnceValues(func() (built build, err error) {
	ctx := context.Background()
	if built.release, err = imagebuild.Release(ctx, firstVersion, []string{runtime.GOARCH}); err != nil {
		return built, err
	}
	if built.plugin, err = imagebuild.Compile(ctx, "example.com/registry/images/kubectl-registry", runtime.GOARCH, firstVersion); err != nil {
		return built, err
	}
	built.pause, err = imagebuild.Compile(ctx, "example.com/registry/tests/cluster/pause", runtime.GOARCH, firstVersion)
	return built, err
})

func writeBuild(t *testing.T, dir string) {
	built, err := buildOnce()
	require.NoError(t, err)
	require.NoError(t, built.release.WriteArchive(filepath.Join(dir, seedFile)))
	for _, binary := range []imagebuild.Binary{built.plugin, built.pause} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, binary.Name), binary.Content, 0o755))
	}
	if earlier := os.Getenv(upgradeFromVariable); earlier != "" {
		for _, name := range []string{seedFile, pluginFile} {
			file, err := os.ReadFile(filepath.Join(earlier, name))
			require.NoError(t, err)
			require.NoError(t, os.Rename(filepath.Join(dir, name), filepath.Join(dir, nextPrefix+name)))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), file, 0o755))
		}
	}
}

// content is what a site's upstreams serve.
type content struct {
	pause     v1.Image
	workloads fixture.Bundle
	release   seed.Release
}

func readContent(t *testing.T, dir string) content {
	program, err := os.ReadFile(filepath.Join(dir, "pause"))
	require.NoError(t, err)
	var c content
	c.pause, err = imagebuild.Image(imagebuild.Binary{Name: "pause", Architecture: runtime.GOARCH, Content: program}, "1")
	require.NoError(t, err)
	for _, repository := range []string{sandboxRepository, podByAddress, podByName, standingWorkload} {
		c.workloads = append(c.workloads, c.runnable(t, repository))
	}
	for _, repository := range []string{pullByAddress, pullByName} {
		c.workloads = append(c.workloads, fixture.Artifact{Repository: repository, Tag: "1", Content: fixture.Image(repository, 512<<10)})
	}
	unpacked, err := os.MkdirTemp(dir, "seed")
	require.NoError(t, err)
	c.release, err = seed.Open(filepath.Join(dir, seedFile), unpacked)
	require.NoError(t, err)
	return c
}

// runnable makes an image that a pod can run and that has a layer of its own.
func (c content) runnable(t *testing.T, repository string) fixture.Artifact {
	return fixture.Artifact{Repository: repository, Tag: "1", Content: withLayer(t, c.pause, repository)}
}

func withLayer(t *testing.T, image v1.Image, name string) v1.Image {
	image, err := mutate.Append(image, mutate.Addendum{Layer: fixture.Layer(name, 64<<10), MediaType: types.OCILayer})
	require.NoError(t, err)
	return image
}

// nextRelease installs this tree's plugin, and returns its programs in images with new digests.
func (s *site) nextRelease(t *testing.T) seed.Release {
	ours := s.release
	if os.Getenv(upgradeFromVariable) != "" {
		require.NoError(t, os.Rename(filepath.Join(s.Dir, nextPrefix+pluginFile), filepath.Join(s.Dir, pluginFile)))
		unpacked, err := os.MkdirTemp(s.Dir, "seed")
		require.NoError(t, err)
		ours, err = seed.Open(filepath.Join(s.Dir, nextPrefix+seedFile), unpacked)
		require.NoError(t, err)
	}
	next := seed.Release{Version: nextVersion, Images: map[string]v1.ImageIndex{}}
	for program, index := range ours.Images {
		image, platform, err := onlyImage(index)
		require.NoError(t, err)
		next.Images[program] = mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
			Add: withLayer(t, image, program), Descriptor: v1.Descriptor{Platform: platform},
		})
	}
	return next
}

// onlyImage returns the image of an index that was built for one architecture.
func onlyImage(index v1.ImageIndex) (v1.Image, *v1.Platform, error) {
	listing, err := index.IndexManifest()
	if err != nil {
		return nil, nil, err
	}
	image, err := index.Image(listing.Manifests[0].Digest)
	return image, listing.Manifests[0].Platform, err
}

func bundleOf(release seed.Release) (bundle fixture.Bundle) {
	for _, program := range seed.Programs() {
		bundle = append(bundle, fixture.Artifact{Repository: program, Tag: release.Version, Content: release.Images[program]})
	}
	return bundle
}

// listed returns the workloads as storage.source.images has them.
func (c content) listed() (images []string) {
	for _, artifact := range c.workloads {
		images = append(images, artifact.Repository+":"+artifact.Tag)
	}
	return images
}

// imageID is what the CRI must answer to a pull of a workload.
func (c content) imageID(repository string) (string, error) {
	artifact := c.workloads[slices.IndexFunc(c.workloads, func(a fixture.Artifact) bool { return a.Repository == repository })]
	id, err := artifact.Content.(v1.Image).ConfigName()
	return id.String(), err
}
