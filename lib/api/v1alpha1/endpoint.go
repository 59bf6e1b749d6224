package v1alpha1

// Scheme is the protocol of a registry.
// +kubebuilder:validation:Enum=HTTP;HTTPS
type Scheme string

// Schemes.
const (
	SchemeHTTP  Scheme = "HTTP"
	SchemeHTTPS Scheme = "HTTPS"
)

// Address says where a registry is and how to trust it.
type Address struct {
	// Name or IP address of the registry, with a port if it is not the scheme's own.
	// +required
	Host string `json:"host"`
	// Prefix of the repositories, such as /deckhouse/ee.
	Path string `json:"path,omitempty"`
	// HTTPS, or HTTP on a network that you trust.
	// +kubebuilder:default=HTTPS
	Scheme Scheme `json:"scheme,omitempty"`
	// PEM certificates to verify the registry with. Without them the system's roots apply.
	CA string `json:"ca,omitempty"`
}

// Endpoint is a registry whose credentials are named, so that it is safe for every node to read.
type Endpoint struct {
	Address `json:",inline"`
	// Names the credentials. Without it, requests are anonymous.
	Auth *AuthRef `json:"auth,omitempty"`
}

// AuthRef names credentials.
type AuthRef struct {
	// A Secret key whose value is base64("user:password").
	SecretRef *SecretKeyRef `json:"secretRef,omitempty"`
}

// SecretKeyRef is one key of a Secret in the module's namespace.
type SecretKeyRef struct {
	// The Secret, in d8-system.
	// +required
	Name string `json:"name"`
	// The key. It belongs to this endpoint alone and is never reused for another.
	// +required
	Key string `json:"key"`
}

// SecretKey returns the key that holds the endpoint's credentials, or "" if it has none.
func (e Endpoint) SecretKey() string {
	if e.Auth == nil || e.Auth.SecretRef == nil {
		return ""
	}
	return e.Auth.SecretRef.Key
}

// MirroredEndpoint is an Endpoint with stand-ins.
type MirroredEndpoint struct {
	Endpoint `json:",inline"`
	// Registries with the same images, tried in order when this one fails. They inherit nothing from it.
	Mirrors []Endpoint `json:"mirrors,omitempty"`
}

// Endpoints returns the registry followed by its mirrors.
func (m MirroredEndpoint) Endpoints() []Endpoint {
	return append([]Endpoint{m.Endpoint}, m.Mirrors...)
}
