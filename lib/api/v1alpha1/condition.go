package v1alpha1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types.
const (
	ConditionValid                = "Valid"
	ConditionUpstreamValid        = "UpstreamValid"
	ConditionStorageConverged     = "StorageConverged"
	ConditionStoreWritable        = "StoreWritable"
	ConditionAirGapReady          = "AirGapReady"
	ConditionReplicated           = "Replicated"
	ConditionReconciled           = "Reconciled"
	ConditionContainerdConfigured = "ContainerdConfigured"
	ConditionAccepted             = "Accepted"
)

// Condition reasons.
const (
	ReasonResolved             = "Resolved"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonUnmanaged            = "Unmanaged"
	ReasonProbing              = "Probing"
	ReasonProbed               = "Probed"
	ReasonUnreachable          = "Unreachable"
	ReasonAuthFailed           = "AuthFailed"
	ReasonSentinelMissing      = "SentinelMissing"
	ReasonProbeFailed          = "ProbeFailed"
	ReasonInconclusive         = "Inconclusive"
	ReasonHoldingLastKnownGood = "HoldingLastKnownGood"
	ReasonAirGap               = "AirGap"
	ReasonCacheDisabled        = "CacheDisabled"
	ReasonFillInProgress       = "FillInProgress"
	ReasonFillFailed           = "FillFailed"
	ReasonConverged            = "Converged"
	ReasonAPIUnavailable       = "APIUnavailable"
	ReasonAppliedFromCache     = "AppliedFromCache"
	ReasonApplied              = "Applied"
	ReasonWriteFailed          = "WriteFailed"
	ReasonHostsFilesUnused     = "HostsFilesUnused"
	ReasonForeignHostsFile     = "ForeignHostsFile"
	ReasonWritable             = "Writable"
	ReasonNotMeasured          = "NotMeasured"
	ReasonAccepted             = "Accepted"
	ReasonMatchConflict        = "MatchConflict"
	ReasonShadowsPrimary       = "ShadowsPrimary"
	ReasonLimitExceeded        = "LimitExceeded"
)

// Condition is one aspect of an object's state. Unlike metav1.Condition, its message is optional.
type Condition struct {
	// Which aspect this is.
	// +required
	Type string `json:"type"`
	// Whether the aspect holds.
	// +required
	// +kubebuilder:validation:Enum=True;False;Unknown
	Status metav1.ConditionStatus `json:"status"`
	// The cause, as one word for programs.
	// +required
	Reason string `json:"reason"`
	// The cause, as a sentence for people.
	Message string `json:"message,omitempty"`
	// The generation of the spec that was judged.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// When status took its present value.
	// +required
	LastTransitionTime metav1.Time `json:"lastTransitionTime"`
}

// NewCondition returns a condition that is True or False.
func NewCondition(conditionType string, holds bool, reason, message string) Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return Condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}

// IsTrue reports whether the aspect holds.
func (c Condition) IsTrue() bool { return c.Status == metav1.ConditionTrue }

// FindCondition returns the condition of a type, or the zero Condition.
func FindCondition(conditions []Condition, conditionType string) Condition {
	if i := slices.IndexFunc(conditions, func(c Condition) bool { return c.Type == conditionType }); i >= 0 {
		return conditions[i]
	}
	return Condition{}
}

// StampConditions returns next with the generation and the transition times filled in. A condition whose
// status is as in previous keeps its time, so that a steady state compares equal and is not written.
func StampConditions(previous []Condition, generation int64, now time.Time, next ...Condition) []Condition {
	stamped := slices.Clone(next)
	for i := range stamped {
		stamped[i].ObservedGeneration = generation
		stamped[i].LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
		if old := FindCondition(previous, stamped[i].Type); old.Status == stamped[i].Status {
			stamped[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return stamped
}
