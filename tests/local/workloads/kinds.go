package workloads

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (m Manager) list(ctx context.Context, nodes []corev1.Node) ([]workload, error) {
	apps := m.Client.AppsV1()
	deployments, deploymentErr := apps.Deployments(m.Namespace).List(ctx, metav1.ListOptions{})
	statefulSets, statefulSetErr := apps.StatefulSets(m.Namespace).List(ctx, metav1.ListOptions{})
	daemonSets, daemonSetErr := apps.DaemonSets(m.Namespace).List(ctx, metav1.ListOptions{})
	if err := errors.Join(deploymentErr, statefulSetErr, daemonSetErr); err != nil {
		return nil, err
	}
	var workloads []workload
	for _, deployment := range deployments.Items {
		workloads = append(workloads, m.deployment(&deployment))
	}
	for _, statefulSet := range statefulSets.Items {
		workloads = append(workloads, m.statefulSet(&statefulSet))
	}
	for _, daemonSet := range daemonSets.Items {
		workloads = append(workloads, m.daemonSet(&daemonSet, nodes))
	}
	return workloads, nil
}

func newWorkload(object metav1.Object, kind string, template corev1.PodTemplateSpec) workload {
	return workload{
		owner:    metav1.NewControllerRef(object, appsv1.SchemeGroupVersion.WithKind(kind)),
		template: template,
		revision: fmt.Sprintf("%s-%.5x", object.GetName(), sha256.Sum256([]byte(template.String()))),
		slots:    map[string]string{},
	}
}

// deployment runs one replica at most: the others would only stand by for a lease.
func (m Manager) deployment(d *appsv1.Deployment) workload {
	w := newWorkload(d, "Deployment", d.Spec.Template)
	if *d.Spec.Replicas > 0 {
		w.slots[d.Name+"-local"] = ""
	}
	w.report = func(ctx context.Context, pods census) error {
		return updateStatus(ctx, m.Client.AppsV1().Deployments(m.Namespace).UpdateStatus, d, &d.Status, appsv1.DeploymentStatus{
			ObservedGeneration: d.Generation,
			Replicas:           pods.all, UpdatedReplicas: pods.current, ReadyReplicas: pods.ready, AvailableReplicas: pods.ready,
		})
	}
	return w
}

func (m Manager) statefulSet(s *appsv1.StatefulSet) workload {
	w := newWorkload(s, "StatefulSet", s.Spec.Template)
	w.onDelete = s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	for ordinal := range *s.Spec.Replicas {
		w.slots[fmt.Sprintf("%s-%d", s.Name, ordinal)] = ""
	}
	w.report = func(ctx context.Context, pods census) error {
		status := appsv1.StatefulSetStatus{
			ObservedGeneration: s.Generation,
			Replicas:           pods.all, UpdatedReplicas: pods.current, ReadyReplicas: pods.ready, AvailableReplicas: pods.ready,
			UpdateRevision: w.revision, CurrentRevision: s.Status.CurrentRevision, CurrentReplicas: pods.all - pods.current,
		}
		if pods.current == pods.all {
			status.CurrentRevision, status.CurrentReplicas = w.revision, pods.all
		}
		return updateStatus(ctx, m.Client.AppsV1().StatefulSets(m.Namespace).UpdateStatus, s, &s.Status, status)
	}
	return w
}

func (m Manager) daemonSet(d *appsv1.DaemonSet, nodes []corev1.Node) workload {
	w := newWorkload(d, "DaemonSet", d.Spec.Template)
	for _, node := range w.eligible(nodes) {
		if m.RunsOn(d.Name, node) {
			w.slots[d.Name+"-"+node] = node
		}
	}
	w.report = func(ctx context.Context, pods census) error {
		return updateStatus(ctx, m.Client.AppsV1().DaemonSets(m.Namespace).UpdateStatus, d, &d.Status, appsv1.DaemonSetStatus{
			ObservedGeneration:     d.Generation,
			DesiredNumberScheduled: int32(len(w.slots)), CurrentNumberScheduled: pods.all, UpdatedNumberScheduled: pods.current,
			NumberReady: pods.ready, NumberAvailable: pods.ready,
		})
	}
	return w
}

// updateStatus sets status, which is a field of object, and writes it if that changed it.
func updateStatus[Object, Status any](
	ctx context.Context, update func(context.Context, Object, metav1.UpdateOptions) (Object, error),
	object Object, status *Status, next Status,
) error {
	if equality.Semantic.DeepEqual(*status, next) {
		return nil
	}
	*status = next
	_, err := update(ctx, object, metav1.UpdateOptions{})
	return err
}
