package control

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/platform"
)

// writeStorage writes the spec of RegistryStorage and the controller's part of its status.
func writeStorage(ctx context.Context, in *hook.Input, planned *v1alpha1.RegistryStorage) error {
	if planned == nil {
		return nil
	}
	ref := objects.Storage()
	current, exists := storages().One(in)
	if !exists {
		created := v1alpha1.RegistryStorage{Spec: planned.Spec}
		created.TypeMeta, created.ObjectMeta = objects.Meta(ref)
		return in.Apply(ctx, kube.Create(ref, created))
	}
	generation := current.Generation
	if objects.Encode(current.Spec) != objects.Encode(planned.Spec) {
		generation++
		if err := in.Apply(ctx, kube.Patch(ref, kube.Set("/spec", planned.Spec))); err != nil {
			return err
		}
	}

	old, next := current.Status, planned.Status
	old.Replicas = nil
	next.ObservedGeneration = generation
	next.Conditions = v1alpha1.StampConditions(old.Conditions, generation, in.Now, next.Conditions...)
	subject := objects.Subject{Kind: v1alpha1.KindStorage, Meta: current.ObjectMeta, Now: in.Now}
	writes := slices.Concat(
		objects.StatusChange(ref, old, next),
		subject.Transitions(old.Conditions, next.Conditions),
		subject.Changed("LeaderChanged", "The leader", old.Leader, next.Leader),
		subject.Changed("PhaseChanged", "The phase", string(old.Phase), string(next.Phase)),
	)
	if i := slices.IndexFunc(current.Status.Replicas, cluster(in).Departed); i >= 0 {
		entry := fmt.Sprintf("/status/replicas/%d", i)
		removal := kube.Patch(ref,
			kube.Operation{Op: "test", Path: entry + "/node", Value: current.Status.Replicas[i].Node},
			kube.Operation{Op: "remove", Path: entry})
		removal.Status = true
		writes = append(writes, removal)
	}
	return in.Apply(ctx, writes...)
}

// rolloutHook replaces the store's pods one at a time, since only the module knows when one can be spared.
func rolloutHook() hook.Hook {
	installers := objects.Pods(platform.InstallerWorkload)
	wanted := hook.Bind("installer-set", objects.Local("apps/v1", "DaemonSet", platform.InstallerWorkload), func(object *unstructured.Unstructured) int {
		return int(hook.Field(object, "status", "desiredNumberScheduled").Int())
	})
	// deleted is the last pod that was deleted. While the snapshot still shows it whole, nothing else may go.
	var deleted string
	return hook.Hook{
		Name:    "rollout",
		Queue:   "rollout",
		Sources: append(clusterSources(), storages().Source, installers.Source, wanted.Source),
		Run: func(ctx context.Context, in *hook.Input) error {
			template, _ := storeTemplates().One(in)
			rollout := placement.Rollout{Cluster: cluster(in), Revision: template.Revision, Image: template.Image, PathArg: template.PathArg, Installers: installers.All(in)}
			rollout.InstallersWanted, _ = wanted.One(in)
			rollout.Storage, _ = storages().One(in)
			if template.Revision == "" || slices.ContainsFunc(rollout.Pods, func(pod placement.Pod) bool { return pod.UID == deleted && !pod.Leaving }) {
				return nil
			}
			pod, blocked := rollout.Next()
			in.Gauge("storage_update_blocked", hook.Flag(blocked != ""), "reason", blocked)
			if pod == nil {
				return nil
			}
			in.Log.Info("replacing a store pod", "pod", pod.Name, "node", pod.Node)
			removal := kube.Delete(objects.Local("v1", "Pod", pod.Name))
			removal.Body = metav1.NewPreconditionDeleteOptions(pod.UID)
			if err := in.Apply(ctx, removal); err != nil {
				return err
			}
			deleted = pod.UID
			return nil
		},
	}
}
