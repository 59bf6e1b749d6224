// Package overview sums up the module's objects for a person: what is in effect, what is wrong, and what is still
// under way. It does no I/O, and copies no credential into its results.
package overview

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
)

// Observed is the cluster at one moment. Config and Storage may be nil.
type Observed struct {
	Settings   Settings
	Config     *v1alpha1.RegistryConfig
	Storage    *v1alpha1.RegistryStorage
	Agents     []v1alpha1.RegistryNode
	Upstreams  []v1alpha1.RegistryUpstream
	Operations []v1alpha1.RegistryOperation
	Machines   []corev1.Node
	// Pods are the module's own, less the agents. Starting are the cluster's pods that are still Pending, and may
	// include others that fail to pull.
	Pods, Starting []corev1.Pod
}

// Settings is how the ModuleConfig stands.
type Settings struct {
	Exists, Managed bool
	// Refusal says why its settings are invalid, and Message is the operator's word on it.
	Refusal, Message string
	// Unrendered says that Helm has yet to put it in place.
	Unrendered bool
}

// Overview is the whole of `kubectl registry status`.
type Overview struct {
	// Mode is Managed, Unmanaged or Off.
	Mode               string `json:"mode"`
	ConfiguredUpstream string `json:"configuredUpstream,omitempty"`
	EffectiveUpstream  string `json:"effectiveUpstream,omitempty"`
	// Store is absent with the cache off.
	Store     *Store     `json:"store,omitempty"`
	Nodes     Nodes      `json:"nodes"`
	Routes    Routes     `json:"routes"`
	Operation *Operation `json:"operation,omitempty"`
	// FailingPulls are the images that pods wait for, most wanted first.
	FailingPulls []FailingPull `json:"failingPulls,omitempty"`
	// Findings are sorted by severity.
	Findings []Finding `json:"findings"`
}

// Store is the cache.
type Store struct {
	Phase  v1alpha1.StoragePhase `json:"phase"`
	Leader string                `json:"leader,omitempty"`
	// AirGap is one of the states below, and HeldBackBy says what the gate lacks.
	AirGap     string                   `json:"airGap"`
	HeldBackBy string                   `json:"heldBackBy,omitempty"`
	Replicas   []v1alpha1.ReplicaStatus `json:"replicas"`
}

// States of the air gap.
const (
	AirGapActive    = "Active"
	AirGapRequested = "Requested"
	AirGapPossible  = "Possible"
	AirGapNotReady  = "NotReady"
)

// Nodes counts the agents.
type Nodes struct {
	Total   int      `json:"total"`
	Current int      `json:"current"`
	Lagging []string `json:"lagging,omitempty"`
}

// Routes counts the RegistryUpstreams.
type Routes struct {
	Accepted int      `json:"accepted"`
	Rejected []string `json:"rejected,omitempty"`
}

// Operation is a RegistryOperation.
type Operation struct {
	Name  string `json:"name"`
	Cause string `json:"cause,omitempty"`
	v1alpha1.RegistryOperationStatus
}

// OperationOf returns what is shown of an operation.
func OperationOf(op v1alpha1.RegistryOperation) *Operation {
	return &Operation{Name: op.Name, Cause: op.Spec.Cause, RegistryOperationStatus: op.Status}
}

// String gives the phase of the operation and of each replica's part.
func (o Operation) String() string {
	parts := []string{o.Name + ": " + cmp.Or(string(o.Phase), "not accepted yet")}
	for _, replica := range o.Replicas {
		part := replica.Node + " " + string(replica.Phase)
		if replica.Phase == v1alpha1.ReplicaWaiting {
			part += " (" + replica.Reason + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// Active returns the oldest operation that has not ended, or nil.
func Active(operations []v1alpha1.RegistryOperation) *Operation {
	for _, op := range slices.SortedFunc(slices.Values(operations), func(a, b v1alpha1.RegistryOperation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		if !operation.Finished(op.Status) {
			return OperationOf(op)
		}
	}
	return nil
}

// Severity ranks a finding.
type Severity string

// Severities, from the worst.
const (
	// Problem needs an administrator.
	Problem Severity = "Problem"
	// Progress is expected to pass by itself.
	Progress Severity = "Progress"
	// Notice holds nothing up.
	Notice Severity = "Notice"
)

// Finding is one thing to know.
type Finding struct {
	Severity Severity `json:"severity"`
	// Subject is Kind/name.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
}

func (f Finding) String() string { return f.Subject + ": " + f.Reason + ": " + f.Message }

// HasProblem reports whether anything needs an administrator.
func (o Overview) HasProblem() bool {
	return len(o.FailingPulls) > 0 || slices.ContainsFunc(o.Findings, func(f Finding) bool { return f.Severity == Problem })
}

// Of sums up a cluster.
func Of(observed Observed) Overview {
	s := summary{Observed: observed, Overview: Overview{Mode: "Off", Findings: []Finding{}}}
	s.settings()
	if s.Config != nil {
		s.config()
	}
	if s.Storage != nil {
		s.storage()
	}
	s.workloads()
	s.agents()
	s.routes()
	s.Operation, s.FailingPulls = Active(s.Operations), failingPulls(s.Starting)
	order := []Severity{Problem, Progress, Notice}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return slices.Index(order, a.Severity) - slices.Index(order, b.Severity) })
	return s.Overview
}

type summary struct {
	Observed
	Overview
}

func (s *summary) note(severity Severity, subject, reason, message string) {
	s.Findings = append(s.Findings, Finding{severity, subject, reason, message, advice(reason, message)})
}

// nameOf shows an address only in canonical form, since a mistyped one may hold a password.
func nameOf(typed v1alpha1.Address) string {
	clean, err := address.CleanRegistry(v1alpha1.Registry{Address: v1alpha1.Address{Host: typed.Host, Path: typed.Path, Scheme: typed.Scheme}})
	switch {
	case err != nil:
		return "(invalid)"
	case clean.Scheme == v1alpha1.SchemeHTTP:
		return "http://" + clean.Host + clean.Path
	}
	return clean.Host + clean.Path
}
