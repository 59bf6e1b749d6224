package control

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

// usageHook runs for every pod, so it has a queue of its own and wakes the other hooks only when the sum changes.
func usageHook() hook.Hook {
	workloads := []hook.Binding[usage.Workload]{hook.Bind("sandboxes", objects.Resource(v1alpha1.KindNode), readSandbox)}
	for _, kind := range objects.WorkloadKinds() {
		workloads = append(workloads, hook.Bind(kind.Kind, kind, objects.ReadWorkload))
	}
	sources := []hook.Source{objects.Records().Source, summaries().Source}
	for _, binding := range workloads {
		sources = append(sources, binding.Source)
	}
	return hook.Hook{Name: "usage", Queue: "usage", Sources: sources, Run: func(ctx context.Context, in *hook.Input) error {
		record, found := objects.Records().One(in)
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
