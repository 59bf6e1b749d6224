// Package workloads stands in for the controller manager and the scheduler: it gives Deployments, StatefulSets
// and DaemonSets their pods, each on a node of its own, and keeps their status.
package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Manager looks after the workloads of one namespace.
type Manager struct {
	Client    kubernetes.Interface
	Namespace string
	// RunsOn can keep a DaemonSet off a node that its selector admits.
	RunsOn func(daemonSet, node string) bool
}

// workload is what the three kinds have in common.
type workload struct {
	owner    *metav1.OwnerReference
	template corev1.PodTemplateSpec
	revision string
	// slots holds the name of each wanted pod, and its node if that is not for the scheduler to choose.
	slots map[string]string
	// onDelete leaves outdated pods for somebody else to delete.
	onDelete bool
	// report writes the status if it has changed.
	report func(ctx context.Context, pods census) error
}

// Sync takes one step towards the wanted pods. pods are all of the cluster's, freshly listed.
func (m Manager) Sync(ctx context.Context, pods []corev1.Pod) error {
	nodes, err := m.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	workloads, err := m.list(ctx, nodes.Items)
	if err != nil {
		return err
	}
	owned := map[types.UID][]corev1.Pod{}
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(&pod); owner != nil && pod.Namespace == m.Namespace {
			owned[owner.UID] = append(owned[owner.UID], pod)
		}
	}
	var errs []error
	for _, w := range workloads {
		errs = append(errs, m.converge(ctx, w, owned[w.owner.UID], nodes.Items))
		delete(owned, w.owner.UID)
	}
	for _, orphans := range owned {
		for _, pod := range orphans {
			errs = append(errs, m.delete(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

func (m Manager) converge(ctx context.Context, w workload, pods []corev1.Pod, nodes []corev1.Node) error {
	var errs []error
	free := w.eligible(nodes)
	for _, pod := range pods {
		free = slices.DeleteFunc(free, func(node string) bool { return node == pod.Spec.NodeName })
		_, wanted := w.slots[pod.Name]
		nodeExists := slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName })
		if !wanted || !nodeExists || !w.onDelete && !w.isCurrent(pod) {
			errs = append(errs, m.delete(ctx, pod))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.slots)) {
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
			continue
		}
		node := w.slots[name]
		if node == "" {
			if len(free) == 0 {
				break
			}
			node, free = free[0], free[1:]
		}
		errs = append(errs, m.create(ctx, w, name, node))
	}
	return errors.Join(append(errs, w.report(ctx, w.count(pods)))...)
}

func (w workload) eligible(nodes []corev1.Node) []string {
	var names []string
	for _, node := range nodes {
		if labels.SelectorFromSet(w.template.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (w workload) isCurrent(pod corev1.Pod) bool {
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == w.revision
}

func (m Manager) create(ctx context.Context, w workload, name, node string) error {
	pod := &corev1.Pod{ObjectMeta: *w.template.ObjectMeta.DeepCopy(), Spec: *w.template.Spec.DeepCopy()}
	pod.Name, pod.Spec.NodeName, pod.OwnerReferences = name, node, []metav1.OwnerReference{*w.owner}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.ControllerRevisionHashLabelKey, w.revision)
	if _, err := m.Client.CoreV1().Pods(m.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create the pod %s: %w", name, err)
	}
	return nil
}

func (m Manager) delete(ctx context.Context, pod corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(m.Client.CoreV1().Pods(m.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
}

// census counts a workload's pods.
type census struct{ all, ready, current int32 }

func (w workload) count(pods []corev1.Pod) census {
	counted := census{all: int32(len(pods))}
	for _, pod := range pods {
		if w.isCurrent(pod) {
			counted.current++
		}
		if IsReady(pod) {
			counted.ready++
		}
	}
	return counted
}

// IsReady reports whether a pod is Ready and not on its way out.
func IsReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
