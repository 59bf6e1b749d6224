package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/trace"
)

// Image is an image's full name, and what containerd asks for when it pulls it.
type Image struct {
	Name     string
	Question trace.Question
}

// ParseImage completes a name as the kubelet and containerd do: nginx is docker.io/library/nginx:latest.
func ParseImage(typed string) (Image, error) {
	clean, err := address.CleanImage(typed)
	if err != nil {
		return Image{}, err
	}
	named, err := reference.ParseDockerRef(clean)
	if err != nil {
		return Image{}, fmt.Errorf("%.200q is not an image as a pod names it, host/repository:tag: %w", clean, err)
	}
	question := trace.Question{Host: reference.Domain(named), Repository: reference.Path(named)}
	if pinned, ok := named.(reference.Digested); ok {
		question.Reference = string(pinned.Digest())
	} else if tagged, ok := named.(reference.Tagged); ok {
		question.Reference = tagged.Tag()
	}
	return Image{named.String(), question}, nil
}

// ChooseNode returns the node asked for. With none it is one where a pod fails to pull the image, or else the
// first whose agent serves.
func ChooseNode(observed overview.Observed, image Image, typed string) (v1alpha1.RegistryNode, error) {
	if len(observed.Agents) == 0 {
		return v1alpha1.RegistryNode{}, errors.New("the module routes no pulls, since no node has a layout; see `kubectl registry status`")
	}
	named := func(node string) int {
		return slices.IndexFunc(observed.Agents, func(agent v1alpha1.RegistryNode) bool { return agent.Name == node })
	}
	if node := strings.ToLower(address.Trim(typed)); node != "" {
		// As `kubectl get nodes -o name` prints it.
		if i := named(strings.TrimPrefix(node, "node/")); i >= 0 {
			return observed.Agents[i], nil
		}
		return v1alpha1.RegistryNode{}, fmt.Errorf("the node %.100q has no RegistryNode; see `kubectl get rnode`", node)
	}
	for _, failing := range overview.Of(observed).FailingPulls {
		if theirs, err := ParseImage(failing.Image); err == nil && theirs == image && named(failing.Node) >= 0 {
			return observed.Agents[named(failing.Node)], nil
		}
	}
	down := observed.DownNodes()
	serving := slices.IndexFunc(observed.Agents, func(agent v1alpha1.RegistryNode) bool { return overview.Serving(agent) && !down[agent.Name] })
	return observed.Agents[max(serving, 0)], nil
}
