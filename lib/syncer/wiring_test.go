package syncer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
)

func TestFollowerOfAPlainCacheAsksThroughTheLeader(t *testing.T) {
	plain := planOf(v1alpha1.RegistryStorageSpec{ImagesInUse: []string{"app:v1"}})
	listed := planOf(v1alpha1.RegistryStorageSpec{Source: &v1alpha1.Source{Images: []string{"app:v1"}}})
	counted := v1alpha1.ReplicaStatus{SyncerStartedAt: new(metav1.Now())}
	assert.False(t, doneFilling(v1alpha1.ReplicaStatus{}, plain))
	assert.True(t, doneFilling(counted, plain))
	assert.False(t, doneFilling(counted, listed))
	counted.VerifiedSet = listed.Set
	assert.True(t, doneFilling(counted, listed))
}
