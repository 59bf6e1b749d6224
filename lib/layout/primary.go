package layout

import (
	"cmp"
	"reflect"
	"slices"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// maxFormerNames bounds the former names that a layout answers for.
const maxFormerNames = 2 * (address.MaxMirrors + 1)

// decide settles the upstream and the cache that are in effect next.
func (p *planner) decide() {
	switch {
	case p.invalid != nil:
	case p.config.Mode == v1alpha1.ModeUnmanaged:
		unused := p.counted != nil && p.counted.InCluster.Count == 0
		if p.released = unused || len(p.Record.Layout.Backends) == 0; p.released {
			p.upstream, p.cache = nil, false
		}
	case p.config.Primary.Upstream == nil:
		if p.cache && gate.Decide(p.view(p.storageSpec(nil)), p.Checks).IsTrue() {
			p.upstream = nil
		}
		p.cache = true
	default:
		p.adopt(*p.config.Primary.Upstream)
	}
}

// probe returns the result for the present spec, or nil.
func (p *planner) probe() *v1alpha1.ProbeResult {
	if result := p.Config.Status.Probe; result != nil && result.Generation == p.Config.Generation {
		return result
	}
	return nil
}

func (p *planner) adopt(configured v1alpha1.Upstream) {
	logins := Credentials{}
	wanted := logins.resolve("upstream", configured)
	passed := p.probe() != nil && p.probe().Reason == v1alpha1.ReasonProbed
	if p.adopted = passed || p.onlyAddsMirrors(wanted, logins); p.adopted {
		p.upstream, p.credentials = &wanted, p.credentials.With(logins)
	}
	switch {
	case !p.config.Storage.Cache:
		// The store goes only when the upstream has just been seen to work, even an unchanged one.
		p.cache = p.cache && !passed
	case p.upstream != nil:
		p.cache = true
	}
}

// onlyAddsMirrors reports whether wanted keeps every endpoint and login in effect. Such a change needs no
// probe, so a mirror can be added while the upstream is down.
func (p *planner) onlyAddsMirrors(wanted v1alpha1.MirroredEndpoint, logins Credentials) bool {
	current, next := endpoints(p.upstream), wanted.Endpoints()
	return len(current) > 0 && len(next) >= len(current) && reflect.DeepEqual(current, next[:len(current)]) &&
		reflect.DeepEqual(p.credentials.NamedBy(current), logins.NamedBy(current))
}

// formerNames returns the names that are no longer the upstream's but are still answered: for good in an air
// gap, and otherwise until no workload uses them.
func (p *planner) formerNames() []v1alpha1.Endpoint {
	taken := aliases(endpoints(p.upstream))
	unchanged := slices.Equal(taken, p.Record.Names().Current)
	var former []v1alpha1.Endpoint
	for _, endpoint := range slices.Concat(endpoints(p.Record.Upstream()), p.Record.formerNames()) {
		name := alias(endpoint)
		unused := p.upstream != nil && unchanged && p.counted != nil && !slices.Contains(p.counted.UsedNames, name)
		if !unused && !slices.Contains(taken, name) && len(former) < maxFormerNames {
			taken = append(taken, name)
			former = append(former, v1alpha1.Endpoint{Address: v1alpha1.Address{Host: name.Host, Path: name.Path, Scheme: endpoint.Scheme}})
		}
	}
	return former
}

func (p *planner) backends(former []v1alpha1.Endpoint) []v1alpha1.Backend {
	var backends []v1alpha1.Backend
	add := func(name v1alpha1.BackendName, sources []v1alpha1.Endpoint) {
		if len(sources) == 0 {
			return
		}
		backend := v1alpha1.Backend{Name: name, Endpoint: sources[0]}
		for _, source := range sources[1:] {
			backend.Mirrors = append(backend.Mirrors, v1alpha1.BackendMirror{Endpoint: source, Failover: true})
		}
		backends = append(backends, backend)
	}
	add(v1alpha1.BackendStorage, p.replicaEndpoints())
	add(v1alpha1.BackendUpstream, endpoints(p.upstream))
	if last := len(backends) - 1; last >= 0 {
		for _, name := range former {
			backends[last].Mirrors = append(backends[last].Mirrors, v1alpha1.BackendMirror{Endpoint: name})
		}
	}
	return backends
}

// replicaEndpoints lists every replica that has reported, live or not and whichever leads, so that a failure
// rewrites no node. With no reports at all, as after a loss of RegistryStorage, the known ones stay.
func (p *planner) replicaEndpoints() []v1alpha1.Endpoint {
	if !p.cache {
		return nil
	}
	hosts := p.ReplicaAddresses()
	if len(hosts) == 0 {
		hosts = p.Record.ReplicaAddresses()
	}
	p.credentials[StorageKey] = oci.EncodeLogin(platform.ReadAccount, p.Access.ReadPassword)
	var replicas []v1alpha1.Endpoint
	for _, host := range hosts {
		replicas = append(replicas, v1alpha1.Endpoint{
			Address: v1alpha1.Address{Host: host, Path: "/" + platform.InClusterPath, Scheme: v1alpha1.SchemeHTTPS, CA: p.Access.CA},
			Auth:    authRef(StorageKey),
		})
	}
	return replicas
}

// ReplicaAddresses returns the addresses that the replicas report, ordered by node.
func (in Input) ReplicaAddresses() []string {
	var hosts []string
	for _, replica := range slices.SortedFunc(slices.Values(in.replicas()), func(a, b v1alpha1.ReplicaStatus) int { return cmp.Compare(a.Node, b.Node) }) {
		if host, err := address.CleanHost(replica.Address, v1alpha1.SchemeHTTPS); err == nil && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// ReplicaAddresses returns the replicas that the layout lists.
func (r Record) ReplicaAddresses() []string {
	backend := r.Layout.Backend(v1alpha1.BackendStorage)
	if backend == nil {
		return nil
	}
	hosts := []string{backend.Host}
	for _, mirror := range backend.Mirrors {
		if mirror.Failover {
			hosts = append(hosts, mirror.Host)
		}
	}
	return hosts
}

func (in Input) replicas() []v1alpha1.ReplicaStatus {
	if in.Storage == nil {
		return nil
	}
	return in.Storage.Status.Replicas
}
