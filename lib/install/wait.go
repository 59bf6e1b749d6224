package install

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/await"
	"example.com/registry/lib/platform"
)

// AwaitOperator returns once the operator runs as it was last applied.
func (i *Installer) AwaitOperator(ctx context.Context) error {
	return await.Until(ctx, i.Say, func(ctx context.Context) (string, error) {
		var operator appsv1.Deployment
		if err := i.Cluster.Get(ctx, inNamespace(platform.OperatorWorkload), &operator); err != nil {
			return "", err
		}
		pods, err := i.operatorPods(ctx)
		return operatorPending(operator, pods), err
	})
}

func (i *Installer) operatorPods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := i.Cluster.List(ctx, &pods, client.InNamespace(platform.Namespace),
		client.MatchingLabels{platform.AppLabel: platform.OperatorWorkload})
	return pods.Items, err
}

// operatorPending names what keeps the operator from being rolled out, or nothing.
func operatorPending(operator appsv1.Deployment, pods []corev1.Pod) string {
	status := operator.Status
	if status.ObservedGeneration >= operator.Generation && status.Replicas == 1 && status.UpdatedReplicas == 1 && status.ReadyReplicas == 1 {
		return ""
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return "the operator's pod to be created: " + condition.Message
		}
	}
	for _, pod := range pods {
		if obstacle := podObstacle(pod); obstacle != "" {
			return "the operator: " + obstacle
		}
	}
	return "the operator to start"
}

func podObstacle(pod corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting := container.State.Waiting
		if waiting == nil || waiting.Message == "" {
			continue
		}
		cause := waiting.Message
		if crash := container.LastTerminationState.Terminated; crash != nil {
			cause = cmp.Or(crash.Message, cause)
		}
		return fmt.Sprintf("%s on %s: %s", waiting.Reason, pod.Spec.NodeName, cause)
	}
	return ""
}
