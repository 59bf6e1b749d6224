package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RegistryUpstream routes the pulls that name one host to a registry of your choice, with its credentials
// and CA. The images are never cached. Objects are judged oldest first, up to 256 of them and 256 KiB of
// specs; one that repeats a match or would hide the primary registry is turned down.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rup
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="module=registry"
// +kubebuilder:printcolumn:name="Match",type=string,JSONPath=".spec.match"
// +kubebuilder:printcolumn:name="Upstream",type=string,JSONPath=".spec.upstream.host"
// +kubebuilder:printcolumn:name="Accepted",type=boolean,JSONPath=".status.accepted"
// +kubebuilder:printcolumn:name="Conflict",type=string,JSONPath=".status.conflict"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RegistryUpstream struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The route asked for.
	// +required
	Spec RegistryUpstreamSpec `json:"spec"`
	// Whether it was granted.
	Status RegistryUpstreamStatus `json:"status,omitzero"`
}

// RegistryUpstreamList is a list of RegistryUpstream.
// +kubebuilder:object:root=true
type RegistryUpstreamList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryUpstream `json:"items"`
}

// RegistryUpstreamSpec is a route asked for.
type RegistryUpstreamSpec struct {
	// The host in image references to answer for, with its port if they have one.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*(:[0-9]{1,5})?$`
	Match string `json:"match"`
	// The registry that serves those pulls.
	// +required
	Upstream RouteUpstream `json:"upstream"`
}

// RouteUpstream is Upstream with limits on its lengths, since anyone may be allowed to create one.
type RouteUpstream struct {
	RouteRegistry `json:",inline"`
	// Registries with the same images, tried in order when this one fails. They inherit nothing from it.
	Mirrors []RouteRegistry `json:"mirrors,omitempty"`
}

// RouteRegistry is Registry with limits on its lengths.
type RouteRegistry struct {
	// Name or IP address of the registry, and its port. Write IPv6 as [::1]:5000.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	Host string `json:"host"`
	// Put in front of the repository of each pull.
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`
	// HTTPS, or HTTP on a network that you trust.
	// +kubebuilder:default=HTTPS
	Scheme Scheme `json:"scheme,omitempty"`
	// PEM certificates, and nothing else, to verify the registry with.
	// +kubebuilder:validation:MaxLength=65536
	CA string `json:"ca,omitempty"`
	// How to log in. Sensitive.
	Auth *RouteCredentials `json:"auth,omitempty"`
}

// RouteCredentials is Credentials with limits on its lengths.
type RouteCredentials struct {
	// base64("user:password"). If the other two fields are set too, they must agree with it.
	// +kubebuilder:validation:MaxLength=4096
	Auth string `json:"auth,omitempty"`
	// The account.
	// +kubebuilder:validation:MaxLength=1024
	Username string `json:"username,omitempty"`
	// Its password.
	// +kubebuilder:validation:MaxLength=4096
	Password string `json:"password,omitempty"`
}

// Upstream returns the same registries in the form that the primary has.
func (u RouteUpstream) Upstream() Upstream {
	plain := func(r RouteRegistry) Registry {
		return Registry{Address{Host: r.Host, Path: r.Path, Scheme: r.Scheme, CA: r.CA}, (*Credentials)(r.Auth)}
	}
	upstream := Upstream{Registry: plain(u.RouteRegistry)}
	for _, mirror := range u.Mirrors {
		upstream.Mirrors = append(upstream.Mirrors, plain(mirror))
	}
	return upstream
}

// RegistryUpstreamStatus is the verdict on a route.
type RegistryUpstreamStatus struct {
	// The generation of the spec that was judged.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// True when the nodes' layout holds the route as the spec has it.
	Accepted bool `json:"accepted"`
	// Why it does not: who holds the match, that it names the Primary, the invalid field, the limit, or
	// what the probe of an edit found.
	Conflict string `json:"conflict,omitempty"`
	// Accepted, with the reason Accepted, MatchConflict, ShadowsPrimary, InvalidSpec, LimitExceeded or ProbeFailed.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
	// The probe of the last edit, which is held back if it fails while the previous spec works. The reason
	// Inconclusive says that the previous spec did not.
	Probe *ProbeResult `json:"probe,omitempty"`
}
