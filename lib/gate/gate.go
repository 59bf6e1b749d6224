// Package gate decides whether the cluster can do without its upstream, and sums up the replicas' reports.
package gate

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/usage"
)

// Reasons of the condition AirGapReady.
const (
	ReasonSafe               = "Safe"
	ReasonSetUnknown         = "SetUnknown"
	ReasonSetEmpty           = "SetEmpty"
	ReasonNoLeader           = "NoLeader"
	ReasonNotVerified        = "NotVerified"
	ReasonLeaderFailed       = "LeaderFailed"
	ReasonSetIncomplete      = "SetIncomplete"
	ReasonSetChanged         = "SetChanged"
	ReasonTooFewDigests      = "TooFewDigests"
	ReasonNotCounted         = "NotCounted"
	ReasonImagesInUseMissing = "ImagesInUseMissing"
	ReasonUpstreamReferenced = "UpstreamReferenced"
)

// Pod is a replica's pod.
type Pod struct {
	Node  string
	Ready bool
	// StartedAt is when its running syncer container started, by the node's clock.
	StartedAt time.Time
}

// Wrote reports whether the process that now runs in the pod wrote the report, after reading its disk.
func (p Pod) Wrote(report v1alpha1.ReplicaStatus) bool {
	return p.Ready && p.Node == report.Node && !p.StartedAt.IsZero() &&
		report.SyncerStartedAt != nil && !report.SyncerStartedAt.Time.Before(p.StartedAt.Truncate(time.Second))
}

// View is what the controller knows of the storage.
type View struct {
	// Spec has the set that the cluster needs now, which the replicas may not have seen yet.
	Spec v1alpha1.RegistryStorageSpec
	// Holder is the node that the leader lease names.
	Holder   string
	Replicas []v1alpha1.ReplicaStatus
	Pods     []Pod
	// Usage is nil until the workloads have been counted for the names in effect.
	Usage *usage.Summary
}

// Leader returns the lease holder's report, or nil.
func (v View) Leader() *v1alpha1.ReplicaStatus {
	return v1alpha1.RegistryStorageStatus{Replicas: v.Replicas}.Replica(v.Holder)
}

// Fresh reports whether a replica's running process stands behind its report.
func (v View) Fresh(report v1alpha1.ReplicaStatus) bool {
	for _, pod := range v.Pods {
		if pod.Wrote(report) {
			return true
		}
	}
	return false
}

// Full reports whether a replica is known to hold the present set and to be able to serve it.
func (v View) Full(report v1alpha1.ReplicaStatus) bool {
	return report.Full && report.HealthError == "" && report.VerifiedSet == v.Spec.SetFingerprint() && v.Fresh(report)
}

// A Check is one condition of the gate. It returns what is lacking, or "".
type Check struct {
	Reason string
	Lacks  func(v View, leader v1alpha1.ReplicaStatus) string
}

// Checks returns the conditions of the gate, in the order in which they come true.
func Checks() []Check {
	return []Check{
		{ReasonSetUnknown, setUnknown},
		{ReasonSetEmpty, setEmpty},
		{ReasonNotVerified, notReadSinceStart},
		{ReasonLeaderFailed, leaderFailed},
		{ReasonSetIncomplete, setIncomplete},
		{ReasonSetChanged, verifiedAnotherSet},
		{ReasonTooFewDigests, tooFewDigests},
		{ReasonNotCounted, notCounted},
		{ReasonImagesInUseMissing, imagesInUseMissing},
		{ReasonUpstreamReferenced, upstreamReferenced},
	}
}

// Decide returns the condition AirGapReady: true if the upstream may go, or else the first thing lacking.
func Decide(v View, checks []Check) v1alpha1.Condition {
	leader := v.Leader()
	if leader == nil {
		return v1alpha1.NewCondition(v1alpha1.ConditionAirGapReady, false, ReasonNoLeader, "No replica leads")
	}
	for _, check := range checks {
		if lack := check.Lacks(v, *leader); lack != "" {
			return v1alpha1.NewCondition(v1alpha1.ConditionAirGapReady, false, check.Reason, lack)
		}
	}
	message := "The leader holds everything that the cluster needs"
	if len(leader.UnavailableImages) > 0 {
		message += "; in use but missing from the upstream too: " + strings.Join(leader.UnavailableImages, ", ")
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionAirGapReady, true, ReasonSafe, message)
}

func lackIf(lacking bool, format string, args ...any) string {
	if !lacking {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func missing(leader v1alpha1.ReplicaStatus) string {
	return lackIf(len(leader.MissingImages) > 0, "; missing: %s", strings.Join(leader.MissingImages, ", "))
}

func setUnknown(v View, _ v1alpha1.ReplicaStatus) string {
	return lackIf(v.Spec.Set.Error != "", "The expected set cannot be worked out: %s", v.Spec.Set.Error)
}

func setEmpty(v View, _ v1alpha1.ReplicaStatus) string {
	return lackIf(!v.Spec.DeclaresSet() && v.Spec.ExpectedDigests() <= 0,
		"Nothing says what the store must hold: set storage.source.images or storage.source.expectedDigests")
}

func notReadSinceStart(v View, leader v1alpha1.ReplicaStatus) string {
	return lackIf(!v.Fresh(leader), "The leader on %s is not Ready, or has not read its disk since it started", leader.Node)
}

func leaderFailed(_ View, leader v1alpha1.ReplicaStatus) string {
	return lackIf(leader.Error+leader.HealthError != "", "The leader on %s reports: %s", leader.Node, cmp.Or(leader.Error, leader.HealthError))
}

func setIncomplete(v View, leader v1alpha1.ReplicaStatus) string {
	fill := v.fill(leader)
	return lackIf(!leader.Full, "The leader on %s holds %d of %d digests%s", leader.Node, fill.Filled, fill.Total, missing(leader))
}

func verifiedAnotherSet(v View, leader v1alpha1.ReplicaStatus) string {
	return lackIf(leader.VerifiedSet != v.Spec.SetFingerprint(), "The set has changed, and the leader on %s has yet to check it", leader.Node)
}

func tooFewDigests(v View, leader v1alpha1.ReplicaStatus) string {
	held := leader.TotalDigests
	if !v.Spec.DeclaresSet() {
		// Only what was pushed counts, and full may have been reported for a lower number.
		held = leader.VerifiedDigests
	}
	return lackIf(held < v.Spec.ExpectedDigests(),
		"The leader holds %d digests, and storage.source.expectedDigests is %d", held, v.Spec.ExpectedDigests())
}

func notCounted(v View, _ v1alpha1.ReplicaStatus) string {
	return lackIf(v.Usage == nil, "The workloads' images have not been counted yet")
}

func imagesInUseMissing(v View, leader v1alpha1.ReplicaStatus) string {
	return lackIf(leader.InUseSet != v.Spec.InUseFingerprint(), "The leader does not hold all images that workloads name%s", missing(leader))
}

func upstreamReferenced(v View, _ v1alpha1.ReplicaStatus) string {
	if v.Usage == nil {
		return ""
	}
	return lackIf(v.Usage.Upstream.Count > 0, "Platform objects still name the upstream, %d in all: %s", v.Usage.Upstream.Count, v.Usage.Upstream)
}
