package operation

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// Cluster is what the controller knows.
type Cluster struct {
	Now time.Time
	// Storage is nil while the cache is off.
	Storage *v1alpha1.RegistryStorage
	// NotReady has the nodes that are not Ready, each with the time since when. That is zero if it is not known.
	NotReady map[string]time.Time
	Lease    Lease
}

// Lease is the Lease under which replicas take turns. It is zero if there is none.
type Lease struct {
	Holder string
	// AcquiredAt is when it was last taken or released.
	AcquiredAt, RenewedAt time.Time
}

// Advance returns all operations with the status that each should have now, in the order in which to write
// them: one that ends comes before one that takes its place.
func (c Cluster) Advance(operations []v1alpha1.RegistryOperation) []v1alpha1.RegistryOperation {
	next := make([]v1alpha1.RegistryOperation, len(operations))
	for i := range operations {
		operations[i].DeepCopyInto(&next[i])
	}
	// Creation times have whole seconds, so an operation may look older than the one that was accepted.
	slices.SortFunc(next, func(a, b v1alpha1.RegistryOperation) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	active := ""
	for i := range next {
		op := &next[i]
		if op.Status.Phase == "" {
			c.admit(op, active)
		}
		if !Finished(op.Status) {
			c.supervise(op)
		}
		if !Finished(op.Status) {
			active = op.Name
		}
	}
	return next
}

// rank puts new operations last.
func rank(op v1alpha1.RegistryOperation) int {
	if op.Status.Phase == "" {
		return 1
	}
	return 0
}

func (c Cluster) admit(op *v1alpha1.RegistryOperation, active string) {
	status := &op.Status
	switch {
	case withdrawn(*op):
		finish(status, v1alpha1.OperationCanceled, ReasonCanceled, "Canceled before it was accepted", c.Now)
	case c.Storage == nil:
		finish(status, v1alpha1.OperationFailed, ReasonNoCache, "The cache is turned off: see the setting storage.cache", c.Now)
	case len(c.Storage.Status.Replicas) == 0:
		finish(status, v1alpha1.OperationFailed, ReasonNoReplicas, "No replica of the store has reported yet", c.Now)
	case active != "":
		finish(status, v1alpha1.OperationFailed, ReasonAnotherActive, "The operation "+active+" has not finished; wait for it, or cancel it", c.Now)
	default:
		status.AcceptedAt, status.Deadline = stamp(c.Now), stamp(c.Now.Add(StartWithin))
		for _, replica := range c.Storage.Status.Replicas {
			status.Replicas = append(status.Replicas, v1alpha1.OperationReplica{Node: replica.Node, Phase: v1alpha1.ReplicaPending})
		}
		slices.SortFunc(status.Replicas, func(a, b v1alpha1.OperationReplica) int { return cmp.Compare(a.Node, b.Node) })
	}
}

// supervise ends the parts that their replicas will not end, and sums up.
func (c Cluster) supervise(op *v1alpha1.RegistryOperation) {
	for i := range op.Status.Replicas {
		entry := &op.Status.Replicas[i]
		switch {
		case entry.Phase == v1alpha1.ReplicaRunning:
			if c.Now.Sub(c.lastHeld(op.Status, *entry)) >= MaxWithoutLease {
				end(entry, v1alpha1.ReplicaFailed, ReasonReplicaLost, "The replica has not held the Lease "+platform.CollectionLease+" for five minutes", c.Now)
			}
		case !ended(*entry):
			c.superviseUnstarted(*op, entry)
		}
		if !ended(*entry) && passed(op.Status.AcceptedAt, ReportWithin, c.Now) {
			end(entry, v1alpha1.ReplicaFailed, ReasonTimedOut, "The replica reported no result within 24 hours", c.Now)
		}
	}
	sumUp(op, c.Now)
}

func (c Cluster) superviseUnstarted(op v1alpha1.RegistryOperation, entry *v1alpha1.OperationReplica) {
	since, notReady := c.NotReady[entry.Node]
	down := &metav1.Time{Time: since}
	if since.IsZero() {
		down = op.Status.AcceptedAt
	}
	switch {
	case withdrawn(op):
		endUnstarted(op, entry, c.Now)
	case c.Storage == nil:
		end(entry, v1alpha1.ReplicaSkipped, ReasonNoCache, "The cache was turned off", c.Now)
	case c.Storage.Status.Replica(entry.Node) == nil:
		end(entry, v1alpha1.ReplicaSkipped, ReasonReplicaGone, "The replica has left the store", c.Now)
	case notReady && passed(down, MaxNotReady, c.Now):
		end(entry, v1alpha1.ReplicaFailed, ReasonReplicaLost, "The node has not been Ready for ten minutes", c.Now)
	default:
		endUnstarted(op, entry, c.Now)
	}
}

// lastHeld returns the latest time at which a running replica can have held the lease. The Lease remembers
// only its last holder, but whoever started later had taken it by then.
func (c Cluster) lastHeld(status v1alpha1.RegistryOperationStatus, entry v1alpha1.OperationReplica) time.Time {
	var started time.Time
	if entry.StartedAt != nil {
		started = entry.StartedAt.Time
	}
	held := c.Lease.RenewedAt
	if c.Lease.Holder != entry.Node {
		held = c.Lease.AcquiredAt
		for _, other := range status.Replicas {
			if at := other.StartedAt; at != nil && at.After(started) && at.Time.Before(held) {
				held = at.Time
			}
		}
	}
	if held.Before(started) {
		return started
	}
	return held
}
