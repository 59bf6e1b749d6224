package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"example.com/registry/lib/api/v1alpha1"
)

func finish(status *v1alpha1.RegistryOperationStatus, phase v1alpha1.OperationPhase, reason, message string, now time.Time) {
	status.Phase, status.Reason, status.Message, status.FinishedAt = phase, reason, message, stamp(now)
}

// sumUp derives the operation's phase, start and totals from its replicas.
func sumUp(op *v1alpha1.RegistryOperation, now time.Time) {
	status := &op.Status
	status.GarbageCollection = total(status.Replicas)
	count := map[v1alpha1.ReplicaPhase]int{}
	var failures []string
	finished, cacheOff := 0, false
	for _, entry := range status.Replicas {
		count[entry.Phase]++
		if entry.StartedAt != nil && (status.StartedAt == nil || entry.StartedAt.Before(status.StartedAt)) {
			status.StartedAt = entry.StartedAt.DeepCopy()
		}
		if ended(entry) {
			finished++
		}
		if entry.Phase == v1alpha1.ReplicaFailed {
			failures = append(failures, fmt.Sprintf("%s (%s): %s", entry.Node, entry.Reason, entry.Message))
		}
		cacheOff = cacheOff || entry.Reason == ReasonNoCache
	}
	all, succeeded := len(status.Replicas), count[v1alpha1.ReplicaSucceeded]
	tally := fmt.Sprintf("%d of %d replicas collected", succeeded, all)
	switch {
	case finished < all && status.StartedAt == nil:
		status.Phase, status.Reason, status.Message = v1alpha1.OperationPending, ReasonAccepted, "No replica has started yet"
	case finished < all:
		status.Phase, status.Reason, status.Message = v1alpha1.OperationRunning, ReasonInProgress, fmt.Sprintf("%d of %d replicas have finished", finished, all)
	case count[v1alpha1.ReplicaCanceled] > 0 || len(failures) > 0 && labelledCancel(*op):
		finish(status, v1alpha1.OperationCanceled, ReasonCanceled, tally+"; what was removed stays removed", now)
	case len(failures) > 0:
		finish(status, v1alpha1.OperationFailed, ReasonReplicaFailed, tally+"; "+strings.Join(failures, "; "), now)
	case succeeded > 0:
		finish(status, v1alpha1.OperationSucceeded, ReasonCompleted, tally, now)
	case cacheOff:
		finish(status, v1alpha1.OperationFailed, ReasonNoCache, "The cache was turned off before any replica started", now)
	default:
		finish(status, v1alpha1.OperationFailed, ReasonNoReplicas, "Every replica left the store before it started", now)
	}
}

// total adds the results up. A figure that no replica gives stays absent, and a version counts once.
func total(entries []v1alpha1.OperationReplica) (sum *v1alpha1.CollectionResult) {
	for _, entry := range entries {
		result := entry.GarbageCollection
		if result == nil {
			continue
		}
		sum = cmp.Or(sum, &v1alpha1.CollectionResult{})
		sum.RemovedManifests += result.RemovedManifests
		sum.RemovedBlobs, sum.ReclaimedBytes = add(sum.RemovedBlobs, result.RemovedBlobs), add(sum.ReclaimedBytes, result.ReclaimedBytes)
		sum.RemovedVersions = append(sum.RemovedVersions, result.RemovedVersions...)
		slices.SortFunc(sum.RemovedVersions, func(a, b string) int { return cmp.Or(version(a).Compare(version(b)), cmp.Compare(a, b)) })
		sum.RemovedVersions = slices.Compact(sum.RemovedVersions)
	}
	return sum
}

func add(sum, more *int64) *int64 {
	if more == nil {
		return sum
	}
	return new(*cmp.Or(sum, new(int64)) + *more)
}

// version sorts what is not one first.
func version(text string) *semver.Version {
	parsed, _ := semver.NewVersion(text)
	return cmp.Or(parsed, &semver.Version{})
}

// Transition is a change of phase or reason, for an Event.
type Transition struct {
	Warning         bool
	Reason, Message string
}

// Transitions returns what happened between two statuses: to each replica, and then to the operation.
func Transitions(old, next v1alpha1.RegistryOperationStatus) []Transition {
	var transitions []Transition
	for _, entry := range next.Replicas {
		before := cmp.Or(Entry(old, entry.Node), &v1alpha1.OperationReplica{Phase: v1alpha1.ReplicaPending})
		if before.Phase != entry.Phase || before.Reason != entry.Reason {
			transitions = append(transitions, Transition{
				Warning: entry.Phase == v1alpha1.ReplicaFailed,
				Reason:  cmp.Or(entry.Reason, "Replica"+string(entry.Phase)),
				Message: strings.TrimSpace(fmt.Sprintf("The replica on %s is %s. %s", entry.Node, entry.Phase, entry.Message)),
			})
		}
	}
	if old.Phase != next.Phase {
		message := fmt.Sprintf("The operation is %s. %s", next.Phase, next.Message)
		transitions = append(transitions, Transition{Warning: next.Phase == v1alpha1.OperationFailed, Reason: next.Reason, Message: message})
	}
	return transitions
}
