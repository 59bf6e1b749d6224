package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CancelLabel, set to "true" on a RegistryOperation, cancels it.
const CancelLabel = "registry.deckhouse.io/cancel"

// RegistryOperation has the replicas collect garbage in turn while all of them keep serving. Only one
// operation is active at a time. Label it registry.deckhouse.io/cancel=true to stop it. It is deleted
// a day after it ends.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rop
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="module=registry"
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=".spec.type"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.reason"
// +kubebuilder:printcolumn:name="Reclaimed",type=integer,JSONPath=".status.garbageCollection.reclaimedBytes"
// +kubebuilder:printcolumn:name="Cause",type=string,JSONPath=".spec.cause",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RegistryOperation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// What to do. It cannot be edited.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the spec of an operation cannot change; create another"
	Spec RegistryOperationSpec `json:"spec"`
	// How far it has come.
	Status RegistryOperationStatus `json:"status,omitzero"`
}

// RegistryOperationList is a list of RegistryOperation.
// +kubebuilder:object:root=true
type RegistryOperationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryOperation `json:"items"`
}

// OperationType is a kind of work.
// +kubebuilder:validation:Enum=GarbageCollection
type OperationType string

// OperationGarbageCollection removes what retention does not keep.
const OperationGarbageCollection OperationType = "GarbageCollection"

// RegistryOperationSpec is the work asked for.
type RegistryOperationSpec struct {
	// GarbageCollection removes outdated releases and whatever no kept image needs.
	// +required
	Type OperationType `json:"type"`
	// A note on what prompted it.
	// +kubebuilder:validation:MaxLength=1024
	Cause string `json:"cause,omitempty"`
}

// OperationPhase is the state of a whole operation.
// +kubebuilder:validation:Enum=Pending;Running;Succeeded;Failed;Canceled
type OperationPhase string

// Phases of an operation.
const (
	OperationPending   OperationPhase = "Pending"
	OperationRunning   OperationPhase = "Running"
	OperationSucceeded OperationPhase = "Succeeded"
	OperationFailed    OperationPhase = "Failed"
	OperationCanceled  OperationPhase = "Canceled"
)

// RegistryOperationStatus is the progress of an operation.
type RegistryOperationStatus struct {
	// Pending until a replica starts, Running until all have ended, then Succeeded, Failed or Canceled.
	Phase OperationPhase `json:"phase,omitempty"`
	// Accepted, InProgress, Completed or Canceled; for a failure NoCache, NoReplicas, AnotherOperationActive
	// or ReplicaFailed.
	Reason string `json:"reason,omitempty"`
	// The reason, as a sentence.
	Message string `json:"message,omitempty"`
	// When the controller handed it to the replicas.
	AcceptedAt *metav1.Time `json:"acceptedAt,omitempty"`
	// One hour later. A replica that has not responded by then, or is still being written to, fails.
	Deadline *metav1.Time `json:"deadline,omitempty"`
	// The earliest start of a replica.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// When it ended.
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// The replicas' results, added up.
	GarbageCollection *CollectionResult `json:"garbageCollection,omitempty"`
	// The replicas that were known at acceptance.
	// +listType=map
	// +listMapKey=node
	Replicas []OperationReplica `json:"replicas,omitempty"`
}

// ReplicaPhase is the state of one replica's part in an operation.
// +kubebuilder:validation:Enum=Pending;Waiting;Running;Succeeded;Failed;Skipped;Canceled
type ReplicaPhase string

// Phases of a replica's part.
const (
	ReplicaPending   ReplicaPhase = "Pending"
	ReplicaWaiting   ReplicaPhase = "Waiting"
	ReplicaRunning   ReplicaPhase = "Running"
	ReplicaSucceeded ReplicaPhase = "Succeeded"
	ReplicaFailed    ReplicaPhase = "Failed"
	ReplicaSkipped   ReplicaPhase = "Skipped"
	ReplicaCanceled  ReplicaPhase = "Canceled"
)

// OperationReplica is one replica's part in an operation.
type OperationReplica struct {
	// The replica's node.
	// +required
	Node string `json:"node"`
	// Pending until it responds, Waiting while held back, Running, then Succeeded, Failed, Skipped or Canceled.
	// +required
	Phase ReplicaPhase `json:"phase"`
	// Waiting for Filling, Pushing or its Turn. Failed by OperationFailed, DeadlineExceeded, TimedOut (a day
	// with no result) or ReplicaLost. Skipped for ReplicaGone or NoCache. Or Canceled.
	Reason string `json:"reason,omitempty"`
	// The reason, as a sentence.
	Message string `json:"message,omitempty"`
	// When it began to collect.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// When its part ended.
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// What it removed.
	GarbageCollection *CollectionResult `json:"garbageCollection,omitempty"`
}

// CollectionResult is what a collection removed.
type CollectionResult struct {
	// The platform versions that went.
	RemovedVersions []string `json:"removedVersions,omitempty"`
	// The number of images that went.
	RemovedManifests int64 `json:"removedManifests"`
	// The number of blobs that went, leftovers of earlier runs included. Absent if it stopped before them.
	RemovedBlobs *int64 `json:"removedBlobs,omitempty"`
	// The disk space won. Absent if it could not be measured.
	ReclaimedBytes *int64 `json:"reclaimedBytes,omitempty"`
}
