package syncer

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/wake"
)

const (
	// Two writes are at least reportInterval apart, and progressInterval if only figures have changed.
	// That the store is full, or no longer, is written at once: the followers and the gate wait for it.
	reportInterval   = 500 * time.Millisecond
	progressInterval = 3 * time.Second
	// farewellTimeout bounds the last write of a replica that is shutting down.
	farewellTimeout = 2 * time.Second
)

// entryPatch is a RegistryStorage with nothing in it but one replica's entry.
type entryPatch struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          struct {
		Replicas []v1alpha1.ReplicaStatus `json:"replicas"`
	} `json:"status"`
}

// report keeps this replica's entry true until ctx ends, and then takes back its claim to lead.
func (s *Syncer) report(ctx context.Context, c cluster) {
	var written *v1alpha1.ReplicaStatus
	var writtenAt time.Time
	var turned <-chan struct{}
	for failing := false; ctx.Err() == nil; wake.Wait(ctx, reportInterval, turned) {
		turned = s.filler.Turned()
		storage := s.snapshot().observed.storage
		if storage == nil {
			continue
		}
		stored := storage.Status.Replica(s.options.NodeName)
		s.recallCollection(stored)
		st, age := s.snapshot(), time.Since(writtenAt)
		if age < progressInterval {
			// The watch may not have brought the last write back yet.
			stored = written
		}
		entry := s.entry(st)
		if !worthWriting(stored, entry, age) {
			continue
		}
		bound := ctx
		if entry.Role == v1alpha1.RoleLeader {
			bound = st.term
		}
		err := s.writeEntry(bound, c, entry, requestTimeout)
		if err != nil && !failing && bound.Err() == nil {
			s.log.Warn("cannot write the status", "error", err)
		}
		if failing = err != nil; !failing {
			written, writtenAt = &entry, time.Now()
		}
	}
	if written != nil && written.Role == v1alpha1.RoleLeader {
		if err := s.writeEntry(context.WithoutCancel(ctx), c, s.entry(s.snapshot()), farewellTimeout); err != nil {
			s.log.Warn("cannot write the status", "error", err)
		}
	}
}

// worthWriting reports whether the stored entry, written age ago, should be replaced by next.
func worthWriting(stored *v1alpha1.ReplicaStatus, next v1alpha1.ReplicaStatus, age time.Duration) bool {
	if stored == nil {
		return true
	}
	next = *next.DeepCopy()
	if was, is := stored.Store, next.Store; was != nil && is != nil {
		// Other writers on the node move the free space all the time. Alone it is news at 1% of the filesystem.
		if drift := is.FilesystemFreeBytes - was.FilesystemFreeBytes; max(drift, -drift) <= max(sizeStep, is.FilesystemCapacityBytes/100) {
			is.FilesystemFreeBytes = was.FilesystemFreeBytes
		}
		if age < progressInterval {
			is.UsedBytes, is.FilesystemFreeBytes = was.UsedBytes, was.FilesystemFreeBytes
		}
	}
	if age < progressInterval {
		next.DeclaredDigests, next.VerifiedDigests, next.TotalDigests = stored.DeclaredDigests, stored.VerifiedDigests, stored.TotalDigests
		next.MissingImages, next.SingleCopyImages = stored.MissingImages, stored.SingleCopyImages
	}
	return !equality.Semantic.DeepEqual(*stored, next)
}

func (s *Syncer) writeEntry(ctx context.Context, c cluster, entry v1alpha1.ReplicaStatus, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	patch := entryPatch{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindStorage},
		Metadata: metav1.ObjectMeta{Name: platform.Module},
	}
	patch.Status.Replicas = []v1alpha1.ReplicaStatus{entry}
	// Each replica is a field manager of its own, and so owns its entry alone. A name has 128 characters.
	manager := fmt.Sprintf("%.128s", "syncer-"+s.options.NodeName)
	return serverSideApply(ctx, c.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceStorages)), platform.Module, manager, patch, "status")
}
