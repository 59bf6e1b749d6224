package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RegistryNode tells the agent on the Node of the same name where to pull from. The controller writes the
// spec, which is alike on all nodes and only names credentials. The agent writes the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rnode
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="module=registry"
// +kubebuilder:printcolumn:name="Cache",type=boolean,JSONPath=".spec.cache"
// +kubebuilder:printcolumn:name="Reconciled",type=boolean,JSONPath=".status.reconciled"
// +kubebuilder:printcolumn:name="Listening",type=boolean,JSONPath=".status.proxyListening"
// +kubebuilder:printcolumn:name="Backends",type=string,JSONPath=".status.activeBackends"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Reconciled')].reason"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RegistryNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The layout: everything that the agent needs to route a pull.
	// +required
	Spec RegistryNodeSpec `json:"spec"`
	// The agent's report. Any node can write any node's status, so no pull depends on it.
	Status RegistryNodeStatus `json:"status,omitzero"`
}

// RegistryNodeList is a list of RegistryNode.
// +kubebuilder:object:root=true
type RegistryNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryNode `json:"items"`
}

// RegistryNodeSpec is a layout.
type RegistryNodeSpec struct {
	// Whether the store stands in front of the upstream.
	Cache bool `json:"cache"`
	// Where primary images come from, best first: the store if the cache is on, then the upstream unless
	// the cluster is air-gapped.
	Backends []Backend `json:"backends,omitempty"`
	// One route for each accepted RegistryUpstream. What passes through a route is never stored.
	AdditionalRoutes []Route `json:"additionalRoutes,omitempty"`
}

// Backend returns the backend with a role, or nil.
func (s RegistryNodeSpec) Backend(name BackendName) *Backend {
	for i := range s.Backends {
		if s.Backends[i].Name == name {
			return &s.Backends[i]
		}
	}
	return nil
}

// Endpoints returns every endpoint that the layout names.
func (s RegistryNodeSpec) Endpoints() []Endpoint {
	var all []Endpoint
	for _, backend := range s.Backends {
		all = append(all, backend.Endpoint)
		for _, mirror := range backend.Mirrors {
			all = append(all, mirror.Endpoint)
		}
	}
	for _, route := range s.AdditionalRoutes {
		all = append(all, route.Endpoints()...)
	}
	return all
}

// BackendName is a backend's role.
// +kubebuilder:validation:Enum=Storage;Upstream
type BackendName string

// Roles of a backend.
const (
	BackendStorage  BackendName = "Storage"
	BackendUpstream BackendName = "Upstream"
)

// Backend is a source of the primary image set.
type Backend struct {
	// Storage for the cache's replicas, Upstream for the registry outside.
	// +required
	Name     BackendName `json:"name"`
	Endpoint `json:",inline"`
	// More names for the same images. A pull that names one is served as a primary image.
	Mirrors []BackendMirror `json:"mirrors,omitempty"`
}

// BackendMirror is another address of a backend.
type BackendMirror struct {
	Endpoint `json:",inline"`
	// Whether the agent also pulls from this address. If not, it only recognises the name.
	Failover bool `json:"failover,omitempty"`
}

// Route sends the pulls that name one host to a registry.
type Route struct {
	// The host in image references that this route answers for.
	// +required
	Match            string `json:"match"`
	MirroredEndpoint `json:",inline"`
}

// RegistryNodeStatus is the agent's report.
type RegistryNodeStatus struct {
	// The generation of the layout that the agent serves.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// True when the newest layout that the agent has seen is the one that it serves.
	Reconciled bool `json:"reconciled"`
	// True while the agent takes pulls.
	ProxyListening bool `json:"proxyListening"`
	// The backends that work from this node.
	ActiveBackends []string `json:"activeBackends,omitempty"`
	// Reconciled: the layout is applied. Its reason is AppliedFromCache while the agent serves its disk copy
	// because the layout or its credentials could not be read.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
	// Bytes that a cache, now off, left in the store path of this node. They are used again if it comes
	// back; to free them, empty that directory but keep it.
	StaleStorageDataBytes int64 `json:"staleStorageDataBytes,omitempty"`
	// The image that containerd starts each pod's sandbox from. If it is a primary image, the store keeps it.
	// +kubebuilder:validation:MaxLength=1024
	SandboxImage string `json:"sandboxImage,omitempty"`
}
