package layout

import (
	"slices"
	"strings"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/releases"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/usage"
)

// Input is everything that the layout depends on.
type Input struct {
	Now    time.Time
	Config v1alpha1.RegistryConfig
	// Record and Credentials are the state in effect.
	Record      Record
	Credentials Credentials
	Access      Access
	Upstreams   []v1alpha1.RegistryUpstream
	// Storage is nil if there is no RegistryStorage. Its status lists no departed replicas.
	Storage *v1alpha1.RegistryStorage
	// Holder is the node that holds the leader lease.
	Holder string
	Pods   []gate.Pod
	// Usage is the latest count of the workloads' images, or nil.
	Usage    *usage.Summary
	Releases v1alpha1.ReleaseSet
	Sources  []releases.Source
	Masters  releases.Masters
	// Checks are the conditions of the air-gap gate.
	Checks []gate.Check
}

// Access is what readers of the store need.
type Access struct {
	CA           string
	ReadPassword string
	// DigestKey keys the hash of credentials in the status, so that it cannot be used to guess them.
	DigestKey string
}

// Plan is the next state in effect, and the statuses that explain it.
type Plan struct {
	Record Record
	// Credentials are exactly those that Record and Storage name.
	Credentials Credentials
	// Storage has the spec and the controller's part of the status. It is nil while the cache is off.
	Storage      *v1alpha1.RegistryStorage
	ConfigStatus v1alpha1.RegistryConfigStatus
	Verdicts     []arbitrate.Verdict
}

// Compile returns the plan for an input.
func Compile(in Input) Plan {
	p := planner{Input: in, credentials: in.Credentials.With(nil), upstream: in.Record.Upstream(), cache: in.Record.Layout.Cache}
	if in.Usage != nil && in.Usage.Names.Equal(in.Record.Names()) {
		p.counted = in.Usage
	}
	p.config, p.invalid = settings.CleanConfig(in.Config.Spec)
	p.decide()

	var plan Plan
	if !p.released {
		former := p.formerNames()
		plan.Record.Layout = v1alpha1.RegistryNodeSpec{Cache: p.cache, Backends: p.backends(former)}
		plan.Storage = p.storage(former)
		plan.Verdicts = p.addRoutes(&plan.Record, former)
	}
	named := plan.Record.Layout.Endpoints()
	if plan.Storage != nil {
		for _, source := range plan.Storage.Spec.ModuleSources {
			named = append(named, source.Endpoint)
		}
	}
	plan.Credentials = p.credentials.NamedBy(named)
	plan.ConfigStatus = p.configStatus(plan.Storage)
	return plan
}

// planner carries the decisions from one step of Compile to the next.
type planner struct {
	Input
	// config is the canonical spec, unless invalid says why there is none.
	config  v1alpha1.RegistryConfigSpec
	invalid error
	// counted is Usage if it was made for the names in effect.
	counted     *usage.Summary
	credentials Credentials

	// upstream and cache start as what is in effect.
	upstream *v1alpha1.MirroredEndpoint
	cache    bool
	// adopted is set when upstream is the configured one.
	adopted bool
	// released is set when Unmanaged has taken effect.
	released bool
}

// follows reports whether the spec is one to move towards. If not, what is in effect stays.
func (p *planner) follows() bool { return p.invalid == nil && p.config.Mode == v1alpha1.ModeManaged }

func (p *planner) addRoutes(record *Record, former []v1alpha1.Endpoint) []arbitrate.Verdict {
	var primaryHosts []string
	for _, endpoint := range slices.Concat(endpoints(p.upstream), former) {
		primaryHosts = append(primaryHosts, endpoint.Host)
	}
	// Before any upstream has passed its probe, the configured one must not be claimed either.
	if configured := p.config.Primary.Upstream; p.upstream == nil && p.follows() && configured != nil {
		for _, registry := range configured.Registries() {
			primaryHosts = append(primaryHosts, registry.Host)
		}
	}

	verdicts := arbitrate.Decide(p.Upstreams, primaryHosts, p.Record.Claims)
	for _, verdict := range verdicts {
		if verdict.Claim == nil {
			continue
		}
		match := verdict.Claim.Match
		route, found := p.Record.route(match)
		if verdict.Accepted() {
			route, found = v1alpha1.Route{Match: match, MirroredEndpoint: p.credentials.resolve("route-"+match, verdict.Upstream)}, true
		}
		if found {
			record.Layout.AdditionalRoutes = append(record.Layout.AdditionalRoutes, route)
			record.Claims = append(record.Claims, *verdict.Claim)
		}
	}
	// Sorted, so that the order of judging never rewrites a node.
	slices.SortFunc(record.Layout.AdditionalRoutes, func(a, b v1alpha1.Route) int { return strings.Compare(a.Match, b.Match) })
	slices.SortFunc(record.Claims, func(a, b arbitrate.Claim) int { return strings.Compare(a.Match, b.Match) })
	return verdicts
}
