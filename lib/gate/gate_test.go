package gate_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/usage"
)

// safe returns two full replicas under an upstream that could go.
func safe() *gate.View {
	started := metav1.NewTime(time.Unix(1e9, 0))
	v := &gate.View{Holder: "m0", Usage: &usage.Summary{}}
	v.Spec = v1alpha1.RegistryStorageSpec{Upstream: &v1alpha1.MirroredEndpoint{}, Source: &v1alpha1.Source{Images: []string{"a:1"}, ExpectedDigests: 2}}
	for _, node := range []string{"m0", "m1"} {
		v.Pods = append(v.Pods, gate.Pod{Node: node, Ready: true, StartedAt: started.Add(time.Millisecond)})
		v.Replicas = append(v.Replicas, v1alpha1.ReplicaStatus{
			Node: node, Full: true, TotalDigests: 2, SyncerStartedAt: &started, Store: &v1alpha1.StoreStatus{Writable: true},
			VerifiedSet: v.Spec.SetFingerprint(), InUseSet: v.Spec.InUseFingerprint(),
		})
	}
	return v
}

func TestStatus(t *testing.T) {
	type view = *gate.View
	// The phase, then the reasons of StorageConverged, AirGapReady, StoreWritable and Replicated, then
	// whether the references were counted.
	for want, change := range map[string]func(v view){
		"Ready Converged Safe Writable Replicated true":                    func(view) {},
		"Ready FillInProgress Safe Writable Replicated true":               func(v view) { v.Replicas = v.Replicas[:1] },
		"Ready Converged Safe BudgetExhausted Replicated true":             func(v view) { v.Replicas[1].Store = &v1alpha1.StoreStatus{Reason: v1alpha1.BudgetExhausted} },
		"Ready Converged Safe Writable SingleCopy true":                    func(v view) { v.Replicas[0].SingleCopyImages = 1 },
		"Idle FillInProgress NoLeader NotMeasured Replicated false":        func(v view) { v.Replicas = nil },
		"Idle Converged SetEmpty Writable Replicated false":                func(v view) { v.Spec.Source = nil },
		"Verifying FillInProgress SetUnknown Writable Replicated false":    func(v view) { v.Spec.Set.Error = "bad" },
		"Verifying FillInProgress SetChanged Writable Replicated false":    func(v view) { v.Spec.Set.Platform = "v1" },
		"Verifying FillInProgress NotVerified Writable Replicated false":   func(v view) { v.Pods[0].StartedAt = v.Pods[0].StartedAt.Add(time.Second) },
		"Filling FillInProgress SetIncomplete Writable Replicated false":   func(v view) { v.Replicas[0].Full = false },
		"Failed FillFailed LeaderFailed Writable Replicated false":         func(v view) { v.Replicas[0].HealthError = "down" },
		"Ready Converged TooFewDigests Writable Replicated true":           func(v view) { v.Replicas[0].TotalDigests = 1 },
		"Ready Converged NotCounted Writable Replicated false":             func(v view) { v.Usage = nil },
		"Ready Converged ImagesInUseMissing Writable Replicated true":      func(v view) { v.Spec.ImagesInUse = []string{"b:1"} },
		"Ready FillInProgress UpstreamReferenced Writable Replicated true": func(v view) { v.Spec.AirGapRequested, v.Usage.Upstream.Count = true, 1 },
		// What gates the transition never makes a working air gap unhealthy.
		"Ready Converged AirGap Writable Replicated false": func(v view) {
			v.Spec.Upstream, v.Spec.AirGapRequested, v.Spec.ImagesInUse, v.Replicas[0].TotalDigests = nil, true, []string{"b:1"}, 1
		},
	} {
		v := safe()
		change(v)
		status := v.Status()
		got := string(status.Phase)
		for _, condition := range status.Conditions {
			got += " " + condition.Reason
		}
		require.Equal(t, want, fmt.Sprintf("%s %t", got, status.UpstreamReferences != nil))
		require.Equal(t, status.Conditions[1].Reason == gate.ReasonSafe, status.SafeToDropUpstream, want)
	}
}

func TestCachedImagesDoNotMakeUpForARaisedExpectation(t *testing.T) {
	v := safe()
	v.Spec.Source = &v1alpha1.Source{ExpectedDigests: 2}
	leader := &v.Replicas[0]
	leader.VerifiedSet, leader.VerifiedDigests, leader.TotalDigests = v.Spec.SetFingerprint(), 2, 500
	require.Equal(t, gate.ReasonSafe, gate.Decide(*v, gate.Checks()).Reason)
	v.Spec.Source.ExpectedDigests = 459
	require.Equal(t, gate.ReasonTooFewDigests, gate.Decide(*v, gate.Checks()).Reason)
}
