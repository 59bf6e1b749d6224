package control

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

// usageHook counts the images that workloads name. It runs for every pod, so it has a queue of its own and
// wakes the other hooks only when the sum changes.
func usageHook() hook.Hook {
	records := objects.Records()
	sandboxes := hook.Bind("sandboxes", objects.Resource(v1alpha1.KindNode), func(object *unstructured.Unstructured) usage.Workload {
		return usage.Workload{Own: true, Images: []usage.Image{{Name: hook.Field(object, "status", "sandboxImage").String()}}}
	})
	workloads := []hook.Binding[usage.Workload]{sandboxes}
	for _, kind := range objects.WorkloadKinds() {
		workloads = append(workloads, hook.Bind(kind.Kind, kind, objects.ReadWorkload))
	}
	sources := []hook.Source{records.Source, summaries().Source}
	for _, binding := range workloads {
		sources = append(sources, binding.Source)
	}

	return hook.Hook{Name: "usage", Queue: "usage", Sources: sources, Run: func(ctx context.Context, in *hook.Input) error {
		record, found := records.One(in)
		if !found {
			return nil
		}
		var all []usage.Workload
		for _, binding := range workloads {
			all = append(all, binding.All(in)...)
		}
		next := objects.Data{objects.UsageKey: objects.Encode(usage.Count(all, record.Names()))}
		seen, _ := summaries().One(in)
		return objects.SyncData(ctx, in, objects.ConfigMap(platform.UsageConfigMap), seen, next)
	}}
}
