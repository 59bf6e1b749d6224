package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ForceRemovalAnnotation, set to "true" on RegistryConfig, makes the operator uninstall without waiting.
const ForceRemovalAnnotation = "registry.deckhouse.io/force-removal"

// RegistryConfig is what the cluster should pull from. Helm renders it from ModuleConfig/registry. An edit
// made here applies at once, even with the operator down, and lasts until Helm renders it again.
// It holds credentials, so grant access to it as you would to a Secret.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rcfg
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="module=registry"
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'registry'",message="the only RegistryConfig is named registry"
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=".spec.mode"
// +kubebuilder:printcolumn:name="Cache",type=boolean,JSONPath=".spec.storage.cache"
// +kubebuilder:printcolumn:name="Upstream",type=string,JSONPath=".spec.primary.upstream.host"
// +kubebuilder:printcolumn:name="In effect",type=string,JSONPath=".status.effectiveUpstream.host"
// +kubebuilder:printcolumn:name="Probe",type=string,JSONPath=".status.conditions[?(@.type=='UpstreamValid')].reason"
// +kubebuilder:printcolumn:name="Storage",type=string,JSONPath=".status.conditions[?(@.type=='StorageConverged')].reason"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RegistryConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The configuration asked for.
	// +required
	Spec RegistryConfigSpec `json:"spec"`
	// What the controller made of it.
	Status RegistryConfigStatus `json:"status,omitzero"`
}

// RegistryConfigList is a list of RegistryConfig.
// +kubebuilder:object:root=true
type RegistryConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RegistryConfig `json:"items"`
}

// Mode says who configures the nodes' pulls.
// +kubebuilder:validation:Enum=Managed;Unmanaged
type Mode string

// Modes.
const (
	ModeManaged   Mode = "Managed"
	ModeUnmanaged Mode = "Unmanaged"
)

// RegistryConfigSpec is the configuration asked for.
// +kubebuilder:validation:XValidation:rule="self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream) || has(self.storage) && self.storage.cache",message="without primary.upstream, storage.cache must be true"
// +kubebuilder:validation:XValidation:rule="self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream) || has(self.storage) && has(self.storage.source)",message="without primary.upstream, storage.source is required"
type RegistryConfigSpec struct {
	// Managed routes the nodes' pulls through the module. Unmanaged leaves them alone.
	// +kubebuilder:default=Managed
	Mode Mode `json:"mode,omitempty"`
	// Where the platform's own images come from. Further registries are RegistryUpstream objects.
	Primary Primary `json:"primary,omitzero"`
	// The cache on the masters.
	Storage StorageConfig `json:"storage,omitzero"`
}

// Primary is the one source of the primary image set.
type Primary struct {
	// The registry outside the cluster. Leave it out to ask for an air gap, which needs storage.cache and
	// storage.source.
	Upstream *Upstream `json:"upstream,omitempty"`
}

// Upstream is a registry and its mirrors, with credentials inline.
type Upstream struct {
	Registry `json:",inline"`
	// Registries with the same images, tried in order when this one fails. They inherit nothing from it.
	Mirrors []Registry `json:"mirrors,omitempty"`
}

// Registries returns the registry followed by its mirrors.
func (u Upstream) Registries() []Registry {
	return append([]Registry{u.Registry}, u.Mirrors...)
}

// Registry is an address with credentials inline.
type Registry struct {
	Address `json:",inline"`
	// How to log in. Sensitive.
	Auth *Credentials `json:"auth,omitempty"`
}

// Credentials is a login in either of two forms.
type Credentials struct {
	// base64("user:password"). It wins over the other two fields.
	Auth string `json:"auth,omitempty"`
	// The account.
	Username string `json:"username,omitempty"`
	// Its password.
	Password string `json:"password,omitempty"`
}

// StorageConfig configures the cache.
type StorageConfig struct {
	// Runs a replica of the store on each master and pulls through them. With an upstream the store is a
	// cache in front of it; with none it is the only source.
	// +kubebuilder:default=false
	Cache bool `json:"cache"`
	// The most that each replica may store, such as 50Gi.
	// +kubebuilder:validation:Pattern=`^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$`
	Size string `json:"size,omitempty"`
	// What the store must hold before the cluster may rely on it alone.
	Source *Source `json:"source,omitempty"`
	// When unneeded images are removed.
	GarbageCollection GarbageCollection `json:"garbageCollection,omitzero"`
	// Whether the leader accepts pushes. It does unless this is false.
	Publish *bool `json:"publish,omitempty"`
	// The directory on the masters that Helm mounts as the store. Editing it here moves nothing.
	Path string `json:"path,omitempty"`
}

// Source describes the images that the store must hold.
type Source struct {
	// A label for the set, such as the name of a bundle.
	BundleRef string `json:"bundleRef,omitempty"`
	// The fewest distinct manifests that the leader must hold before the upstream is dropped.
	// +kubebuilder:validation:Minimum=0
	ExpectedDigests int32 `json:"expectedDigests,omitempty"`
	// Images to fetch ahead and keep, each repo:tag or repo@digest below the primary's path. An image in
	// the path itself is :tag or @digest.
	// +kubebuilder:validation:MaxItems=10000
	Images []string `json:"images,omitempty"`
}

// GarbageCollection says when the module collects by itself.
type GarbageCollection struct {
	// False stops the collections that the module starts by itself; one that you create still runs.
	Enabled *bool `json:"enabled,omitempty"`
	// Five cron fields, read in UTC. By default 03:17, or when the masters' maintenance window opens.
	Schedule string `json:"schedule,omitempty"`
}

// IsEnabled applies the default, which is on.
func (g GarbageCollection) IsEnabled() bool { return g.Enabled == nil || *g.Enabled }

// RegistryConfigStatus is the controller's account of the configuration.
type RegistryConfigStatus struct {
	// The generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Valid: the spec can be used. UpstreamValid: the configured upstream passed its probe; while it has
	// not, the last one that did stays in effect. StorageConverged: the store is as the spec asks.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
	// The upstream that pulls really use: the last to pass its probe, kept until another passes or the air
	// gap is safe. Absent in an air gap and before any has passed.
	EffectiveUpstream *EffectiveUpstream `json:"effectiveUpstream,omitempty"`
	// A keyed hash of the effective upstream's credentials, which changes when they do.
	EffectiveUpstreamAuthDigest string `json:"effectiveUpstreamAuthDigest,omitempty"`
	// The latest probe of the configured upstream.
	Probe *ProbeResult `json:"probe,omitempty"`
}

// EffectiveUpstream is an upstream without its credentials.
type EffectiveUpstream struct {
	// Name or IP address of the registry, and its port.
	Host string `json:"host,omitempty"`
	// Prefix of the repositories.
	Path string `json:"path,omitempty"`
	// The protocol.
	Scheme Scheme `json:"scheme,omitempty"`
	// PEM certificates that the registry is verified with.
	CA string `json:"ca,omitempty"`
	// Its mirrors.
	Mirrors []EffectiveMirror `json:"mirrors,omitempty"`
}

// Name returns host and path, or "" for no upstream.
func (u *EffectiveUpstream) Name() string {
	if u == nil {
		return ""
	}
	return u.Host + u.Path
}

// EffectiveMirror is a mirror without its credentials.
type EffectiveMirror struct {
	// Name or IP address of the mirror, and its port.
	// +required
	Host string `json:"host"`
	// Prefix of the repositories.
	Path string `json:"path,omitempty"`
	// The protocol.
	Scheme Scheme `json:"scheme,omitempty"`
	// PEM certificates that the mirror is verified with.
	CA string `json:"ca,omitempty"`
}

// ProbeResult is the outcome of one probe.
type ProbeResult struct {
	// The generation of the spec that was probed. The result counts for no other.
	Generation int64 `json:"generation"`
	// Probed if it passed; otherwise Unreachable, AuthFailed, SentinelMissing or ProbeFailed.
	Reason string `json:"reason"`
	// What the registry answered, if it failed.
	Message string `json:"message"`
}
