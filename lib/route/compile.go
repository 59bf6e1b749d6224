package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/upstream"
)

const dockerHub = "docker.io"

// Compile checks a layout whose credentials are resolved. extraCA is trusted for every registry
// outside the cluster.
func Compile(layout Layout, extraCA string) (*Table, error) {
	c := compiler{extraCA: extraCA, table: &Table{Hosts: map[string]*Host{}}}
	if len(layout.Backends) > 0 {
		c.table.Hosts[platform.InClusterHost] = &Host{Role: InCluster, paths: []string{platform.InClusterPath}}
	}
	for i, backend := range layout.Backends {
		if err := c.addBackend(backend); err != nil {
			return nil, fmt.Errorf("backends[%d]: %w", i, err)
		}
	}
	for i, route := range layout.AdditionalRoutes {
		if err := c.addRoute(route); err != nil {
			return nil, fmt.Errorf("additionalRoutes[%d]: %w", i, err)
		}
	}
	for _, host := range c.table.Hosts {
		slices.SortFunc(host.paths, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	}
	return c.table, nil
}

type compiler struct {
	extraCA string
	table   *Table
}

func (c compiler) addBackend(backend Backend) error {
	if backend.Name != Storage && backend.Name != Upstream {
		return fmt.Errorf("name %q is neither %s nor %s", backend.Name, Storage, Upstream)
	}
	var replicas []upstream.Endpoint
	for _, mirror := range append([]Mirror{{Endpoint: backend.Endpoint, Failover: true}}, backend.Mirrors...) {
		replica := backend.Name == Storage && mirror.Failover
		endpoint, err := c.endpoint(mirror.Endpoint, replica)
		if err != nil {
			return err
		}
		switch {
		case replica:
			replicas = append(replicas, endpoint)
			c.addName(endpoint, Replica)
		case mirror.Failover:
			// Only the upstream itself is probed, so its mirrors wait behind it.
			c.table.Primary = append(c.table.Primary, []upstream.Endpoint{endpoint})
			c.addName(endpoint, Source)
			if inCluster := c.table.Hosts[platform.InClusterHost]; inCluster.Origin.Host == "" {
				inCluster.Origin = rootOf(endpoint)
			}
		default:
			c.addName(endpoint, Recognised)
		}
	}
	if len(replicas) > 0 {
		c.table.Primary = append(c.table.Primary, replicas)
		c.table.Replicas = append(c.table.Replicas, replicas...)
	}
	return nil
}

func (c compiler) addName(endpoint upstream.Endpoint, role Role) {
	for _, name := range spellings(endpoint.Host, endpoint.Scheme) {
		host := c.table.Hosts[name]
		if host == nil {
			host = &Host{}
			c.table.Hosts[name] = host
		}
		if role > host.Role {
			host.Role, host.Origin = role, rootOf(endpoint)
		}
		host.paths = append(host.paths, endpoint.Path)
	}
}

func rootOf(endpoint upstream.Endpoint) upstream.Endpoint {
	endpoint.Path = ""
	return endpoint
}

func (c compiler) addRoute(route Route) error {
	match := strings.ToLower(route.Match)
	if !upstream.ValidHost(match) {
		return fmt.Errorf("match %.300q is not a host with an optional port", route.Match)
	}
	host := &Host{Role: Routed}
	for _, mirror := range append([]Endpoint{route.Endpoint}, route.Mirrors...) {
		endpoint, err := c.endpoint(mirror, false)
		if err != nil {
			return err
		}
		host.Sources = append(host.Sources, []upstream.Endpoint{endpoint})
		if host.Origin.Host == "" && !endpoint.HasLogin() && NamedBy(endpoint.Scheme, endpoint.Host, match) {
			host.Origin = endpoint
		}
	}
	for i, name := range spellings(match, "https") {
		switch taken := c.table.Hosts[name] != nil; {
		case taken && i == 0:
			return fmt.Errorf("match %s is already taken by the primary set or another route", match)
		case taken:
		case host.Origin.Scheme == "http" && !NamedBy(host.Origin.Scheme, host.Origin.Host, name):
			// A secret for port 443 does not go to port 80.
			c.table.Hosts[name] = &Host{Role: Routed, Sources: host.Sources}
		default:
			c.table.Hosts[name] = host
		}
	}
	return nil
}

// NamedBy reports whether the registry at a scheme and host is the very one that an image names, and so
// the one that a pod's secret for that name was made for.
func NamedBy(scheme, host, name string) bool {
	return slices.Contains(spellings(strings.ToLower(host), strings.ToLower(scheme)), strings.ToLower(name))
}

func (c compiler) endpoint(e Endpoint, replica bool) (upstream.Endpoint, error) {
	endpoint, err := upstream.ParseEndpoint(e.Scheme, e.Host, e.Path, e.CA, e.Auth.login())
	endpoint.Direct = replica
	if !replica && c.extraCA != "" {
		endpoint.CA += "\n" + c.extraCA
	}
	return endpoint, err
}

// spellings lists the ways in which an image reference can name a host, the given one first.
// containerd treats each as a registry of its own.
func spellings(host, scheme string) []string {
	defaultPort := ":443"
	if scheme == "http" {
		defaultPort = ":80"
	}
	bare := strings.TrimSuffix(host, defaultPort)
	switch {
	case bare == "index."+dockerHub || bare == "registry-1."+dockerHub:
		return []string{host, dockerHub}
	case bare != host:
		return []string{host, bare}
	case strings.LastIndexByte(host, ':') <= strings.LastIndexByte(host, ']'):
		return []string{host, host + defaultPort}
	}
	return []string{host}
}
