// Package operation is the life of a RegistryOperation, and the triggers that start one.
//
// The controller (Cluster.Advance) and each replica (Replica.Step) turn the status that they read into the
// next one. The status is all the state there is, so either side may restart at any step. A result must be
// written only over the version of the object that it was made from.
package operation

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
)

// Limits in time.
const (
	// StartWithin is how long a replica has to pick an operation up, and its store to go quiet.
	StartWithin = time.Hour
	// ReportWithin is how long a replica has for its result.
	ReportWithin = 24 * time.Hour
	// A collecting replica is lost after MaxWithoutLease, and a waiting one after MaxNotReady of its node.
	MaxWithoutLease = 5 * time.Minute
	MaxNotReady     = 10 * time.Minute
	// KeptFor is how long a finished operation stays.
	KeptFor = 24 * time.Hour
)

// Reasons of an operation. A replica has ReasonNoCache and ReasonCanceled too.
const (
	ReasonAccepted      = "Accepted"
	ReasonInProgress    = "InProgress"
	ReasonCompleted     = "Completed"
	ReasonNoCache       = "NoCache"
	ReasonNoReplicas    = "NoReplicas"
	ReasonAnotherActive = "AnotherOperationActive"
	ReasonReplicaFailed = "ReplicaFailed"
	ReasonCanceled      = "Canceled"
)

// Reasons of a replica.
const (
	ReasonFilling          = "Filling"
	ReasonPushing          = "Pushing"
	ReasonTurn             = "Turn"
	ReasonOperationFailed  = "OperationFailed"
	ReasonDeadlineExceeded = "DeadlineExceeded"
	ReasonTimedOut         = "TimedOut"
	ReasonReplicaLost      = "ReplicaLost"
	ReasonReplicaGone      = "ReplicaGone"
)

// Finished reports whether an operation has ended. Its status never changes after that.
func Finished(status v1alpha1.RegistryOperationStatus) bool {
	return status.Phase == v1alpha1.OperationSucceeded || status.Phase == v1alpha1.OperationFailed || status.Phase == v1alpha1.OperationCanceled
}

// Expired reports whether an operation is due for deletion.
func Expired(op v1alpha1.RegistryOperation, now time.Time) bool {
	return Finished(op.Status) && passed(op.Status.FinishedAt, KeptFor, now)
}

// Entry returns a node's part in an operation, or nil.
func Entry(status v1alpha1.RegistryOperationStatus, node string) *v1alpha1.OperationReplica {
	if i := slices.IndexFunc(status.Replicas, func(entry v1alpha1.OperationReplica) bool { return entry.Node == node }); i >= 0 {
		return &status.Replicas[i]
	}
	return nil
}

func ended(entry v1alpha1.OperationReplica) bool {
	return entry.Phase != v1alpha1.ReplicaPending && entry.Phase != v1alpha1.ReplicaWaiting && entry.Phase != v1alpha1.ReplicaRunning
}

func labelledCancel(op v1alpha1.RegistryOperation) bool {
	return strings.EqualFold(op.Labels[v1alpha1.CancelLabel], "true")
}

// withdrawn reports whether no replica may start any more. A finalizer can keep a deleted object around.
func withdrawn(op v1alpha1.RegistryOperation) bool {
	return labelledCancel(op) || op.DeletionTimestamp != nil
}

func end(entry *v1alpha1.OperationReplica, phase v1alpha1.ReplicaPhase, reason, message string, now time.Time) {
	entry.Phase, entry.Reason, entry.Message, entry.FinishedAt = phase, reason, message, stamp(now)
}

// endUnstarted applies the rules that both sides know to a replica that has not started, so that they hold
// while either side is down. It reports whether one did apply.
func endUnstarted(op v1alpha1.RegistryOperation, entry *v1alpha1.OperationReplica, now time.Time) bool {
	late := passed(op.Status.Deadline, 0, now)
	switch {
	case withdrawn(op):
		end(entry, v1alpha1.ReplicaCanceled, ReasonCanceled, "Canceled before the replica started", now)
	case late && entry.Phase == v1alpha1.ReplicaPending:
		end(entry, v1alpha1.ReplicaFailed, ReasonDeadlineExceeded, "The replica did not pick the operation up within an hour", now)
	case late && entry.Reason != ReasonTurn:
		end(entry, v1alpha1.ReplicaFailed, ReasonDeadlineExceeded, "The store did not go quiet within an hour. "+entry.Message, now)
	}
	return ended(*entry)
}

// stamp is a time as the API server gives it back.
func stamp(at time.Time) *metav1.Time { return new(metav1.NewTime(at.Truncate(time.Second))) }

func passed(since *metav1.Time, limit time.Duration, now time.Time) bool {
	return since != nil && now.Sub(since.Time) >= limit
}
