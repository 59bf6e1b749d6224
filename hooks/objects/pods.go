package objects

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

func isReady(object *unstructured.Unstructured) bool {
	return hook.Field(object, "status", "conditions").Get(`#(type=="Ready").status`).String() == "True"
}

// Nodes watches the nodes, without their heartbeats.
func Nodes() hook.Binding[placement.Node] {
	return hook.Bind("nodes", kube.Ref{APIVersion: "v1", Kind: "Node"}, func(object *unstructured.Unstructured) placement.Node {
		return placement.Node{Name: object.GetName(), UID: string(object.GetUID()), Labels: object.GetLabels(), Ready: isReady(object)}
	})
}

// Pods watches the pods of one of the module's workloads.
func Pods(workload string) hook.Binding[placement.Pod] {
	return hook.Bind(workload, Local("v1", "Pod", ""), ReadPod).Labelled(platform.AppLabel, workload)
}

// ReadPod is the filter for a pod of the module.
func ReadPod(object *unstructured.Unstructured) placement.Pod {
	pod := placement.Pod{
		Name:     object.GetName(),
		UID:      string(object.GetUID()),
		Revision: object.GetLabels()["controller-revision-hash"],
		Leaving:  object.GetDeletionTimestamp() != nil,
		Args:     texts(hook.Field(object, "spec", "containers").Get("#.args|@flatten")),
	}
	pod.Node = hook.Field(object, "spec", "nodeName").String()
	pod.Ready = isReady(object) && !pod.Leaving
	pod.StartedAt = hook.Field(object, "status", "containerStatuses").Get(`#(name=="` + platform.SyncerContainer + `").state.running.startedAt`).Time()
	return pod
}

// WorkloadKinds are the kinds whose objects name images, templates before pods.
func WorkloadKinds() []kube.Ref {
	return []kube.Ref{
		{APIVersion: "apps/v1", Kind: "Deployment"},
		{APIVersion: "apps/v1", Kind: "DaemonSet"},
		{APIVersion: "apps/v1", Kind: "StatefulSet"},
		{APIVersion: "batch/v1", Kind: "CronJob"},
		{APIVersion: "batch/v1", Kind: "Job"},
		{APIVersion: "v1", Kind: "Pod"},
	}
}

// ReadWorkload is the filter for an object of WorkloadKinds. It copies the names: gjson returns slices of its input,
// which would keep every pod's whole spec in memory.
func ReadWorkload(object *unstructured.Unstructured) usage.Workload {
	workload := usage.Workload{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), Own: isOwn(object)}
	spec := []string{"spec", "template", "spec"}
	switch workload.Kind {
	case "Pod":
		phase := hook.Field(object, "status", "phase").String()
		spec, workload.Finished = []string{"spec"}, phase == "Succeeded" || phase == "Failed"
	case "Job":
		ends := texts(hook.Field(object, "status", "conditions").Get(`#(status=="True")#.type`))
		workload.Finished = slices.Contains(ends, "Complete") || slices.Contains(ends, "Failed")
	case "CronJob":
		spec = append([]string{"spec", "jobTemplate"}, spec...)
	}
	for _, group := range [][2]string{{"initContainers", "initContainerStatuses"}, {"containers", "containerStatuses"}} {
		pulled := texts(hook.Field(object, "status", group[1]).Get(`#(imageID!="")#.name`))
		hook.Field(object, append(slices.Clip(spec), group[0])...).ForEach(func(_, container gjson.Result) bool {
			workload.Images = append(workload.Images, usage.Image{
				Name:   strings.Clone(container.Get("image").String()),
				Pulled: slices.Contains(pulled, container.Get("name").String()),
				Always: container.Get("imagePullPolicy").String() == "Always",
			})
			return true
		})
	}
	for _, image := range texts(hook.Field(object, append(slices.Clip(spec), "volumes")...).Get("#.image.reference")) {
		workload.Images = append(workload.Images, usage.Image{Name: strings.Clone(image), Pulled: isReady(object)})
	}
	return workload
}

func isOwn(object *unstructured.Unstructured) bool {
	labels := object.GetLabels()
	switch object.GetNamespace() {
	case platform.Namespace:
		return labels[platform.ModuleLabel] == platform.Module || labels[platform.AppLabel] == platform.OperatorWorkload
	case "kube-system":
		return labels["component"] == platform.AgentWorkload
	}
	return false
}
