package module

import (
	"context"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
)

func sweepHook() hook.Hook {
	return hook.Hook{Name: "sweep", AfterHelm: true, Run: func(ctx context.Context, in *hook.Input) error {
		if state(in).Exists() {
			return nil
		}
		return Sweep(ctx, in.API)
	}}
}

// Sweep removes what the controller and the replicas made outside the Helm release.
func Sweep(ctx context.Context, api kube.API) error {
	var writes []kube.Write
	for _, ref := range []kube.Ref{
		objects.Resource(v1alpha1.KindNode),
		objects.Resource(v1alpha1.KindOperation),
		objects.Storage(),
		objects.Secret(platform.ResolvedAuthSecret),
		objects.Secret(platform.StoreClientSecret),
		objects.ConfigMap(platform.LayoutConfigMap),
		objects.ConfigMap(platform.UsageConfigMap),
		objects.ConfigMap(platform.CollectionsConfigMap),
		objects.Lease(platform.LeaderLease),
		objects.Lease(platform.CollectionLease),
		objects.Lease(platform.ControllerWorkload),
		objects.Local("discovery.k8s.io/v1", "EndpointSlice", platform.PushEndpointSlice),
	} {
		writes = append(writes, kube.Delete(ref))
	}
	return kube.Apply(ctx, api, writes...)
}
