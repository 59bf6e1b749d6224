package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
)

// replicaStore is a replica's store as its runner sees it.
type replicaStore struct {
	*Syncer
	cluster cluster
}

func (s replicaStore) activity() operation.Store {
	st := s.snapshot()
	report, _ := s.filler.Report()
	replication := s.replicator.Status()
	usage, err := s.store.Usage()
	// A fill has pauses: between its rounds, and while a follower waits for the leader. One that has failed is
	// not waited for, since it may never end.
	unfinished := report.Set != st.plan.Set || report.Err == nil && !report.Full && len(report.Missing) > 0 && st.spec().Upstream != nil
	return operation.Store{
		Filling:       st.config.Spec == nil || s.copier.Busy() || unfinished || replication.Behind > 0 && replication.Err == nil,
		Pushing:       s.store.Pushing(),
		RefusesWrites: err == nil && usage.Refusal != nil,
	}
}

func (s replicaStore) collect(ctx context.Context) (*v1alpha1.CollectionResult, string, error) {
	defer s.copier.Pause()()
	spec, err := s.latestSpec(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("nothing was removed: read RegistryStorage: %w", err)
	}
	removed, err := s.collector.Collect(ctx, needsOf(spec))
	if err != nil && removed.RemovedManifests+removed.RemovedBlobs == 0 && removed.ReclaimedBytes == 0 {
		return nil, "", err
	}
	s.log.Info("collected garbage", "versions", removed.RemovedVersions, "manifests", removed.RemovedManifests,
		"blobs", removed.RemovedBlobs, "bytes", removed.ReclaimedBytes, "problems", removed.Problems)
	var note string
	if len(removed.Problems) > 0 {
		note = describe(errors.New("The store has damage: " + strings.Join(removed.Problems, "; ")))
	}
	return &v1alpha1.CollectionResult{
		RemovedVersions: removed.RemovedVersions, RemovedManifests: int64(removed.RemovedManifests),
		RemovedBlobs: new(int64(removed.RemovedBlobs)), ReclaimedBytes: new(removed.ReclaimedBytes),
	}, note, err
}

// latestSpec asks the API server. The spec in effect may be held back, or be the copy from the disk, and
// would not know of a rollback or a new workload.
func (s replicaStore) latestSpec(ctx context.Context) (*v1alpha1.RegistryStorageSpec, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := s.cluster.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceStorages)).Get(ctx, platform.Module, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var storage v1alpha1.RegistryStorage
	return &storage.Spec, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &storage)
}

// collection is the outcome of this replica's last collection.
type collection struct {
	at      *metav1.Time
	problem string
	// recalled is set once the outcome that an earlier process reported has been taken over.
	recalled bool
}

// reportCollection records in the replica's entry that a collection ended at a time, with err if it did not finish.
func (s *Syncer) reportCollection(at time.Time, err error) {
	s.update(func(st *state) {
		if st.collection.problem = describe(err); err == nil {
			st.collection.at, st.collection.recalled = new(metav1.NewTime(at.Truncate(time.Second))), true
		}
	})
}

// recallCollection carries the outcome over a restart, from the entry that outlived it.
func (s *Syncer) recallCollection(stored *v1alpha1.ReplicaStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := &s.collection; !c.recalled && stored != nil {
		c.at, c.problem = stored.CollectedAt, cmp.Or(c.problem, stored.CollectionError)
	}
	s.collection.recalled = true
}
