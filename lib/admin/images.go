package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/registry/lib/address"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

// Holdings returns the report of each replica that answers, by node.
func (s *Store) Holdings(ctx context.Context) (map[string]holdings.Report, error) {
	reports, err := survey[holdings.Report](ctx, s, holdings.Path)
	for _, node := range slices.Sorted(maps.Keys(reports)) {
		if problem := reports[node].NeedsError; problem != "" {
			s.Say(fmt.Sprintf("Warning: %s cannot work out all that the cluster needs: %s", node, problem))
		}
	}
	return reports, err
}

// Remove has the leader take images back. They are named as a pod would, or below the primary's path.
func (s *Store) Remove(ctx context.Context, typed []string, dryRun bool) (none holdings.Removal, err error) {
	counted, err := s.Usage(ctx)
	if err != nil {
		return none, err
	}
	request := holdings.RemovalRequest{DryRun: dryRun}
	for _, image := range typed {
		name, err := StoredName(image, counted.Names)
		if err != nil {
			return none, err
		}
		request.Images = append(request.Images, name)
	}
	if request.InUse, err = s.podImages(ctx, counted.Names); err != nil {
		return none, err
	}
	request.InUse = append(request.InUse, counted.Images...)
	body, err := json.Marshal(request)
	if err != nil {
		return none, err
	}
	leader, err := s.Leader(ctx)
	if err != nil {
		return none, err
	}
	return ask[holdings.Removal](ctx, s, leader, http.MethodPost, holdings.RemovalPath, body)
}

// StoredName returns an image in the form of storage.source.images. It assumes no tag, since it names what to remove.
func StoredName(typed string, names usage.Names) (string, error) {
	image, err := address.CleanImage(typed)
	if err != nil {
		return "", err
	}
	if !strings.ContainsAny(image[strings.LastIndexByte(image, '/')+1:], ":@") {
		return "", fmt.Errorf("%.200q has neither a tag nor a digest", image)
	}
	ref, err := imageset.ParseRef(image)
	primary := usage.Count([]usage.Workload{{Images: []usage.Image{{Name: image}}}}, names).Images
	if len(primary) == 0 {
		return ref.String(), err
	}
	// With an upstream on Docker Hub, a pod's name for an image need not start with a host.
	first, _, nested := strings.Cut(image, "/")
	if hasHost := nested && (strings.ContainsAny(first, ".:") || first == "localhost"); !hasHost && err == nil && ref.String() != primary[0] {
		return "", fmt.Errorf("%.200q is ambiguous: write %s for the stored image of that name, or %s for what a pod means by it",
			image, inClusterName(ref.String()), inClusterName(primary[0]))
	}
	return primary[0], nil
}

// inClusterName returns the full name of a stored image.
func inClusterName(stored string) string {
	if strings.IndexAny(stored, ":@") != 0 {
		stored = "/" + stored
	}
	return platform.InClusterHost + "/" + platform.InClusterPath + stored
}

// podImages returns the primary images that pods name now. The controller's count may lag, or have stopped.
func (c *Cluster) podImages(ctx context.Context, names usage.Names) ([]string, error) {
	var all usage.Workload
	err := c.eachPod(ctx, func(pod corev1.Pod) {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			all.Images = append(all.Images, usage.Image{Name: container.Image})
		}
	})
	return usage.Count([]usage.Workload{all}, names).Images, err
}
