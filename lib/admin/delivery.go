package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/holdings"
)

// fullPatience lets a replica that has just been given room say so, or take a push that fits in what is left.
const fullPatience = time.Minute

var errNewLeader = errors.New("the new leader lacks the images")

// Deliver calls send, and returns once every ready replica holds what was sent. It names those replicas. It calls
// send again if the images were lost with a leader. The result counts what all calls sent.
func (s *Store) Deliver(ctx context.Context, send func() (Delivery, error)) (Delivery, []string, error) {
	var blobs, bytes int64
	for {
		delivery, err := send()
		if err != nil {
			return delivery, nil, err
		}
		blobs, bytes = blobs+delivery.SentBlobs, bytes+delivery.SentBytes
		delivery.SentBlobs, delivery.SentBytes = blobs, bytes
		spread := s.spreadOf(delivery)
		replicas, err := s.awaitReplicas(ctx, spread.heldBy, spread.hopeless)
		switch {
		case errors.Is(err, errNewLeader):
			s.Say("Warning: pushing again, because " + err.Error())
		case err != nil:
			return delivery, nil, fmt.Errorf("the bundle was pushed, but %w", err)
		default:
			return delivery, replicas, nil
		}
	}
}

// spread follows one push to the replicas.
type spread struct {
	store  *Store
	taker  string
	images []holdings.Image
	// fullSince is from when all the replicas that are behind have refused writes.
	fullSince time.Time
}

func (s *Store) spreadOf(delivery Delivery) *spread {
	images := make([]holdings.Image, len(delivery.Images))
	for i, image := range delivery.Images {
		if images[i] = (holdings.Image{Repository: image.Repository, Digest: image.Digest}); image.Tag != "" {
			images[i].Tags = []string{image.Tag}
		}
	}
	return &spread{store: s, taker: delivery.leader, images: images}
}

func (s *spread) heldBy(report holdings.Report) bool { return report.Holds(s.images) }

// hopeless says why more waiting would not help. What cannot be read now is left to the next poll.
func (s *spread) hopeless(ctx context.Context, reports map[string]holdings.Report) error {
	behind := slices.DeleteFunc(slices.Sorted(maps.Keys(reports)), func(node string) bool { return s.heldBy(reports[node]) })
	if len(behind) == 0 {
		return nil
	}
	if leader, err := s.store.Leader(ctx); err == nil && slices.Contains(behind, leader) {
		// Another push would undo what somebody has done since.
		if leader == s.taker {
			return fmt.Errorf("%s no longer has all of it: an image was removed or tagged anew, or the disk was lost", leader)
		}
		if len(behind) == len(reports) {
			return fmt.Errorf("%w: %s", errNewLeader, leader)
		}
	}
	storage, _ := singleton(ctx, s.store.Cluster, &v1alpha1.RegistryStorage{})
	if storage == nil {
		return nil
	}
	var causes []string
	for _, node := range behind {
		if cause := refusal(storage.Status.Replica(node)); cause != "" {
			causes = append(causes, node+" ("+cause+")")
		}
	}
	switch {
	case len(causes) < len(behind):
		s.fullSince = time.Time{}
	case s.fullSince.IsZero():
		s.fullSince = time.Now()
	case time.Since(s.fullSince) >= fullPatience:
		return fmt.Errorf("it cannot be copied to %s; it follows by itself once that is cured", strings.Join(causes, ", "))
	}
	return nil
}

// refusal says why a replica takes no writes, or nothing. A blob that would not fit even in an empty store leaves
// the store writable, and shows only in the error.
func refusal(replica *v1alpha1.ReplicaStatus) string {
	if replica == nil {
		return ""
	}
	switch reason, _, _ := strings.Cut(replica.Error, ":"); v1alpha1.RefusalReason(reason) {
	case v1alpha1.BudgetExhausted, v1alpha1.ReserveExhausted, v1alpha1.NotWritable:
		return replica.Error
	}
	if replica.Store == nil {
		return ""
	}
	return string(replica.Store.Reason)
}
