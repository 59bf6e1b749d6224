// Package route decides where a node's pulls go. It turns a layout into a table of sources and
// intercepted hosts, and a request into a place in that table. It does no I/O.
package route

import (
	"cmp"
	"encoding/json"
	"fmt"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// Roles of a backend.
const (
	Storage  = "Storage"
	Upstream = "Upstream"
)

// Layout has the JSON form of a RegistryNode's spec, but may also hold credentials, as a node's
// bootstrap layout and its copy on disk do.
type Layout struct {
	Cache            bool      `json:"cache"`
	Backends         []Backend `json:"backends,omitempty"`
	AdditionalRoutes []Route   `json:"additionalRoutes,omitempty"`
}

// Backend is a source of the primary set.
type Backend struct {
	Name string `json:"name"`
	Endpoint
	Mirrors []Mirror `json:"mirrors,omitempty"`
}

// Mirror is another name of a backend, and with Failover another source too.
type Mirror struct {
	Endpoint
	Failover bool `json:"failover,omitempty"`
}

// Route sends the pulls that name Match to a registry, and then to its mirrors.
type Route struct {
	Match string `json:"match"`
	Endpoint
	Mirrors []Endpoint `json:"mirrors,omitempty"`
}

// Endpoint is a registry.
type Endpoint struct {
	Scheme string `json:"scheme,omitempty"`
	Host   string `json:"host"`
	Path   string `json:"path,omitempty"`
	CA     string `json:"ca,omitempty"`
	Auth   Auth   `json:"auth,omitzero"`
}

// Auth names or holds credentials. The field Auth wins over Username and Password.
type Auth struct {
	SecretRef SecretRef `json:"secretRef,omitzero"`
	Auth      string    `json:"auth,omitempty"`
	Username  string    `json:"username,omitempty"`
	Password  string    `json:"password,omitempty"`
}

// SecretRef is a key of the resolved Secret.
type SecretRef struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// Resolve reads a RegistryNode's spec from JSON, and fills in the credentials that it names from
// the data of the resolved Secret. It fails if any is missing.
func Resolve(spec []byte, secret map[string][]byte) (Layout, error) {
	var layout Layout
	if err := json.Unmarshal(spec, &layout); err != nil {
		return Layout{}, fmt.Errorf("read the layout: %w", err)
	}
	for _, endpoint := range layout.endpoints() {
		ref := endpoint.Auth.SecretRef
		if ref == (SecretRef{}) {
			continue
		}
		if ref.Name != platform.ResolvedAuthSecret {
			return Layout{}, fmt.Errorf("%s names Secret %q, and nodes may only read %s", endpoint.Host, ref.Name, platform.ResolvedAuthSecret)
		}
		value, ok := secret[ref.Key]
		if !ok {
			return Layout{}, fmt.Errorf("the credentials for %s are missing: Secret %s has no key %q", endpoint.Host, ref.Name, ref.Key)
		}
		endpoint.Auth = Auth{Auth: string(value)}
	}
	return layout, nil
}

func (l Layout) endpoints() []*Endpoint {
	var all []*Endpoint
	for i := range l.Backends {
		all = append(all, &l.Backends[i].Endpoint)
		for j := range l.Backends[i].Mirrors {
			all = append(all, &l.Backends[i].Mirrors[j].Endpoint)
		}
	}
	for i := range l.AdditionalRoutes {
		all = append(all, &l.AdditionalRoutes[i].Endpoint)
		for j := range l.AdditionalRoutes[i].Mirrors {
			all = append(all, &l.AdditionalRoutes[i].Mirrors[j])
		}
	}
	return all
}

func (a Auth) login() string { return cmp.Or(a.Auth, oci.EncodeLogin(a.Username, a.Password)) }
