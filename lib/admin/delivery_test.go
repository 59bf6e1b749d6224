package admin

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/bundle"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/push"
)

// replicaSet stands for the API server and the replicas.
type replicaSet struct {
	client.Client
	leader string
	// holdsFrom has the ready replicas, and when each has the image.
	holdsFrom map[string]time.Time
	status    []v1alpha1.ReplicaStatus
}

func (r *replicaSet) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch object := into.(type) {
	case *coordinationv1.Lease:
		object.Spec.HolderIdentity = &r.leader
	case *v1alpha1.RegistryStorage:
		object.Status.Replicas = r.status
	}
	return nil
}

func (r *replicaSet) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	pods := into.(*corev1.PodList)
	for node := range r.holdsFrom {
		pods.Items = append(pods.Items, corev1.Pod{
			Spec:   corev1.PodSpec{NodeName: node},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	return nil
}

func (r *replicaSet) RoundTrip(request *http.Request) (*http.Response, error) {
	var report holdings.Report
	if !time.Now().Before(r.holdsFrom[request.URL.Host]) {
		report.Images = []holdings.Image{{Repository: "app", Digest: digest.FromString("app"), Whole: true, Pushed: true}}
	}
	reply := httptest.NewRecorder()
	err := json.NewEncoder(reply).Encode(report)
	return reply.Result(), err
}

func TestDeliveryEnds(t *testing.T) {
	const never, soon, slowly = 24 * time.Hour, fullPatience / 2, 10 * fullPatience
	type delays = map[string]time.Duration
	full := []v1alpha1.ReplicaStatus{{Node: "b", Store: &v1alpha1.StoreStatus{Reason: v1alpha1.ReserveExhausted}}}
	tooSmall := []v1alpha1.ReplicaStatus{{Node: "b", Error: "BudgetExhausted: no room"}}
	// The first push went to a.
	for name, test := range map[string]struct {
		leader string
		ready  delays
		status []v1alpha1.ReplicaStatus
		pushes int64
		cause  string
	}{
		"a slow follower":            {"a", delays{"a": 0, "b": slowly}, []v1alpha1.ReplicaStatus{{Node: "b", Error: "timeout"}}, 1, ""},
		"the leader is lost":         {"b", delays{"b": never, "c": never}, nil, 2, ""},
		"the old leader is still up": {"b", delays{"a": 0, "b": slowly}, nil, 1, ""},
		"removed meanwhile":          {"a", delays{"a": never, "b": never}, nil, 1, "a no longer has all of it"},
		"a full follower":            {"a", delays{"a": 0, "b": never, "c": slowly}, full, 1, "copied to b (ReserveExhausted);"},
		"a small follower":           {"a", delays{"a": 0, "b": never}, tooSmall, 1, "b (BudgetExhausted: no room)"},
		"a follower that gets room":  {"a", delays{"a": 0, "b": soon}, full, 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				set := &replicaSet{leader: test.leader, holdsFrom: map[string]time.Time{}, status: test.status}
				for node, delay := range test.ready {
					set.holdsFrom[node] = time.Now().Add(delay)
				}
				transport := &http.Transport{TLSNextProto: map[string]func(string, *tls.Conn) http.RoundTripper{}}
				transport.RegisterProtocol("https", set)
				store := &Store{Cluster: &Cluster{API: set, Say: func(string) {}}, transport: transport}
				var pushes int64
				delivery, holders, err := store.Deliver(ctx, func() (Delivery, error) {
					sent := push.Result{SentBytes: 1, Images: []bundle.Image{{Repository: "app", Manifest: &bundle.Manifest{Digest: digest.FromString("app")}}}}
					if pushes++; pushes == 1 {
						return Delivery{sent, "a"}, nil
					}
					for node := range set.holdsFrom {
						set.holdsFrom[node] = time.Now()
					}
					return Delivery{sent, set.leader}, nil
				})
				require.NoError(t, ctx.Err(), "it never ended")
				assert.Equal(t, test.pushes, pushes)
				assert.Equal(t, pushes, delivery.SentBytes)
				if test.cause != "" {
					assert.ErrorContains(t, err, test.cause)
				} else if assert.NoError(t, err) {
					assert.Len(t, holders, len(test.ready))
				}
			})
		})
	}
}

func TestAPushThatMetTwoLeadersHasNoSoleOne(t *testing.T) {
	set := &replicaSet{}
	port := &WritePort{cluster: &Cluster{API: set}}
	for _, step := range []struct{ leader, sole string }{{"a", "a"}, {"a", "a"}, {"b", ""}, {"a", ""}} {
		set.leader, port.readAt = step.leader, time.Time{}
		_, err := port.currentLeader(t.Context())
		require.NoError(t, err)
		assert.Equal(t, step.sole, port.soleLeader())
	}
}
