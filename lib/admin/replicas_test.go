package admin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/platform"
)

// Were it left out, one copy would pass for full replication.
func TestAReplicaWithNoNodeIsNotReady(t *testing.T) {
	store := map[string]string{platform.AppLabel: platform.StoreWorkload}
	cluster := admin.Cluster{API: podsOnly{pods: []corev1.Pod{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "store-0", Labels: store},
			Spec:       corev1.PodSpec{NodeName: "n0"},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		},
		{ObjectMeta: metav1.ObjectMeta{Name: "store-1", Labels: store}, Spec: corev1.PodSpec{NodeName: "n1"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "store-2", Labels: store}},
	}}}
	ready, unready, err := cluster.Replicas(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"n0"}, ready)
	assert.Equal(t, []string{"n1", "store-2 (no node)"}, unready)
}
