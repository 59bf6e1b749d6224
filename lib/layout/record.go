// Package layout compiles the configuration into what nodes and replicas are told. It moves from the state in
// effect towards the state asked for only as far as is known to work.
package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

// StorageKey is the key of the read account in the resolved Secret.
const StorageKey = "storage"

// Record is the state in effect. It is stored apart from RegistryConfig, so that it outlives a restart of the
// controller and a RegistryConfig that is deleted or restored from a backup.
type Record struct {
	Layout v1alpha1.RegistryNodeSpec
	// Claims say which RegistryUpstream each route belongs to.
	Claims []arbitrate.Claim
	// Lost is set when the stored layout is absent or damaged.
	Lost bool
}

// Upstream returns the upstream in effect, or nil.
func (r Record) Upstream() *v1alpha1.MirroredEndpoint {
	backend := r.Layout.Backend(v1alpha1.BackendUpstream)
	if backend == nil {
		return nil
	}
	upstream := &v1alpha1.MirroredEndpoint{Endpoint: backend.Endpoint}
	for _, mirror := range backend.Mirrors {
		if mirror.Failover {
			upstream.Mirrors = append(upstream.Mirrors, mirror.Endpoint)
		}
	}
	return upstream
}

// Names returns the outside names that the layout answers for.
func (r Record) Names() usage.Names {
	return usage.Names{Current: aliases(endpoints(r.Upstream())), Former: aliases(r.formerNames())}
}

func (r Record) formerNames() []v1alpha1.Endpoint {
	var former []v1alpha1.Endpoint
	for _, backend := range r.Layout.Backends {
		for _, mirror := range backend.Mirrors {
			if !mirror.Failover {
				former = append(former, mirror.Endpoint)
			}
		}
	}
	return former
}

func (r Record) route(match string) (v1alpha1.Route, bool) {
	i := slices.IndexFunc(r.Layout.AdditionalRoutes, func(route v1alpha1.Route) bool { return route.Match == match })
	if i < 0 {
		return v1alpha1.Route{}, false
	}
	return r.Layout.AdditionalRoutes[i], true
}

// Serving returns the registries that a match is served from, with their logins, or nil.
func (r Record) Serving(match string, credentials Credentials) *v1alpha1.Upstream {
	route, found := r.route(match)
	if !found {
		return nil
	}
	var registries []v1alpha1.Registry
	for _, endpoint := range route.Endpoints() {
		login := &v1alpha1.Credentials{Auth: credentials[endpoint.SecretKey()]}
		registry, _ := address.CleanRegistry(v1alpha1.Registry{Address: endpoint.Address, Auth: login}) // it was canonical when recorded
		registries = append(registries, registry)
	}
	return &v1alpha1.Upstream{Registry: registries[0], Mirrors: registries[1:]}
}

func endpoints(upstream *v1alpha1.MirroredEndpoint) []v1alpha1.Endpoint {
	if upstream == nil {
		return nil
	}
	return upstream.Endpoints()
}

func alias(endpoint v1alpha1.Endpoint) v1alpha1.Alias {
	return v1alpha1.Alias{Host: endpoint.Host, Path: endpoint.Path}
}

func aliases(endpoints []v1alpha1.Endpoint) []v1alpha1.Alias {
	var names []v1alpha1.Alias
	for _, endpoint := range endpoints {
		names = append(names, alias(endpoint))
	}
	return names
}

// Credentials is the content of the resolved Secret: base64("user:password") by key.
type Credentials map[string]string

// With returns the credentials of both, other's winning.
func (c Credentials) With(other Credentials) Credentials {
	both := Credentials{}
	maps.Copy(both, c)
	maps.Copy(both, other)
	return both
}

// NamedBy returns the credentials that the endpoints name.
func (c Credentials) NamedBy(endpoints []v1alpha1.Endpoint) Credentials {
	named := Credentials{}
	for _, endpoint := range endpoints {
		if login, found := c[endpoint.SecretKey()]; found {
			named[endpoint.SecretKey()] = login
		}
	}
	return named
}

// resolve moves the logins of a canonical upstream into c, and returns endpoints that name them.
func (c Credentials) resolve(owner string, upstream v1alpha1.Upstream) v1alpha1.MirroredEndpoint {
	resolved := v1alpha1.MirroredEndpoint{Endpoint: c.resolveOne(owner, upstream.Registry)}
	for i, mirror := range upstream.Mirrors {
		resolved.Mirrors = append(resolved.Mirrors, c.resolveOne(fmt.Sprintf("%s-mirror-%d", owner, i), mirror))
	}
	return resolved
}

// resolveOne derives the key from the address. However an old or new layout meets an old or new Secret, a
// password then goes only to the registry that it was given for.
func (c Credentials) resolveOne(owner string, registry v1alpha1.Registry) v1alpha1.Endpoint {
	endpoint := v1alpha1.Endpoint{Address: registry.Address}
	if registry.Auth == nil {
		return endpoint
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s://%s%s", owner, registry.Scheme, registry.Host, registry.Path))
	// Short, so that the most mirrors that the limits allow still fit the record and the Secret.
	key := fmt.Sprintf("%.40s-%s", strings.ReplaceAll(owner, ":", "_"), hex.EncodeToString(sum[:10]))
	c[key] = oci.EncodeLogin(registry.Auth.Username, registry.Auth.Password)
	endpoint.Auth = authRef(key)
	return endpoint
}

func authRef(key string) *v1alpha1.AuthRef {
	return &v1alpha1.AuthRef{SecretRef: &v1alpha1.SecretKeyRef{Name: platform.ResolvedAuthSecret, Key: key}}
}
