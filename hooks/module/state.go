package module

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/usage"
)

// stateHook moves the state in effect towards the settings.
func stateHook() hook.Hook {
	stored := hook.Bind("state", objects.Secret(platform.StateSecret), objects.ReadData)
	forced := hook.Bind("forced", objects.Config(), func(object *unstructured.Unstructured) bool {
		return object.GetAnnotations()[v1alpha1.ForceRemovalAnnotation] == "true"
	})
	storeFull := hook.Bind("storage", objects.Storage(), func(object *unstructured.Unstructured) bool {
		return hook.Field(object, "status", "phase").String() == string(v1alpha1.StorageReady)
	})
	agentPods := hook.Bind("agent-pods", kube.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "kube-system"}, objects.ReadPod).
		Labelled("component", platform.AgentWorkload).Quiet()
	nodes, agents, masters, records := objects.Nodes(), agents(), objects.Masters(), objects.Records()
	storePods, cleaners := objects.Pods(platform.StoreWorkload), objects.Pods(platform.CleanerWorkload)

	return hook.Hook{
		Name: "state",
		Sources: []hook.Source{
			stored.Source, forced.Source, storeFull.Source, agentPods.Source, nodes.Source, agents.Source,
			masters.Source, records.Source, storePods.Source, cleaners.Source,
		},
		Every:      5 * time.Second,
		BeforeHelm: true,
		Run: func(ctx context.Context, in *hook.Input) (err error) {
			cluster := lifecycle.Observed{Now: in.Now, Nodes: nodes.All(in), Agents: agents.All(in), StorePods: storePods.All(in)}
			cluster.Forced, _ = forced.One(in)
			cluster.StoreFull, _ = storeFull.One(in)
			record, _ := records.One(in)
			group, _ := masters.One(in)
			cluster.CacheInEffect, cluster.EngineMasters = record.Layout.Cache, group.RunEngine()
			cluster.Clean = cleaned(cleaners.All(in), agentPods.All(in), onDeckhouse(in))

			current := state(in)
			data, _ := stored.One(in)
			if rendered := objects.Decode[lifecycle.State](data, platform.StateKey); rendered != nil {
				if cluster.Rendered = rendered.Stage; current.Stage == "" {
					current = *rendered
				}
			}
			if current.Stage == lifecycle.Draining && cluster.Rendered == lifecycle.Draining {
				if cluster.InCluster, err = inClusterReferences(ctx, in.API); err != nil {
					return err
				}
			}

			wanted, refusal := wantedSettings(in)
			held := holdProxy(in, current, wanted, record)
			next, waiting := lifecycle.Next(current, wanted, cluster)
			report(in, current, next)
			setState(in, next)
			hook.SetInternal(in, "message", cmp.Or(refusal, held, waiting))
			return nil
		},
	}
}

// wantedSettings returns the ModuleConfig's settings, or why they are refused.
func wantedSettings(in *hook.Input) (wanted *settings.Settings, refusal string) {
	parsed, err := settings.Parse([]byte(cmp.Or(in.ConfigValues.Get(platform.Module).Raw, "{}")))
	if err != nil {
		return nil, settings.Refusal(err)
	}
	return &parsed, ""
}

func report(in *hook.Input, current, next lifecycle.State) {
	if from := cmp.Or(current.Stage, lifecycle.Off); from != next.Stage {
		in.Log.Info("stage changed", "from", from, "to", next.Stage)
	}
	var draining time.Duration
	if !next.Since.IsZero() {
		draining = in.Now.Sub(next.Since)
	}
	in.Gauge("drain_seconds", draining.Seconds())
}

// cleaned tells whether the agent is gone from a node. Deckhouse removes it by itself, with no cleaner.
func cleaned(cleaners, agentPods []placement.Pod, deckhouse bool) func(node string) bool {
	return func(node string) bool {
		if deckhouse {
			return !slices.ContainsFunc(agentPods, func(pod placement.Pod) bool { return pod.Node == node })
		}
		return slices.ContainsFunc(cleaners, func(pod placement.Pod) bool { return pod.Node == node && pod.Ready })
	}
}

// inClusterReferences asks the API server itself, so that removal needs neither a running controller nor a
// watch on every pod. It stops at the first kind that has any.
func inClusterReferences(ctx context.Context, api kube.API) (usage.References, error) {
	for _, kind := range objects.WorkloadKinds() {
		var workloads []usage.Workload
		err := api.List(ctx, kind, func(object *unstructured.Unstructured) { workloads = append(workloads, objects.ReadWorkload(object)) })
		if references := usage.Count(workloads, usage.Names{}).InCluster; err != nil || references.Count > 0 {
			return references, err
		}
	}
	return usage.References{}, nil
}
