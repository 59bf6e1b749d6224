package admin

import (
	"cmp"
	"context"
	"slices"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/await"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/overview"
)

// Await returns once the cluster has reached a goal.
func (c *Cluster) Await(ctx context.Context, goal overview.Goal) error {
	return await.Until(ctx, c.Say, func(ctx context.Context) (string, error) {
		observed, err := c.Observe(ctx)
		if err != nil {
			return "", err
		}
		if pending := goal.Pending(observed); pending != "" || goal != overview.Replicated {
			return pending, nil
		}
		return c.unreplicated(ctx)
	})
}

func (c *Cluster) unreplicated(ctx context.Context) (string, error) {
	ready, unready, err := c.Replicas(ctx)
	if err != nil || len(unready) > 0 || len(ready) == 0 {
		return "all replicas to be ready: " + overview.Few(unready), err
	}
	store, err := c.OpenStore(ctx)
	if err != nil {
		return "", err
	}
	defer store.Close()
	reports, err := askAll[holdings.Report](ctx, store, ready, holdings.Path)
	if err != nil {
		return err.Error(), nil
	}
	pushed := holdings.Pushed(reports)
	return store.following(ctx, ready, func(node string) bool { return reports[node].Holds(pushed) })
}

// AwaitReplicas returns once the report of every ready replica passes a check, and names them. It warns of those
// that are not ready, which catch up by themselves.
func (s *Store) AwaitReplicas(ctx context.Context, done func(holdings.Report) bool) ([]string, error) {
	return s.awaitReplicas(ctx, done, func(context.Context, map[string]holdings.Report) error { return nil })
}

// awaitReplicas also ends when hopeless, which sees the reports of all ready replicas, returns a cause.
func (s *Store) awaitReplicas(
	ctx context.Context, done func(holdings.Report) bool, hopeless func(context.Context, map[string]holdings.Report) error,
) (ready []string, err error) {
	var unready []string
	var cause error
	err = await.Until(ctx, s.Say, func(ctx context.Context) (_ string, err error) {
		if ready, unready, err = s.Replicas(ctx); err != nil || len(ready) == 0 {
			return "a replica to be ready", err
		}
		reports, err := askAll[holdings.Report](ctx, s, ready, holdings.Path)
		if err != nil {
			return err.Error(), nil
		}
		if cause = hopeless(ctx, reports); cause != nil {
			return "", nil
		}
		return s.following(ctx, ready, func(node string) bool { return done(reports[node]) })
	})
	if err = cmp.Or(err, cause); err == nil && len(unready) > 0 {
		s.Say("Warning: not ready, and will follow on return: " + overview.Few(unready))
	}
	return ready, err
}

// following names the replicas that are not done, with the error of any that reports one, such as a full disk.
func (s *Store) following(ctx context.Context, nodes []string, done func(node string) bool) (string, error) {
	behind := slices.DeleteFunc(slices.Clone(nodes), done)
	if len(behind) == 0 {
		return "", nil
	}
	storage, err := singleton(ctx, s.Cluster, &v1alpha1.RegistryStorage{})
	if storage == nil {
		return "", cmp.Or(err, errNoCache)
	}
	for i, node := range behind {
		if replica := storage.Status.Replica(node); replica != nil && replica.Error != "" {
			behind[i] += " (" + replica.Error + ")"
		}
	}
	return "replication to " + overview.Few(behind), nil
}
