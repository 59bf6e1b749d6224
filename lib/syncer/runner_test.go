//go:build integration

package syncer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/watch"
)

// heldStore is a runner whose collections last until the test ends them.
type heldStore struct {
	pushing, cutOff atomic.Bool
	// collecting counts the collections under way on all stores.
	collecting *atomic.Int32
	t          *testing.T
	finish     chan error
	reported   chan error
	stop       func()
}

func (s *heldStore) activity() operation.Store { return operation.Store{Pushing: s.pushing.Load()} }

func (s *heldStore) reportCollection(_ time.Time, err error) { s.reported <- err }

func (s *heldStore) collect(ctx context.Context) (_ *v1alpha1.CollectionResult, _ string, err error) {
	assert.EqualValues(s.t, 1, s.collecting.Add(1), "two replicas collect at once")
	defer s.collecting.Add(-1)
	select {
	case err = <-s.finish:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return &v1alpha1.CollectionResult{RemovedManifests: 1}, "", err
}

func (w *world) startRunner(node string, collecting *atomic.Int32) *heldStore {
	s := &heldStore{t: w.t, collecting: collecting, finish: make(chan error), reported: make(chan error, 16)}
	config := rest.CopyConfig(w.plane.Admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if s.cutOff.Load() {
				return nil, errors.New("cut off")
			}
			return next.RoundTrip(request)
		})
	})
	load := func() (*rest.Config, error) { return config, nil }
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	log := slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("node", node)
	running.Go(func() { operate(ctx, watch.NewAPI(load), must(connect(load)), node, s, log) })
	s.stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(s.stop)
	return s
}

func (w *world) operation(name string) (*operations, v1alpha1.RegistryOperation) {
	all := &operations{resource: w.admin.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceOperations))}
	for _, op := range must(all.list(w.t.Context())) {
		if op.Name == name {
			return all, op
		}
	}
	return all, v1alpha1.RegistryOperation{}
}

// hand creates an operation and accepts it for the nodes, as the controller does.
func (w *world) hand(name string, nodes ...string) {
	require.NoError(w.t, w.plane.Apply(w.t.Context(), "{apiVersion: deckhouse.io/v1alpha1, kind: RegistryOperation, metadata: {name: "+name+"}, spec: {type: GarbageCollection}}"))
	c := operation.Cluster{Now: time.Now(), Storage: &v1alpha1.RegistryStorage{}}
	for _, node := range nodes {
		c.Storage.Status.Replicas = append(c.Storage.Status.Replicas, v1alpha1.ReplicaStatus{Node: node})
	}
	all, op := w.operation(name)
	require.NoError(w.t, all.replaceStatus(w.t.Context(), op, c.Advance([]v1alpha1.RegistryOperation{op})[0].Status))
}

// awaitPart waits until a node's phase and reason read as want, such as "Waiting/Turn".
func (w *world) awaitPart(name, node, want string) (entry v1alpha1.OperationReplica) {
	w.t.Helper()
	w.eventually(func(context.Context) error {
		_, op := w.operation(name)
		if entry = *operation.Entry(op.Status, node); string(entry.Phase)+"/"+entry.Reason != want {
			return fmt.Errorf("in %s, %+v is not %s", name, entry, want)
		}
		return nil
	})
	return entry
}

func TestRunnersTakeTurns(t *testing.T) {
	t.Parallel()
	ctx, w := t.Context(), newWorld(t)
	var collecting atomic.Int32
	a, b := w.startRunner("a", &collecting), w.startRunner("b", &collecting)
	all, _ := w.operation("")
	// start hands out an operation in which a collects while b is queued.
	start := func(name string) {
		b.pushing.Store(true)
		w.hand(name, "a", "b")
		w.awaitPart(name, "a", "Running/")
		w.awaitPart(name, "b", "Waiting/Pushing")
		b.pushing.Store(false)
		w.awaitPart(name, "b", "Waiting/Turn")
	}

	t.Log("a turn is given back when a push has started meanwhile")
	start("turns")
	b.pushing.Store(true)
	a.finish <- nil
	require.NoError(t, <-a.reported)
	w.awaitPart("turns", "b", "Waiting/Pushing")
	w.eventually(func(ctx context.Context) error {
		if holder := *must(w.admin.leases.Leases(platform.Namespace).Get(ctx, platform.CollectionLease, metav1.GetOptions{})).Spec.HolderIdentity; holder != "" {
			return errors.New(holder + " holds the lease")
		}
		return nil
	})
	b.pushing.Store(false)
	b.finish <- errors.New("the sweep failed")
	require.EqualError(t, <-b.reported, "the sweep failed")
	assert.Equal(t, "the sweep failed", w.awaitPart("turns", "b", "Failed/OperationFailed").Message)
	assert.EqualValues(t, 1, w.awaitPart("turns", "a", "Succeeded/").GarbageCollection.RemovedManifests)

	t.Log("a write from a stale read is refused")
	_, stale := w.operation("turns")
	must(all.resource.Patch(ctx, "turns", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{}))
	require.ErrorContains(t, all.replaceStatus(ctx, stale, v1alpha1.RegistryOperationStatus{}), "has been modified")
	ref := kube.Ref{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindOperation, Name: "turns"}
	err := must(kube.NewClient(w.plane.Admin)).Write(ctx, kube.ReplaceStatus(ref, stale.ResourceVersion, stale.Status))
	require.True(t, apierrors.IsConflict(err), "the controller's too, and not with %v", err)

	t.Log("the label stops who runs, and who waits")
	start("canceled")
	must(all.resource.Patch(ctx, "canceled", types.MergePatchType, []byte(`{"metadata":{"labels":{"`+v1alpha1.CancelLabel+`":"true"}}}`), metav1.PatchOptions{}))
	require.ErrorIs(t, <-a.reported, errStopped)
	assert.NotNil(t, w.awaitPart("canceled", "a", "Canceled/Canceled").GarbageCollection, "what was removed is reported")
	assert.Nil(t, w.awaitPart("canceled", "b", "Canceled/Canceled").StartedAt)

	t.Log("deletion lets who runs finish, and the next operation waits for that")
	start("deleted")
	require.NoError(t, all.resource.Delete(ctx, "deleted", metav1.DeleteOptions{}))
	b.pushing.Store(true)
	w.hand("next", "b")
	w.awaitPart("next", "b", "Waiting/Pushing")
	b.pushing.Store(false)
	w.awaitPart("next", "b", "Waiting/Turn")
	require.Empty(t, a.reported)
	a.finish <- nil
	require.NoError(t, <-a.reported)
	b.finish <- nil
	require.NoError(t, <-b.reported)
	w.awaitPart("next", "b", "Succeeded/")

	t.Log("one that is cut off stops before the lease passes on, and reports when it can")
	start("cut")
	a.cutOff.Store(true)
	w.awaitPart("cut", "b", "Running/")
	require.ErrorIs(t, <-a.reported, errTurnLost)
	a.cutOff.Store(false)
	w.awaitPart("cut", "a", "Failed/OperationFailed")

	t.Log("one that shuts down stops too")
	b.stop()
	require.ErrorIs(t, <-b.reported, errTurnLost)
	w.startRunner("b", &collecting)
	w.awaitPart("cut", "b", "Failed/OperationFailed")
}
