package overview_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
)

func holds(types ...string) (conditions []v1alpha1.Condition) {
	for _, kind := range types {
		conditions = append(conditions, v1alpha1.NewCondition(kind, true, "Fine", ""))
	}
	return conditions
}

// airGapped is a healthy cluster that has reached every goal.
func airGapped(nodes int) overview.Observed {
	o := overview.Observed{Settings: overview.Settings{Exists: true, Managed: true}, Config: &v1alpha1.RegistryConfig{}, Storage: &v1alpha1.RegistryStorage{}}
	o.Config.Status.Conditions = holds(v1alpha1.ConditionValid, v1alpha1.ConditionUpstreamValid, v1alpha1.ConditionStorageConverged)
	o.Storage.Status = v1alpha1.RegistryStorageStatus{Authoritative: true, Conditions: holds(v1alpha1.ConditionAirGapReady), Replicas: []v1alpha1.ReplicaStatus{{Node: "n0"}}}
	for i := range nodes {
		name := metav1.ObjectMeta{Name: fmt.Sprint("n", i)}
		o.Machines = append(o.Machines, corev1.Node{ObjectMeta: name, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}})
		o.Agents = append(o.Agents, v1alpha1.RegistryNode{
			ObjectMeta: name,
			Spec:       v1alpha1.RegistryNodeSpec{Backends: []v1alpha1.Backend{{Name: v1alpha1.BackendStorage}}},
			Status:     v1alpha1.RegistryNodeStatus{Reconciled: true, ProxyListening: true, ActiveBackends: []string{"Storage"}, Conditions: holds(v1alpha1.ConditionReconciled)},
		})
	}
	return o
}

func podOf(app, node string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{platform.AppLabel: app}}, Spec: corev1.PodSpec{NodeName: node}}
}

func TestFindingsAndGoals(t *testing.T) {
	type observed = overview.Observed
	all := []overview.Goal{overview.Converged, overview.Replicated, overview.AirGapped}
	settled := []overview.Goal{overview.Converged, overview.AirGapped}
	for name, test := range map[string]struct {
		change  func(*observed)
		finding string
		held    []overview.Goal
	}{
		"healthy":          {func(*observed) {}, "", nil},
		"settings unseen":  {func(o *observed) { o.Settings.Unrendered = true }, "Progress ModuleConfig/registry: NotSeenYet", all},
		"settings refused": {func(o *observed) { o.Settings.Refusal = "mode" }, "Problem ModuleConfig/registry: InvalidSpec", all},
		"spec unseen":      {func(o *observed) { o.Config.Generation++ }, "Progress RegistryConfig/registry: NotSeenYet", all},
		"set incomplete":   {func(o *observed) { o.Storage.Spec.NeedSync = true }, "", []overview.Goal{overview.Replicated}},
		"upstream held":    {func(o *observed) { o.Storage.Status.Authoritative = false }, "", []overview.Goal{overview.AirGapped}},
		"layout has the upstream": {func(o *observed) {
			o.Agents[1].Spec.Backends = append(o.Agents[1].Spec.Backends, v1alpha1.Backend{Name: v1alpha1.BackendUpstream})
		}, "Notice Node/n1: BackendFailing", []overview.Goal{overview.AirGapped}},
		"no source works": {func(o *observed) { o.Agents[1].Status.ActiveBackends = nil }, "Problem Node/n1: BackendFailing", settled},
		"agent behind":    {func(o *observed) { o.Agents[1].Generation++ }, "Progress Node/n1: NotSeenYet", settled},
		"agent behind on a dead node": {func(o *observed) {
			o.Agents[1].Generation, o.Machines[1].Status.Conditions = 1, nil
		}, "Notice Node/n1: NodeNotReady", nil},
		"agent being installed": {func(o *observed) {
			o.Agents[1].Status, o.Pods = v1alpha1.RegistryNodeStatus{}, []corev1.Pod{podOf(platform.InstallerWorkload, "n1")}
		}, "Progress Node/n1: NoAgent", settled},
		"node that gets no agent": {func(o *observed) { o.Agents[1].Status = v1alpha1.RegistryNodeStatus{} }, "Notice Node/n1: NoAgent", nil},
		"replica starting":        {func(o *observed) { o.Pods = []corev1.Pod{podOf(platform.StoreWorkload, "n1")} }, "Progress registry-storage on n1: PodNotReady", settled},
		"replica in no layout": {func(o *observed) {
			o.Config.Spec.Storage.Cache, o.Storage.Status.Replicas[0].Address = true, "10.0.0.1:4281"
		}, "Progress Replica/n0: NotSeenYet", settled},
		"disk full": {func(o *observed) {
			o.Storage.Status.Replicas[0].Store = &v1alpha1.StoreStatus{Reason: v1alpha1.ReserveExhausted, ReserveBytes: 3 << 29}
		}, "Problem Replica/n0: ReserveExhausted: The store is full: its filesystem is down to the reserve of 1.5Gi", settled},
		"route rejected": {func(o *observed) {
			o.Upstreams = []v1alpha1.RegistryUpstream{{ObjectMeta: metav1.ObjectMeta{Name: "late"}}}
		}, "Problem RegistryUpstream/late", nil},
	} {
		t.Run(name, func(t *testing.T) {
			o := airGapped(2)
			test.change(&o)
			listed := ""
			for _, finding := range overview.Of(o).Findings {
				listed += fmt.Sprintln(finding.Severity, finding)
			}
			assert.Contains(t, listed, test.finding)
			assert.Equal(t, test.finding == "", listed == "", listed)
			var held []overview.Goal
			for _, goal := range all {
				if goal.Pending(o) != "" {
					held = append(held, goal)
				}
			}
			assert.Equal(t, test.held, held)
		})
	}
}

func TestAThousandLaggingNodesMakeOneLine(t *testing.T) {
	o := airGapped(1000)
	for i := range o.Agents {
		o.Agents[i].Generation++
	}
	findings := overview.Of(o).Findings
	require.Len(t, findings, 1)
	assert.Equal(t, "Node/n0, n1, n2, n3, n4 and 995 more", findings[0].Subject)
}

func TestNoCredentialIsCopied(t *testing.T) {
	o := airGapped(1)
	o.Storage.Spec.Auth = "hunter2"
	o.Config.Spec.Primary.Upstream = &v1alpha1.Upstream{Registry: v1alpha1.Registry{
		Address: v1alpha1.Address{Host: "user:hunter2@registry.test"}, Auth: &v1alpha1.Credentials{Password: "hunter2"},
	}}
	pod := podOf(platform.StoreWorkload, "n0")
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Image: "a:1", State: corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "GET https://cdn.test/blob?signature=hunter2"},
	}}}
	o.Pods, o.Starting = []corev1.Pod{pod}, []corev1.Pod{pod}
	status := overview.Of(o)
	require.Len(t, status.FailingPulls, 1)
	encoded, err := json.Marshal(status)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), "hunter2")
}

func TestParseGoal(t *testing.T) {
	for typed, want := range map[string]overview.Goal{"AirGap": overview.AirGapped, " air_gap\r": overview.AirGapped, "condition=Converged": overview.Converged} {
		got, err := overview.ParseGoal(typed)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
