package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RegistryStorage configures the store's replicas and shows what they hold. The controller writes the spec,
// and the replicas follow it with no restart and no help from Helm.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rstor
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="module=registry"
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'registry'",message="the only RegistryStorage is named registry"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=".status.leader"
// +kubebuilder:printcolumn:name="Filled",type=integer,JSONPath=".status.fill.filled"
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=".status.fill.total"
// +kubebuilder:printcolumn:name="All full",type=boolean,JSONPath=".status.allReplicasFull"
// +kubebuilder:printcolumn:name="Safe to drop",type=boolean,JSONPath=".status.safeToDropUpstream"
// +kubebuilder:printcolumn:name="Authoritative",type=boolean,JSONPath=".status.authoritative"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RegistryStorage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// What the replicas are told to do.
	// +required
	Spec RegistryStorageSpec `json:"spec"`
	// What they report, and what the controller concludes from it.
	Status RegistryStorageStatus `json:"status,omitzero"`
}

// RegistryStorageList is a list of RegistryStorage.
// +kubebuilder:object:root=true
type RegistryStorageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryStorage `json:"items"`
}

// RegistryStorageSpec is what the replicas are told to do.
type RegistryStorageSpec struct {
	// Where misses and fills are fetched from. Absent once the cluster is air-gapped.
	Upstream *MirroredEndpoint `json:"upstream,omitempty"`
	// True from the moment that the configuration has no upstream, also while one is still held.
	AirGapRequested bool `json:"airGapRequested,omitempty"`
	// True while some replica lacks part of the expected set.
	NeedSync bool `json:"needSync,omitempty"`
	// Whether the leader's write listener accepts pushes.
	Publish bool `json:"publish"`
	// A token that may read the store, beside the read account. Sensitive. The module sets none, and keeps
	// one that you set. No request is ever served without authentication.
	Auth string `json:"auth,omitempty"`
	// Each replica's directory and budget.
	Store Store `json:"store,omitzero"`
	// The part of the expected set that the administrator declares.
	Source *Source `json:"source,omitempty"`
	// When the controller starts collections.
	GarbageCollection GarbageCollection `json:"garbageCollection,omitzero"`
	// The part of the expected set that the cluster's Deckhouse releases declare.
	Set ReleaseSet `json:"set,omitzero"`
	// Primary images that pods and workload templates name, sorted, in the form of source.images.
	ImagesInUse []string `json:"imagesInUse,omitempty"`
	// The registries of the module sources, other than deckhouse, that the set draws on.
	ModuleSources []ModuleSource `json:"moduleSources,omitempty"`
	// Outside names of the primary set: the upstream, its mirrors and former upstreams.
	Aliases []Alias `json:"aliases,omitempty"`
}

// Store is a replica's directory and budget.
type Store struct {
	// The directory on the node.
	Path string `json:"path,omitempty"`
	// The most that blobs and open uploads may take on one replica. Without it only the reserve limits them.
	// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$`
	Size string `json:"size,omitempty"`
}

// Alias is a name under which image references reach the primary set.
type Alias struct {
	// The host in those references.
	// +required
	Host string `json:"host"`
	// The prefix of their repositories.
	Path string `json:"path,omitempty"`
}

// StoragePhase sums up the leader's fill.
// +kubebuilder:validation:Enum=Idle;Filling;Verifying;Ready;Failed
type StoragePhase string

// Phases of the storage.
const (
	StorageIdle      StoragePhase = "Idle"
	StorageFilling   StoragePhase = "Filling"
	StorageVerifying StoragePhase = "Verifying"
	StorageReady     StoragePhase = "Ready"
	StorageFailed    StoragePhase = "Failed"
)

// RegistryStorageStatus is the state of the storage.
type RegistryStorageStatus struct {
	// The generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The leader has nothing to do (Idle), is short of the set (Filling), has yet to check its disk against
	// it (Verifying), holds it (Ready), or met an error (Failed).
	Phase StoragePhase `json:"phase,omitempty"`
	// The node that holds the Lease registry-storage. It takes pushes and fetches from the upstream. A leader
	// that cannot complete the set makes way for a replica that has it.
	Leader string `json:"leader,omitempty"`
	// How far the leader is with the expected set.
	Fill *Fill `json:"fill,omitempty"`
	// True when each replica has the whole set.
	AllReplicasFull bool `json:"allReplicasFull"`
	// True when no upstream stands behind the store.
	Authoritative bool `json:"authoritative"`
	// True when the cluster could do without the upstream. The condition AirGapReady says what is lacking.
	SafeToDropUpstream bool `json:"safeToDropUpstream"`
	// Workloads and pods in kube-system and d8-* that would still pull by the upstream's name. Counted only
	// while the leader is full and an upstream is in effect.
	UpstreamReferences *int32 `json:"upstreamReferences,omitempty"`
	// StorageConverged: all replicas are as the spec asks. AirGapReady: the upstream could go. StoreWritable:
	// no replica refuses writes. Replicated: nothing pushed is down to one copy.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
	// Each replica's own report.
	// +listType=map
	// +listMapKey=node
	Replicas []ReplicaStatus `json:"replicas,omitempty"`
}

// Replica returns the report of the replica on a node, or nil.
func (s RegistryStorageStatus) Replica(node string) *ReplicaStatus {
	for i := range s.Replicas {
		if s.Replicas[i].Node == node {
			return &s.Replicas[i]
		}
	}
	return nil
}

// Fill is the progress of a fill.
type Fill struct {
	// Digests of the set that are on disk.
	Filled int32 `json:"filled"`
	// Digests in the set.
	Total int32 `json:"total"`
}
