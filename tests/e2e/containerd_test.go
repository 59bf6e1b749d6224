//go:build integration

package e2e

import (
	"context"
	"os"
	"regexp"
	"slices"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"example.com/registry/lib/settings"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/puller"
)

// containerd is the real runtime of a local node.
type containerd struct {
	*puller.Containerd
	hostsDir string
}

func startContainerd(t *testing.T, node *kubelet.Kubelet) *containerd {
	paths := settings.Node{}.WithDefaults(false)
	options := puller.Options{
		// Not the usual socket: there the installer would ask for the module's images, which a local cluster does not have.
		Socket:   node.HostPath("/run/pulls/containerd.sock"),
		Config:   node.HostPath(paths.ContainerdConfig),
		HostsDir: node.HostPath(paths.ContainerdRegistryDir),
	}
	return &containerd{puller.Start(t, options), options.HostsDir}
}

// pulled is what containerd says of a pull.
type pulled struct {
	repoDigests []string
	// hosts are all that it sent a request to, and blobs counts its requests for one.
	hosts []string
	blobs int
}

// pull pulls an image once, with no pull secret, and removes it again so that the next pull fetches every byte.
func (c *containerd) pull(ctx context.Context, image string) (pulled, error) {
	before, err := os.Stat(c.Log)
	if err != nil {
		return pulled{}, err
	}
	if err := c.Pull(ctx, image, nil); err != nil {
		return pulled{}, err
	}
	status, err := c.Images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: image}})
	if err != nil {
		return pulled{}, err
	}
	log, err := os.ReadFile(c.Log)
	if err != nil {
		return pulled{}, err
	}
	result := pulled{repoDigests: status.GetImage().GetRepoDigests()}
	request := regexp.MustCompile(`msg="do request".* url="https?://([^/]+)/v2/\S+/(manifests|blobs)/`)
	for _, match := range request.FindAllStringSubmatch(string(log[before.Size():]), -1) {
		if !slices.Contains(result.hosts, match[1]) {
			result.hosts = append(result.hosts, match[1])
		}
		if match[2] == "blobs" {
			result.blobs++
		}
	}
	return result, c.Remove(ctx, image)
}
