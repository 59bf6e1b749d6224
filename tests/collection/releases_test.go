//go:build integration

package collection

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/process"
)

// A release has ownImages that no other has, and two that all have. The budget is half a release above three.
const (
	ownImages   = 12
	imageSize   = 64 << 10
	releaseSize = ownImages * imageSize
	budget      = 3*releaseSize + releaseSize/2
)

func version(n int) string { return fmt.Sprintf("v1.%d.0", 7+n) }

func (s *scene) release(n int) fixture.Bundle {
	if s.releases[n] == nil {
		s.releases[n] = fixture.Release(version(n), fixture.Components{Images: ownImages + 2, Unchanged: 2, ImageSize: imageSize})
	}
	return s.releases[n]
}

// needed is the platform image and all that it lists.
func (s *scene) needed(n int) fixture.Bundle { return s.release(n)[:3+ownImages] }

// own is what goes with a release.
func (s *scene) own(n int) fixture.Bundle { return slices.Concat(s.needed(n)[:1], s.needed(n)[3:]) }

func TestFiveReleasesInRoomForThree(t *testing.T) {
	started := time.Now()
	s := &scene{t: t, ctx: t.Context(), stores: map[string]local.Endpoint{}, releases: map[int]fixture.Bundle{}}
	s.Cluster = local.NewWith(t, local.Options{Args: map[string][]string{platform.SyncerContainer: {"--write-protection=1s", "--push-quiet=1s"}}})
	require.NoError(t, s.Apply(s.ctx, fixture.DeckhouseCRDs()))
	s.configure(true)
	require.NoError(t, s.AwaitCache(s.ctx))
	stores, err := s.StoreEndpoints(s.ctx)
	require.NoError(t, err)
	for i, node := range s.Nodes {
		s.stores[node.Name] = stores[i]
	}

	for n := 1; n <= 5; n++ {
		t.Logf("release %d, after %s", n, time.Since(started).Round(time.Second))
		if n == 4 {
			s.configure(false)
		}
		s.push(s.release(n))
		before := s.measure()
		s.deploy(n)
		switch n {
		case 1, 2, 3:
			s.collectsByItself(n, before)
		case 4:
			s.cancelThenFinish(n)
		case 5:
			s.killThenFinish(n)
		}
		for _, node := range s.Nodes {
			assert.LessOrEqual(t, before[node.Name].bytes, int64(budget))
			assert.Less(t, s.measure()[node.Name].bytes, int64(budget-releaseSize), "there is room for the next release")
			s.requireKept(node, n)
			if n > 2 {
				s.requireGone(node, n-2)
			}
		}
	}
	byModule := slices.DeleteFunc(s.operations(t), func(op v1alpha1.RegistryOperation) bool { return op.Spec.Cause == "" })
	assert.Len(t, byModule, 3, "one for each set that came while the triggers were on")
	s.eventually(func(t *assert.CollectT) {
		for _, replica := range s.storage(t).Status.Replicas {
			require.NotNil(t, replica.CollectedAt)
			require.Empty(t, replica.CollectionError)
		}
	})
}

// configure asks for an air-gapped cache, with a schedule that is half a day away.
func (s *scene) configure(triggers bool) {
	require.NoError(s.t, s.ApplyModuleConfig(s.ctx, true, fmt.Sprintf(
		`{mode: Managed, storage: {cache: true, size: "%d", reserve: 64Mi, source: {expectedDigests: 1}, garbageCollection: {enabled: %t, schedule: "0 %d * * *"}}}`,
		budget, triggers, (time.Now().UTC().Hour()+12)%24)))
	s.eventually(func(t *assert.CollectT) { require.Equal(t, triggers, s.storage(t).Spec.GarbageCollection.IsEnabled()) })
}

// deploy takes the steps in Deckhouse's order, and waits until every replica has verified the new set.
func (s *scene) deploy(n int) {
	require.NoError(s.t, s.Apply(s.ctx, fixture.DeckhouseRelease(version(n), "Deployed")))
	if n > 1 {
		require.NoError(s.t, s.Apply(s.ctx, fixture.DeckhouseRelease(version(n-1), "Superseded")))
	}
	s.eventually(func(t *assert.CollectT) {
		storage := s.storage(t)
		require.Equal(t, version(n), storage.Spec.Set.Platform)
		require.True(t, n == 1 || storage.Spec.Set.PreviousPlatform == version(n-1))
		require.True(t, storage.Status.AllReplicasFull, "%+v", storage.Status)
	})
}

func (s *scene) requireKept(node *kubelet.Kubelet, deployed int) {
	s.t.Helper()
	for n := max(1, deployed-1); n <= deployed; n++ {
		for _, image := range s.needed(n) {
			require.FileExists(s.t, revision(node, image))
		}
		require.NoError(s.t, s.needed(n).Verify(s.ctx, s.stores[node.Name].Target()))
	}
}

func (s *scene) requireGone(node *kubelet.Kubelet, n int) {
	s.t.Helper()
	for _, image := range s.own(n) {
		require.NoFileExists(s.t, revision(node, image))
	}
}

func (s *scene) collectsByItself(n int, before map[string]disk) {
	var op v1alpha1.RegistryOperation
	s.eventually(func(t *assert.CollectT) {
		all := s.operations(t)
		i := slices.IndexFunc(all, func(op v1alpha1.RegistryOperation) bool { return strings.Contains(op.Spec.Cause, version(n)) })
		require.GreaterOrEqual(t, i, 0)
		op = all[i]
	})
	s.awaitEnd(&op, operation.ReasonCompleted)
	if n < 3 {
		require.Empty(s.t, op.Status.GarbageCollection.RemovedVersions)
		return
	}
	require.Equal(s.t, []string{version(n - 2)}, op.Status.GarbageCollection.RemovedVersions)
	after, total := s.measure(), int64(0)
	for _, entry := range op.Status.Replicas {
		was, is := before[entry.Node], after[entry.Node]
		require.Equal(s.t, disk{was.blobs - is.blobs, was.bytes - is.bytes}, disk{*entry.GarbageCollection.RemovedBlobs, *entry.GarbageCollection.ReclaimedBytes})
		total += was.bytes - is.bytes
	}
	require.Equal(s.t, total, *op.Status.GarbageCollection.ReclaimedBytes)
}

// cancelThenFinish cancels an operation that waits for a replica which is down. That one comes back with
// the old release, and the others do not take it from there.
func (s *scene) cancelThenFinish(n int) {
	t, absent := s.t, s.follower()
	require.NoError(t, s.Process(absent.Name).Down())
	op := s.startByHand()
	s.await(op, func(status v1alpha1.RegistryOperationStatus) bool {
		return status.Message == "2 of 3 replicas have finished"
	})
	s.awaitEnd(s.startByHand(), operation.ReasonAnotherActive)
	require.NoError(t, s.Client.Patch(s.ctx, op, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"`+v1alpha1.CancelLabel+`":"true"}}}`))))
	s.awaitEnd(op, operation.ReasonCanceled)
	require.Equal(t, v1alpha1.ReplicaCanceled, operation.Entry(op.Status, absent.Name).Phase)

	require.NoError(t, s.Process(absent.Name).Up())
	s.push(fixture.Bundle{{Repository: "marker", Tag: "1", Content: fixture.Image("marker", 100)}})
	plan := s.plan(absent)
	require.Equal(t, []string{version(n - 2)}, plan.RemovedVersions)
	require.GreaterOrEqual(t, plan.ReclaimableBytes, int64(releaseSize))
	require.FileExists(t, revision(absent, s.own(n - 2)[0]), "neither the canceled operation nor the plan removes anything")

	op = s.startByHand()
	s.awaitEnd(op, operation.ReasonCompleted)
	for _, entry := range op.Status.Replicas {
		require.Equal(t, entry.Node == absent.Name, *entry.GarbageCollection.ReclaimedBytes >= imageSize, "%+v", entry)
	}
}

// withholdSuccess has the API server refuse a node's report of success. A collection this small takes
// milliseconds, and must not be over for the operation before the test has killed it.
const withholdSuccess = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: withhold}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [deckhouse.io], apiVersions: ["*"], operations: [UPDATE], resources: [registryoperations/status]}]
  validations:
    - expression: "object.metadata.name != 'killed' || !has(object.status.replicas) || !object.status.replicas.exists(r, r.node == '%s' && r.phase == 'Succeeded')"
    - expression: "!has(object.status.message) || object.status.message != 'probe'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: withhold}
spec: {policyName: withhold, validationActions: [Deny]}
`

// killThenFinish kills a replica as soon as it has removed its first manifest, and the controller with it.
func (s *scene) killThenFinish(n int) {
	t, victim := s.t, s.follower()
	require.NoError(t, s.Apply(s.ctx, fmt.Sprintf(withholdSuccess, victim.Name)))
	s.eventually(func(t *assert.CollectT) {
		probe := client.RawPatch(types.MergePatchType, []byte(`{"status":{"message":"probe"}}`))
		require.ErrorContains(t, s.Client.Status().Patch(s.ctx, &s.operations(t)[0], probe, client.DryRunAll), "withhold")
	})
	first, before := revision(victim, s.own(n - 2)[0]), s.measure()[victim.Name]
	op := &v1alpha1.RegistryOperation{ObjectMeta: metav1.ObjectMeta{Name: "killed"}, Spec: v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection}}
	require.NoError(t, s.Client.Create(s.ctx, op))
	require.Eventually(t, func() bool { _, err := os.Stat(first); return err != nil }, process.Patience, 200*time.Microsecond)
	require.NoError(t, s.Process(victim.Name).Down())
	require.NoError(t, s.Process(local.Controller).Down())
	require.NoError(t, s.Process(local.Controller).Up())
	require.NoError(t, s.Process(victim.Name).Up())

	s.awaitEnd(op, operation.ReasonReplicaFailed)
	t.Logf("%s was killed after it had swept %d blobs", victim.Name, before.blobs-s.measure()[victim.Name].blobs)
	for _, entry := range op.Status.Replicas {
		if entry.Node == victim.Name {
			require.Equal(t, operation.ReasonOperationFailed, entry.Reason)
		} else {
			require.Equal(t, v1alpha1.ReplicaSucceeded, entry.Phase, entry.Message)
		}
	}
	s.eventually(func(t *assert.CollectT) {
		require.Equal(t, operation.Interrupted, s.storage(t).Status.Replica(victim.Name).CollectionError)
	})
	s.requireKept(victim, n)
	s.awaitEnd(s.startByHand(), operation.ReasonCompleted)
}
