package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
)

// Reasons of the condition Replicated.
const (
	ReasonReplicated = "Replicated"
	ReasonSingleCopy = "SingleCopy"
)

// NeedSync reports whether there is a set to hold and some replica is short of it.
func (v View) NeedSync() bool { return v.HasSet() && !v.allFull() }

// Status returns the controller's part of the RegistryStorage status. Its conditions are not yet stamped.
func (v View) Status() v1alpha1.RegistryStorageStatus {
	status := v1alpha1.RegistryStorageStatus{
		Phase:           v.phase(),
		Leader:          v.Holder,
		AllReplicasFull: v.allFull(),
		Authoritative:   v.Spec.Upstream == nil,
	}
	ready := v1alpha1.NewCondition(v1alpha1.ConditionAirGapReady, true, v1alpha1.ReasonAirGap, "The store is the only source")
	if !status.Authoritative {
		ready = Decide(v, Checks())
		status.SafeToDropUpstream = ready.IsTrue()
	}
	if leader := v.Leader(); leader != nil {
		status.Fill = new(v.fill(*leader))
		if !status.Authoritative && v.Usage != nil && v.Full(*leader) {
			status.UpstreamReferences = new(v.Usage.Upstream.Count)
		}
	}
	status.Conditions = []v1alpha1.Condition{v.converged(ready), ready, v.writable(), v.replicated()}
	return status
}

// HasSet reports whether there is anything that the store must hold. A plain cache has nothing.
func (v View) HasSet() bool {
	return v.Spec.DeclaresSet() || v.Spec.ExpectedDigests() > 0
}

func (v View) allFull() bool { return len(v.Replicas) > 0 && len(v.behind()) == 0 }

// behind lists the nodes whose replica is not known to be full, or has not reported at all.
func (v View) behind() []string {
	var nodes []string
	for _, replica := range v.Replicas {
		if !v.Full(replica) {
			nodes = append(nodes, replica.Node)
		}
	}
	for _, pod := range v.Pods {
		if pod.Node != "" && !slices.ContainsFunc(v.Replicas, func(r v1alpha1.ReplicaStatus) bool { return r.Node == pod.Node }) {
			nodes = append(nodes, pod.Node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (v View) fill(leader v1alpha1.ReplicaStatus) v1alpha1.Fill {
	return v1alpha1.Fill{Filled: leader.VerifiedDigests, Total: cmp.Or(leader.DeclaredDigests, v.Spec.ExpectedDigests())}
}

func (v View) phase() v1alpha1.StoragePhase {
	leader := v.Leader()
	switch {
	case leader == nil:
		return v1alpha1.StorageIdle
	case leader.Error != "" || leader.HealthError != "":
		return v1alpha1.StorageFailed
	case v.Full(*leader):
		return v1alpha1.StorageReady
	case !v.HasSet():
		return v1alpha1.StorageIdle
	case leader.Full || !v.Fresh(*leader):
		return v1alpha1.StorageVerifying
	}
	return v1alpha1.StorageFilling
}

func (v View) converged(airGapReady v1alpha1.Condition) v1alpha1.Condition {
	pending := func(reason, message string) v1alpha1.Condition {
		return v1alpha1.NewCondition(v1alpha1.ConditionStorageConverged, false, reason, message)
	}
	leader := v.Leader()
	switch {
	case len(v.Pods) == 0 && len(v.Replicas) == 0:
		return pending(v1alpha1.ReasonFillInProgress, "No replica runs yet; if this lasts, no node matches storage.nodeSelector")
	case leader == nil:
		return pending(v1alpha1.ReasonFillInProgress, "No replica leads")
	case v.phase() == v1alpha1.StorageFailed:
		return pending(v1alpha1.ReasonFillFailed, leaderFailed(v, *leader))
	case v.Spec.AirGapRequested && !airGapReady.IsTrue():
		return pending(v1alpha1.ReasonFillInProgress, "The upstream is held. "+airGapReady.Message)
	case v.Spec.AirGapRequested && !v.HasSet():
		return pending(v1alpha1.ReasonFillInProgress, setEmpty(v, *leader))
	case v.HasSet() && !leader.Full:
		return pending(v1alpha1.ReasonFillInProgress, setIncomplete(v, *leader))
	case v.NeedSync():
		return pending(v1alpha1.ReasonFillInProgress, "Not known to hold the whole set: "+strings.Join(v.behind(), ", "))
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionStorageConverged, true, v1alpha1.ReasonConverged, "")
}

func (v View) writable() v1alpha1.Condition {
	condition := v1alpha1.Condition{Type: v1alpha1.ConditionStoreWritable, Status: "Unknown", Reason: v1alpha1.ReasonNotMeasured}
	for _, replica := range v.Replicas {
		if replica.Store == nil {
			continue
		}
		if !replica.Store.Writable {
			reason := cmp.Or(replica.Store.Reason, v1alpha1.NotWritable)
			return v1alpha1.NewCondition(condition.Type, false, string(reason), "The store on "+replica.Node+" refuses writes")
		}
		condition = v1alpha1.NewCondition(condition.Type, true, v1alpha1.ReasonWritable, "")
	}
	return condition
}

func (v View) replicated() v1alpha1.Condition {
	for _, replica := range v.Replicas {
		if replica.SingleCopyImages > 0 {
			return v1alpha1.NewCondition(v1alpha1.ConditionReplicated, false, ReasonSingleCopy,
				fmt.Sprintf("%d pushed images exist only on %s", replica.SingleCopyImages, replica.Node))
		}
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionReplicated, true, ReasonReplicated, "")
}
