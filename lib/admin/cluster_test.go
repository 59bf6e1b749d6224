package admin_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/overview"
)

// podsOnly is a cluster with nothing but pods. Its pages hold one at most.
type podsOnly struct {
	client.Client
	pods []corev1.Pod
}

func (podsOnly) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (c podsOnly) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	list, ofPods := into.(*corev1.PodList)
	if !ofPods {
		return nil
	}
	asked := (&client.ListOptions{LabelSelector: labels.Everything(), FieldSelector: fields.Everything()}).ApplyOptions(options)
	from, _ := strconv.Atoi(asked.Continue)
	for i, pod := range c.pods[from:] {
		if asked.Limit > 0 && i == 1 {
			list.Continue = strconv.Itoa(from + 1)
			break
		}
		if asked.LabelSelector.Matches(labels.Set(pod.Labels)) && asked.FieldSelector.Matches(fields.Set{"status.phase": string(pod.Status.Phase)}) {
			list.Items = append(list.Items, pod)
		}
	}
	return nil
}

func TestAContainerThatCannotRestartIsAFailingPull(t *testing.T) {
	pod := func(name string, phase corev1.PodPhase, reason string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
			Spec:       corev1.PodSpec{NodeName: "n0", Containers: []corev1.Container{{Name: "main", Image: "app:new"}}},
			Status: corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{
				{Name: "main", Image: "app:old", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}},
			}},
		}
	}
	cluster := admin.Cluster{API: podsOnly{pods: []corev1.Pod{
		pod("starting", corev1.PodPending, "ErrImagePull"),
		pod("crashing", corev1.PodRunning, "CrashLoopBackOff"),
		pod("restarting", corev1.PodRunning, "ImagePullBackOff"),
	}}}
	observed, err := cluster.ObserveAllPulls(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []overview.FailingPull{{Image: "app:new", Pods: []string{"shop/starting", "shop/restarting"}, Node: "n0"}}, overview.Of(observed).FailingPulls)
}
