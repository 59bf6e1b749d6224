//go:build integration

package collection

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
)

type scene struct {
	*local.Cluster
	t   *testing.T
	ctx context.Context
	// stores are the read listeners, by node.
	stores   map[string]local.Endpoint
	releases map[int]fixture.Bundle
}

func (s *scene) eventually(check func(t *assert.CollectT)) {
	s.t.Helper()
	require.EventuallyWithT(s.t, check, process.Patience, 100*time.Millisecond)
}

func (s *scene) storage(t require.TestingT) (storage v1alpha1.RegistryStorage) {
	require.NoError(t, s.Client.Get(s.ctx, client.ObjectKey{Name: platform.Module}, &storage))
	return storage
}

// follower returns a node whose loss costs no election.
func (s *scene) follower() *kubelet.Kubelet {
	leader := s.storage(s.t).Status.Leader
	return s.Nodes[slices.IndexFunc(s.Nodes, func(node *kubelet.Kubelet) bool { return node.Name != leader })]
}

// push returns when every replica holds the bundle.
func (s *scene) push(bundle fixture.Bundle) {
	s.t.Helper()
	require.NoError(s.t, s.AwaitCache(s.ctx))
	published, err := s.PushEndpoint(s.ctx)
	require.NoError(s.t, err)
	require.NoError(s.t, bundle.MirrorPush(s.ctx, published.Target()))
	s.eventually(func(t *assert.CollectT) {
		for _, node := range s.Nodes {
			for _, image := range bundle {
				require.FileExists(t, revision(node, image))
			}
		}
	})
}

func (s *scene) operations(t require.TestingT) []v1alpha1.RegistryOperation {
	var list v1alpha1.RegistryOperationList
	require.NoError(t, s.Client.List(s.ctx, &list))
	return list.Items
}

func (s *scene) startByHand() *v1alpha1.RegistryOperation {
	op := &v1alpha1.RegistryOperation{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "gc-manual-"}, Spec: v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection},
	}
	require.NoError(s.t, s.Client.Create(s.ctx, op))
	return op
}

// await reads op again until its status is as wanted.
func (s *scene) await(op *v1alpha1.RegistryOperation, wanted func(v1alpha1.RegistryOperationStatus) bool) {
	s.t.Helper()
	s.eventually(func(t *assert.CollectT) {
		require.NoError(t, s.Client.Get(s.ctx, client.ObjectKeyFromObject(op), op))
		require.True(t, wanted(op.Status), "%+v", op.Status)
	})
}

func (s *scene) awaitEnd(op *v1alpha1.RegistryOperation, reason string) {
	s.t.Helper()
	s.await(op, operation.Finished)
	require.Equal(s.t, reason, op.Status.Reason, "%+v", op.Status)
}

// plan asks a replica what it would do.
func (s *scene) plan(node *kubelet.Kubelet) (plan operation.Plan) {
	access, err := s.Secret(s.ctx, platform.StoreAccessSecret)
	require.NoError(s.t, err)
	store := s.stores[node.Name]
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, store.URL()+operation.PlanPath, nil)
	require.NoError(s.t, err)
	request.SetBasicAuth(platform.SyncAccount, string(access[platform.AccessSyncPasswordKey]))
	// A replica that has just started has no plan until it has read RegistryStorage.
	s.eventually(func(t *assert.CollectT) {
		response, err := testca.Transport(store.CA).RoundTrip(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		require.Equal(t, http.StatusOK, response.StatusCode)
		require.NoError(t, json.NewDecoder(response.Body).Decode(&plan))
	})
	return plan
}

func tree(node *kubelet.Kubelet) string {
	return filepath.Join(node.HostPath(platform.StorePath), "local_data/docker/registry/v2")
}

// revision is the file that says that a store has a manifest. A pull would not tell, since a replica that
// lacks an image asks the others.
func revision(node *kubelet.Kubelet, image fixture.Artifact) string {
	return filepath.Join(tree(node), "repositories", platform.InClusterPath, image.Repository, "_manifests/revisions/sha256", image.Digest().Hex, "link")
}

// disk is what lies under a store's blobs directory.
type disk struct{ blobs, bytes int64 }

func (s *scene) measure() map[string]disk {
	disks := map[string]disk{}
	for _, node := range s.Nodes {
		require.NoError(s.t, filepath.Walk(filepath.Join(tree(node), "blobs"), func(_ string, file fs.FileInfo, err error) error {
			if err == nil && !file.IsDir() {
				disks[node.Name] = disk{disks[node.Name].blobs + 1, disks[node.Name].bytes + file.Size()}
			}
			return err
		}))
	}
	return disks
}
