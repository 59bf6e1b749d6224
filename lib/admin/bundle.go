package admin

import (
	"context"
	"net/http"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/push"
)

// Push sends a bundle to the leader. It fills in those of the options that say how to get there.
func (s *Store) Push(ctx context.Context, b *bundle.Bundle, options push.Options) (push.Result, error) {
	port, err := s.OpenWritePort(ctx)
	if err != nil {
		return push.Result{}, err
	}
	defer port.Close()
	options.URL, options.Transport, options.Username, options.Password = "https://leader", port, port.Username, port.Password
	options.Retrying = func(err error) { s.Say("Warning: trying again after: " + err.Error()) }
	result, err := push.Bundle(ctx, b, options)
	if err != nil {
		return result, err
	}
	if leader, err := port.currentLeader(ctx); err == nil {
		// If this is lost, a collection only waits until the store has been quiet for a while.
		_, _ = ask[struct{}](ctx, s, leader, http.MethodPost, holdings.PushEndPath, nil)
	}
	return result, nil
}

// AwaitImages returns once every ready replica holds the images, and names those replicas.
func (s *Store) AwaitImages(ctx context.Context, images []bundle.Image) ([]string, error) {
	wanted := make([]holdings.Image, len(images))
	for i, image := range images {
		if wanted[i] = (holdings.Image{Repository: image.Repository, Digest: image.Digest}); image.Tag != "" {
			wanted[i].Tags = []string{image.Tag}
		}
	}
	return s.AwaitReplicas(ctx, func(report holdings.Report) bool { return report.Holds(wanted) })
}
