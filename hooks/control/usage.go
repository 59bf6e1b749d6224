package control

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

// workload is a snapshot entry that can be told from a later object of the same name.
type workload struct {
	usage.Workload
	UID types.UID
}

// counter counts the images that workloads name.
type counter struct {
	sandboxes hook.Binding[usage.Workload]
	workloads []hook.Binding[workload]
	// gone are the entries that will never leave the snapshots. It is nil until they have been looked for.
	gone map[types.UID]bool
}

// usageHook runs for every pod, so it has a queue of its own and wakes the other hooks only when the sum changes.
func usageHook() hook.Hook {
	c := &counter{sandboxes: hook.Bind("sandboxes", objects.Resource(v1alpha1.KindNode), readSandbox)}
	sources := []hook.Source{objects.Records().Source, summaries().Source, c.sandboxes.Source}
	for _, kind := range objects.WorkloadKinds() {
		binding := hook.Bind(kind.Kind, kind, func(object *unstructured.Unstructured) workload {
			return workload{objects.ReadWorkload(object), object.GetUID()}
		})
		c.workloads, sources = append(c.workloads, binding), append(sources, binding.Source)
	}
	return hook.Hook{Name: "usage", Queue: "usage", Sources: sources, Run: func(ctx context.Context, in *hook.Input) error {
		// The first count does not wait for the search: one too many is safer than one from before a restart.
		if err := c.count(ctx, in); err != nil || c.gone != nil {
			return err
		}
		if err := c.findGone(ctx, in); err != nil || len(c.gone) == 0 {
			return err
		}
		return c.count(ctx, in)
	}}
}

func (c *counter) count(ctx context.Context, in *hook.Input) error {
	record, found := objects.Records().One(in)
	if !found {
		return nil
	}
	all := c.sandboxes.All(in)
	for _, binding := range c.workloads {
		for _, entry := range binding.All(in) {
			if !c.gone[entry.UID] {
				all = append(all, entry.Workload)
			}
		}
	}
	next := objects.Data{objects.UsageKey: objects.Encode(usage.Count(all, record.Names()))}
	seen, _ := summaries().One(in)
	return objects.SyncData(ctx, in, objects.ConfigMap(platform.UsageConfigMap), seen, next)
}

func readSandbox(object *unstructured.Unstructured) usage.Workload {
	return usage.Workload{Own: true, Images: []usage.Image{{Name: hook.Field(object, "status", "sandboxImage").String()}}}
}

// countAfresh counts from the API server itself. The stored count may be from before a restart.
func countAfresh(ctx context.Context, api kube.API, names usage.Names) (*usage.Summary, error) {
	var all []usage.Workload
	err := api.List(ctx, objects.Resource(v1alpha1.KindNode), func(object *unstructured.Unstructured) { all = append(all, readSandbox(object)) })
	for _, kind := range objects.WorkloadKinds() {
		err = errors.Join(err, api.List(ctx, kind, func(object *unstructured.Unstructured) { all = append(all, objects.ReadWorkload(object)) }))
	}
	return new(usage.Count(all, names)), err
}

// findGone makes up for shell-operator, which fills a snapshot from one list and starts its watch from another.
// A pod deleted between the two stays in the snapshot, and would keep the air-gap gate shut for good.
func (c *counter) findGone(ctx context.Context, in *hook.Input) error {
	gone := map[types.UID]bool{}
	for _, binding := range c.workloads {
		for _, entry := range binding.All(in) {
			gone[entry.UID] = true
		}
		if err := in.API.List(ctx, binding.Kind(), func(object *unstructured.Unstructured) { delete(gone, object.GetUID()) }); err != nil {
			return err
		}
	}
	c.gone = gone
	return nil
}
