package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReplicaRole is a replica's part in replication.
// +kubebuilder:validation:Enum=Leader;Follower
type ReplicaRole string

// Roles of a replica.
const (
	RoleLeader   ReplicaRole = "Leader"
	RoleFollower ReplicaRole = "Follower"
)

// ReplicaStatus is one replica's report on itself.
type ReplicaStatus struct {
	// The node that it runs on.
	// +required
	Node string `json:"node"`
	// host:port of its read listener.
	Address string `json:"address,omitempty"`
	// A Leader fills from the upstream and takes pushes; a Follower copies from it.
	Role ReplicaRole `json:"role,omitempty"`
	// The node that a follower copies from.
	Source string `json:"source,omitempty"`
	// The start of the process that wrote this, given once that process has read its disk. An older report
	// may describe a store that is gone, and never lets the upstream go.
	SyncerStartedAt *metav1.Time `json:"syncerStartedAt,omitempty"`
	// True when each manifest, config and layer of the expected set is on this replica's disk.
	Full bool `json:"full"`
	// The fingerprint of the set that full was found for. It counts for no other set.
	VerifiedSet string `json:"verifiedSet,omitempty"`
	// The size of the expected set, in manifest digests.
	DeclaredDigests int32 `json:"declaredDigests,omitempty"`
	// How many of those are whole on disk.
	VerifiedDigests int32 `json:"verifiedDigests,omitempty"`
	// All distinct manifests that are whole on disk, in the set or not.
	TotalDigests int32 `json:"totalDigests,omitempty"`
	// The first few images of the set, or in use, that this replica lacks.
	MissingImages []string `json:"missingImages,omitempty"`
	// The fingerprint of spec.imagesInUse, given while this replica holds all of them that can be had.
	InUseSet string `json:"inUseSet,omitempty"`
	// The first few images in use that the upstream lacks too. They do not hold the air gap back.
	UnavailableImages []string `json:"unavailableImages,omitempty"`
	// Keys of the pending updates that are already whole here, sorted and joined by commas.
	AheadSet string `json:"aheadSet,omitempty"`
	// How many pushed images no other replica is known to hold.
	SingleCopyImages int32 `json:"singleCopyImages,omitempty"`
	// The fingerprint of the CA bundle that this replica trusts.
	TrustedCA string `json:"trustedCA,omitempty"`
	// What stopped the last fill or check; if nothing did, the same as healthError.
	Error string `json:"error,omitempty"`
	// Set after five minutes of not answering, or two of refusing writes, and cleared on recovery.
	HealthError string `json:"healthError,omitempty"`
	// The end of its last complete collection.
	CollectedAt *metav1.Time `json:"collectedAt,omitempty"`
	// What stopped its last collection.
	CollectionError string `json:"collectionError,omitempty"`
	// Its disk, in steps of 16 MiB so that small changes write nothing.
	Store *StoreStatus `json:"store,omitempty"`
}

// RefusalReason is why a store takes no writes.
// +kubebuilder:validation:Enum=BudgetExhausted;ReserveExhausted;NotWritable
type RefusalReason string

// Reasons for refusing writes.
const (
	BudgetExhausted  RefusalReason = "BudgetExhausted"
	ReserveExhausted RefusalReason = "ReserveExhausted"
	NotWritable      RefusalReason = "NotWritable"
)

// StoreStatus is a replica's disk.
type StoreStatus struct {
	// Whether it takes writes. It serves reads either way.
	// +required
	Writable bool `json:"writable"`
	// BudgetExhausted: storage.size is reached. ReserveExhausted: the filesystem is down to the reserve.
	// NotWritable: files cannot be created, and the replica's error says where and what to run.
	Reason RefusalReason `json:"reason,omitempty"`
	// Taken by blobs and open uploads.
	// +required
	UsedBytes int64 `json:"usedBytes"`
	// storage.size, if set.
	BudgetBytes int64 `json:"budgetBytes,omitempty"`
	// Left free for others: a tenth of the filesystem up to 20 GiB, and if the node shares it, another tenth
	// up to 40 GiB to stay clear of the kubelet's evictions.
	// +required
	ReserveBytes int64 `json:"reserveBytes"`
	// The filesystem's present size.
	// +required
	FilesystemCapacityBytes int64 `json:"filesystemCapacityBytes"`
	// The filesystem's free space.
	// +required
	FilesystemFreeBytes int64 `json:"filesystemFreeBytes"`
	// True if the filesystem is known to serve neither the kubelet nor containerd.
	DedicatedFilesystem bool `json:"dedicatedFilesystem,omitempty"`
}
