package unmanaged

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/registry/lib/address"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/releases"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// Node is a kind of node. The zero value has containerd v2 and is configured by scripts.
type Node struct {
	// ContainerdV1 is configured in config.toml alone.
	ContainerdV1 bool
	// Immutable nodes get their whole configuration from the cluster.
	Immutable bool
	// Configured are the registries that the node has settings of its own for.
	Configured []string
}

// Skip is an accepted object that a node does not apply.
type Skip struct{ Object, Why string }

// Plan is what one kind of node makes of the accepted objects.
type Plan struct {
	node    Node
	Routes  []route.Route
	Skipped []Skip
}

// Plan takes the accepted objects in order, so that a newer one never displaces an older.
func (c Cluster) Plan(verdicts []arbitrate.Verdict, node Node) Plan {
	p := planner{Plan: Plan{node: node}, sources: map[string]releases.Source{}, owners: map[string]string{}}
	for _, source := range c.Sources {
		// A source whose address is invalid configures nothing.
		if registry, _ := source.Registry(); registry.Host != "" {
			source.CA = cmp.Or(registry.CA, p.sources[key(registry.Host)].CA)
			p.sources[key(registry.Host)], p.owners[key(registry.Host)] = source, "for ModuleSource "+source.Name
		}
	}
	p.owners[key(c.Primary)] = "as the primary registry"
	for _, host := range node.Configured {
		p.owners[key(host)] = "by the node's own settings"
	}
	for _, verdict := range verdicts {
		if !verdict.Accepted() {
			continue
		}
		if why := p.obstacle(verdict); why != "" {
			p.Skipped = append(p.Skipped, Skip{verdict.Object.Name, why})
		} else {
			p.apply(verdict)
		}
	}
	return p.Plan
}

// key is equal for all names of one registry.
func key(host string) string { return address.HostKey(upstream.Endpoint{Host: host}.DialledHost()) }

type planner struct {
	Plan
	sources map[string]releases.Source
	// owners say, for each registry that has an entry in config.toml, how it came by it.
	owners map[string]string
}

func (p *planner) obstacle(verdict arbitrate.Verdict) string {
	match := verdict.Claim.Match
	if slices.ContainsFunc(p.node.Configured, func(host string) bool { return key(host) == key(match) }) {
		return fmt.Sprintf("%s is already configured on the node, by its own settings", match)
	}
	if !p.node.ContainerdV1 {
		if source, found := p.sources[key(match)]; found && !p.node.Immutable {
			return fmt.Sprintf("%s stays as ModuleSource %s configures it", match, source.Name)
		}
		return ""
	}
	var reasons []string
	named := map[string]bool{}
	for _, registry := range verdict.Upstream.Registries() {
		if registry.Path != "" {
			reasons = append(reasons, fmt.Sprintf("%s has a path", registry.Host))
		}
		if named[key(registry.Host)] {
			reasons = append(reasons, fmt.Sprintf("%s is named twice", registry.Host))
		} else if owner := p.owners[key(registry.Host)]; owner != "" {
			reasons = append(reasons, fmt.Sprintf("%s is already configured on the node, %s", registry.Host, owner))
		}
		named[key(registry.Host)] = true
	}
	return strings.Join(reasons, "; ")
}

func (p *planner) apply(verdict arbitrate.Verdict) {
	match := verdict.Claim.Match
	var endpoints []route.Endpoint
	for _, registry := range verdict.Upstream.Registries() {
		endpoint := route.Endpoint{Scheme: string(registry.Scheme), Host: registry.Host, Path: registry.Path, CA: registry.CA}
		if registry.Auth != nil {
			endpoint.Auth = route.Auth{Username: registry.Auth.Username, Password: registry.Auth.Password}
		}
		// Whoever takes a source's registry over takes its authority too.
		if key(registry.Host) == key(match) {
			endpoint.CA = cmp.Or(endpoint.CA, p.sources[key(match)].CA)
		}
		endpoints = append(endpoints, endpoint)
		p.owners[key(registry.Host)] = "for RegistryUpstream " + verdict.Object.Name
	}
	p.Routes = append(p.Routes, route.Route{Match: match, Endpoint: endpoints[0], Mirrors: endpoints[1:]})
}

// Files returns the node's files. dir is containerd's registry directory.
func (p Plan) Files(dir string) ([]containerd.File, error) {
	// A route also claims the other spellings of its match, which must not shut out an object that names one itself.
	table := &route.Table{Hosts: map[string]*route.Host{}}
	for _, one := range p.Routes {
		compiled, err := route.Compile(route.Layout{AdditionalRoutes: []route.Route{one}}, "")
		if err != nil {
			return nil, err
		}
		for name, host := range compiled.Hosts {
			if name == one.Match || table.Hosts[name] == nil {
				table.Hosts[name] = host
			}
		}
	}
	if p.node.ContainerdV1 {
		return containerd.RenderMirrors(table, dir)
	}
	return containerd.RenderDirect(table, dir)
}
