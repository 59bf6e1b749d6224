// Package leadership decides which replica of the store should hold the leader lease.
//
// Every replica calls Decide with its own view. The views may be stale and may disagree: the Lease
// alone guarantees a single leader, and these rules only steer it to the right replica.
package leadership

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Patience is how long a vacant lease is left to each better candidate.
	Patience = 5 * time.Second
	// HandOverPause separates two attempts to step aside, so that a successor that never takes the
	// lease does not keep the cluster without a leader.
	HandOverPause = time.Minute
)

// Replica is what one replica says about itself.
type Replica struct {
	Node string
	// Absent is set when the replica does not answer or cannot reach the API server. Its entry
	// outlives it, and counts for nothing.
	Absent bool
	// Counted is set once the running process has read its own store (syncerStartedAt is set).
	// The deciding replica also clears its own while it recounts for a new set.
	Counted bool
	// Full is the replica's claim to hold the set with the fingerprint VerifiedSet.
	Full        bool
	VerifiedSet string
	// Verified is the number of images of the set that it holds.
	Verified int
	// Failed is set when its last fill or verification failed.
	Failed bool
	// Unhealthy is set while it reports a healthError.
	Unhealthy bool
	// RefusesWrites is set while its store is not writable.
	RefusesWrites bool
}

// View is what one replica knows when it decides.
type View struct {
	// Self is the deciding replica, and Peers are the others.
	Self  Replica
	Peers []Replica
	// Set is the fingerprint of the set that the cluster needs now.
	Set string
	// Upstream is set while the store has an upstream to fill from.
	Upstream bool
	// Holder is the node that the Lease names; it is empty for a released or missing Lease.
	Holder string
	// Lapsed is set when Holder has stopped renewing.
	Lapsed bool
	// VacantFor is how long the Lease has been released, missing or lapsed.
	VacantFor time.Duration
	// RecentlyYielded is set for HandOverPause after this replica stepped aside.
	RecentlyYielded bool
}

// Reason says why a decision was taken.
type Reason string

// Reasons to hold or take the lease.
const (
	Holding       Reason = "Holding"
	BestCandidate Reason = "BestCandidate"
	NobodyElse    Reason = "NobodyElse"
)

// Reasons to leave the lease to another replica.
const (
	HeldElsewhere   Reason = "HeldElsewhere"
	StillCounting   Reason = "StillCounting"
	BetterCandidate Reason = "BetterCandidate"
	Unhealthy       Reason = "Unhealthy"
	NoUpstream      Reason = "NoUpstream"
	FillFailed      Reason = "FillFailed"
	RefusesWrites   Reason = "RefusesWrites"
)

// Decision says whether the deciding replica should have the lease: keep or take it if Lead is set,
// release or leave it otherwise.
type Decision struct {
	Lead   bool
	Reason Reason
	// Successor is the replica that it steps aside or waits for, if any.
	Successor string
}

// Decide applies the leadership rules to one replica's view.
func Decide(v View) Decision {
	switch {
	case v.Holder == v.Self.Node && !v.Lapsed:
		return v.asHolder()
	case v.Holder != "" && !v.Lapsed:
		return Decision{Reason: HeldElsewhere}
	default:
		return v.asCandidate()
	}
}

func (v View) asHolder() Decision {
	keep := Decision{Lead: true, Reason: Holding}
	peers := v.rivals()
	if v.RecentlyYielded || len(peers) == 0 {
		return keep
	}
	best := slices.MinFunc(peers, v.compare)
	if !v.complete(best) {
		return keep
	}
	yield := func(reason Reason) Decision { return Decision{Reason: reason, Successor: best.Node} }
	switch self := v.Self; {
	case self.Unhealthy:
		return yield(Unhealthy)
	case !self.Counted || v.complete(self):
		return keep
	case !v.Upstream:
		return yield(NoUpstream)
	case self.Failed:
		return yield(FillFailed)
	case self.RefusesWrites:
		return yield(RefusesWrites)
	default:
		return keep
	}
}

func (v View) asCandidate() Decision {
	peers := v.rivals()
	better := slices.DeleteFunc(slices.Clone(peers), func(r Replica) bool { return v.compare(r, v.Self) > 0 })
	if len(better) > 0 {
		if v.VacantFor >= time.Duration(len(better)+1)*Patience {
			return Decision{Lead: true, Reason: NobodyElse}
		}
		return Decision{Reason: BetterCandidate, Successor: slices.MinFunc(better, v.compare).Node}
	}
	// A store that has not been read yet may turn out to hold the most.
	counting := !v.Self.Counted || slices.ContainsFunc(peers, func(r Replica) bool { return !r.Counted })
	if counting && !v.complete(v.Self) && v.VacantFor < Patience {
		return Decision{Reason: StillCounting}
	}
	return Decision{Lead: true, Reason: BestCandidate}
}

// rivals returns the peers that could take the lease.
func (v View) rivals() []Replica {
	return slices.DeleteFunc(slices.Clone(v.Peers), func(r Replica) bool {
		return r.Absent || r.Node == v.Self.Node || (v.Lapsed && r.Node == v.Holder)
	})
}

// complete reports whether r can be relied on to serve the whole current set.
func (v View) complete(r Replica) bool {
	return r.Counted && r.Full && r.VerifiedSet == v.Set && !r.Unhealthy
}

// compare orders candidates, the best first. It is a total order, so replicas with the same facts agree.
func (v View) compare(a, b Replica) int {
	return cmp.Or(
		prefer(v.complete(a), v.complete(b)),
		prefer(!a.Unhealthy, !b.Unhealthy),
		prefer(!a.RefusesWrites, !b.RefusesWrites),
		cmp.Compare(b.holds(), a.holds()),
		cmp.Compare(a.Node, b.Node),
	)
}

func (r Replica) holds() int {
	if !r.Counted {
		return 0
	}
	return r.Verified
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
