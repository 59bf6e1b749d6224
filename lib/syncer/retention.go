package syncer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
)

// needsOf returns what a spec says that the cluster depends on.
func needsOf(spec *v1alpha1.RegistryStorageSpec) retention.Needs {
	if spec == nil {
		return retention.Needs{Unknown: errors.New("RegistryStorage has not been read")}
	}
	plan := planOf(*spec)
	needs := retention.Needs{
		Platform: retention.Versions{Deployed: spec.Set.Platform, Previous: spec.Set.PreviousPlatform},
		Modules:  map[string]retention.Versions{},
		Listed:   plan.Images, InUse: plan.InUse, Unknown: plan.Invalid,
		Refetchable: spec.Upstream != nil && !spec.AirGapRequested,
	}
	previous := map[string]string{}
	for _, module := range spec.Set.PreviousModules {
		previous[module.Repository()] = module.Version
	}
	for _, pending := range plan.Ahead {
		needs.Wanted = append(needs.Wanted, pending.Image)
	}
	for _, module := range spec.Set.Modules {
		if other, twice := needs.Modules[module.Repository()]; twice {
			needs.Wanted = append(needs.Wanted, imageset.Ref{Repository: module.Repository(), Tag: other.Deployed})
		}
		needs.Modules[module.Repository()] = retention.Versions{Deployed: module.Version, Previous: previous[module.Repository()]}
	}
	return needs
}

// needs returns what the cluster depends on now. The spec in effect will not do: it may be held back, or be
// the copy from the disk, and know nothing of an air gap that has come since.
func (o observed) needs() retention.Needs {
	switch {
	case o.storageErr != nil:
		return retention.Needs{Unknown: fmt.Errorf("RegistryStorage may have changed: %w", o.storageErr)}
	case o.storage == nil:
		return needsOf(nil)
	}
	return needsOf(&o.storage.Spec)
}

// makeRoom runs whenever a write does not fit, so a cache needs no operation to take in new images.
func (s *Syncer) makeRoom(ctx context.Context, need int64) {
	s.collector.MakeRoom(ctx, s.snapshot().observed.needs(), need)
}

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
		Filling:       st.config.Spec == nil || s.Filling() || unfinished || replication.Behind > 0 && replication.Err == nil,
		Pushing:       s.store.Pushing(),
		RefusesWrites: err == nil && usage.Refusal != nil,
	}
}

func (s replicaStore) collect(ctx context.Context) (*v1alpha1.CollectionResult, string, error) {
	defer s.PauseFill()()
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

// servePlan answers operation.PlanPath.
func (s *Syncer) servePlan(w http.ResponseWriter, r *http.Request) {
	plan, err := s.collector.Plan(r.Context(), s.snapshot().observed.needs())
	if err != nil {
		oci.WriteError(w, oci.Errorf(oci.Denied, "a collection would remove nothing: %s", describe(err)).WithStatus(http.StatusConflict))
		return
	}
	sendJSON(w, describePlan(plan, s.store))
}

func describePlan(plan retention.Plan, held *store.Store) operation.Plan {
	described := operation.Plan{Images: make([]operation.PlannedImage, 0, len(plan.Verdicts))}
	var doomed []store.Sighting
	// stays has every blob that a manifest names, and whether one that is kept does.
	stays := map[digest.Digest]bool{}
	for _, verdict := range plan.Verdicts {
		image := operation.PlannedImage{
			Repository: verdict.Repository, Digest: verdict.Image.Digest.String(),
			Remove: verdict.Remove, Reason: string(verdict.Reason), Detail: verdict.Detail,
		}
		for _, tag := range verdict.Tags {
			image.Tags = append(image.Tags, tag.Name)
		}
		described.Images = append(described.Images, image)
		if verdict.Remove {
			doomed = append(doomed, verdict.Sighting)
		}
		stays[verdict.Image.Digest] = stays[verdict.Image.Digest] || !verdict.Remove
		if content := verdict.Image.Content; content != nil {
			for _, blob := range content.Blobs {
				stays[blob.Digest] = stays[blob.Digest] || !verdict.Remove
			}
		}
	}
	for _, blob := range held.Blobs() {
		if kept, named := stays[blob.Digest]; named && !kept {
			described.ReclaimableBytes += blob.Size
		}
	}
	described.RemovedVersions = plan.PlatformVersions(doomed)
	return described
}
