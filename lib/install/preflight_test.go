package install

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func soundCluster() facts {
	known := facts{kubernetes: "v1.29.0-eks-1", clusterAdmin: true, architectures: []string{"amd64"}}
	for i := range 7 {
		known.nodes = append(known.nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)},
			Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: "amd64", ContainerRuntimeVersion: "containerd://1.6.20~ds1",
			}},
		})
	}
	known.nodes[0].Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	return known
}

func TestChecks(t *testing.T) {
	assert.Empty(t, soundCluster().check())
	for name, test := range map[string]struct {
		spoil func(*facts)
		fatal bool
		text  string
	}{
		"old Kubernetes":    {func(f *facts) { f.kubernetes = "v1.28.9" }, true, "older than 1.29"},
		"too few rights":    {func(f *facts) { f.clusterAdmin = false }, true, "cluster-admin"},
		"Deckhouse":         {func(f *facts) { f.deckhouse = true }, true, "Deckhouse"},
		"no nodes":          {func(f *facts) { f.nodes = nil }, true, "no nodes"},
		"hidden masters":    {func(f *facts) { f.nodes[0].Labels = nil }, false, "storage.nodeSelector"},
		"one CRI-O node":    {func(f *facts) { f.nodes[1].Status.NodeInfo.ContainerRuntimeVersion = "cri-o://1.30.0" }, false, "lack: n1"},
		"an old containerd": {func(f *facts) { f.nodes[2].Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.5.9" }, false, "lack: n2"},
		"one Windows node":  {func(f *facts) { f.nodes[3].Status.NodeInfo.OperatingSystem = "windows" }, false, "lack: n3"},
		"images for no node": {func(f *facts) { f.architectures = []string{"arm64"} }, true,
			"architecture of these nodes: n0, n1, n2, n3, n4 and 2 more"},
	} {
		t.Run(name, func(t *testing.T) {
			known := soundCluster()
			test.spoil(&known)
			if found := known.check(); assert.Len(t, found, 1) {
				assert.Equal(t, test.fatal, found[0].fatal)
				assert.Contains(t, found[0].text, test.text)
			}
		})
	}
}

func TestOperatorPendingNamesTheObstacle(t *testing.T) {
	ready := appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1}}
	assert.Empty(t, operatorPending(ready, nil))
	ready.Generation++
	assert.Equal(t, "the operator to start", operatorPending(ready, nil), "the status is of the previous version")

	pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: "n0"}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "unknown authority"}},
	}}}}
	assert.Equal(t, "the operator: ErrImagePull on n0: unknown authority", operatorPending(appsv1.Deployment{}, []corev1.Pod{pod}))
}
