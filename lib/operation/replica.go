package operation

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// Interrupted is the message of a replica whose process ended during its collection. It does not try again:
// a collection that kills its process would otherwise do so for a day.
const Interrupted = "the replica restarted while it was collecting; the next collection does the rest"

// Replica is what one replica knows of itself. Nothing in it outlives the process.
type Replica struct {
	Now   time.Time
	Node  string
	Store Store
	// HasTurn is set while it holds the Lease.
	HasTurn bool
	// Begun is the last operation in which this process has set itself Running, or has tried to.
	Begun types.UID
	// Outcome is that of the collection for Begun, once it has ended.
	Outcome *Outcome
}

// Store is what is happening to a replica's store.
type Store struct {
	Filling, Pushing, RefusesWrites bool
}

// Outcome is how a collection ended.
type Outcome struct {
	// Result is nil if it did not get as far as removing.
	Result *v1alpha1.CollectionResult
	// Failure is why it did not finish. Note is what else there is to say.
	Failure, Note string
	// Stopped says that it was cut short because MustStop said so.
	Stopped bool
}

// Action is what a replica does once its entry is written.
type Action int

// Actions. A replica contends for the Lease during Queue, holds it during Collect, and otherwise leaves it.
const (
	// Rest lasts until an operation changes.
	Rest Action = iota
	// AwaitQuiet lasts until the store changes.
	AwaitQuiet
	Queue
	Collect
)

// Assigned returns the operation in which a node has yet to end its part, or nil.
func Assigned(operations []v1alpha1.RegistryOperation, node string) *v1alpha1.RegistryOperation {
	for i, op := range operations {
		if entry := Entry(op.Status, node); entry != nil && !ended(*entry) && !Finished(op.Status) {
			return &operations[i]
		}
	}
	return nil
}

// MustStop reports whether a node's running collection is to be cut short. Deletion does not do that.
func MustStop(op v1alpha1.RegistryOperation, node string) bool {
	entry := Entry(op.Status, node)
	return labelledCancel(op) || entry != nil && ended(*entry)
}

// Step returns the status of the Assigned operation with this replica's entry brought up to date, and what
// to do when that has been written.
func (r Replica) Step(op v1alpha1.RegistryOperation) (v1alpha1.RegistryOperationStatus, Action) {
	status := *op.Status.DeepCopy()
	entry := Entry(status, r.Node)
	switch running := entry.Phase == v1alpha1.ReplicaRunning; {
	case running && r.Begun != op.UID && labelledCancel(op):
		end(entry, v1alpha1.ReplicaCanceled, ReasonCanceled, Interrupted, r.Now)
	case running && r.Begun != op.UID:
		end(entry, v1alpha1.ReplicaFailed, ReasonOperationFailed, Interrupted, r.Now)
	case r.Begun == op.UID && r.Outcome != nil:
		r.report(entry)
	case running && r.HasTurn && !withdrawn(op):
		// The write went through, though its answer was lost.
		return status, Collect
	default:
		return status, r.approach(op, entry)
	}
	return status, Rest
}

func (r Replica) report(entry *v1alpha1.OperationReplica) {
	entry.GarbageCollection = r.Outcome.Result.DeepCopy()
	switch {
	case r.Outcome.Stopped:
		end(entry, v1alpha1.ReplicaCanceled, ReasonCanceled, "Canceled while the replica was collecting", r.Now)
	case r.Outcome.Failure != "":
		end(entry, v1alpha1.ReplicaFailed, ReasonOperationFailed, r.Outcome.Failure, r.Now)
	default:
		end(entry, v1alpha1.ReplicaSucceeded, "", r.Outcome.Note, r.Now)
	}
}

// approach takes a replica that has not begun to collect as far as it can go.
func (r Replica) approach(op v1alpha1.RegistryOperation, entry *v1alpha1.OperationReplica) Action {
	wait := func(reason, message string) {
		*entry = v1alpha1.OperationReplica{Node: r.Node, Phase: v1alpha1.ReplicaWaiting, Reason: reason, Message: message}
	}
	const turn = "Waiting for the Lease " + platform.CollectionLease + ", which one replica holds at a time"
	if entry.Phase == v1alpha1.ReplicaRunning {
		wait(ReasonTurn, turn)
	}
	if endUnstarted(op, entry, r.Now) {
		return Rest
	}
	// One that is queued looks at its store again only when its turn comes. Nothing that is written to a
	// store without room can finish before a collection does.
	heeded := (entry.Reason != ReasonTurn || r.HasTurn) && !r.Store.RefusesWrites
	switch {
	case heeded && r.Store.Pushing:
		wait(ReasonPushing, "Images are being pushed")
	case heeded && r.Store.Filling:
		wait(ReasonFilling, "The store is being filled")
	case !r.HasTurn:
		wait(ReasonTurn, turn)
		return Queue
	default:
		*entry = v1alpha1.OperationReplica{Node: r.Node, Phase: v1alpha1.ReplicaRunning, StartedAt: stamp(r.Now)}
		return Collect
	}
	if endUnstarted(op, entry, r.Now) {
		return Rest
	}
	return AwaitQuiet
}
