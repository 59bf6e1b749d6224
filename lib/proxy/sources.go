package proxy

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// verifyBelow is the size up to which blobs are checked before they are passed on. It catches an
// error page served as a blob, and is all the memory that a transfer may hold.
const verifyBelow = 64 << 10

// sources are the clients behind one table. They do not change once made.
type sources struct {
	table   *route.Table
	primary *upstream.Group
	// hosts holds where a host's repositories outside the primary set come from.
	hosts map[*route.Host]target

	clients map[upstream.Endpoint]*upstream.Client
	groups  []knownGroup
}

// target is where one request is answered from. Either group may be nil.
type target struct {
	// own uses the layout's credentials, or none.
	own *upstream.Group
	// relay reaches the host's origin with only the client's credentials, and keeps nothing of them.
	relay *upstream.Group
}

func (s *sources) targetOf(decision route.Decision) target {
	if decision.Way == route.ToPrimary {
		return target{own: s.primary}
	}
	return s.hosts[decision.Host]
}

type knownGroup struct {
	purpose
	tiers [][]upstream.Endpoint
	*upstream.Group
}

type purpose struct {
	way route.Way
	// relayed is set if a refusal only means that the client will be asked for its own secret.
	relayed bool
}

// builder makes sources. Whatever a change of layout leaves alone keeps its connections, its
// tokens and what is known of its health.
type builder struct {
	proxy          *Proxy
	previous, next *sources
	err            error
}

func (p *Proxy) build(table *route.Table, previous *sources) (*sources, error) {
	b := builder{proxy: p, previous: previous, next: &sources{
		table:   table,
		hosts:   map[*route.Host]target{},
		clients: map[upstream.Endpoint]*upstream.Client{},
	}}
	b.next.primary = b.group(purpose{way: route.ToPrimary}, table.Primary)
	for _, host := range table.Hosts {
		b.next.hosts[host] = b.target(host)
	}
	return b.next, b.err
}

func (b *builder) target(host *route.Host) (t target) {
	// A client of the in-cluster address has no secret for the upstream, and cannot answer its challenge.
	relayed := host.Origin.Host != "" && host.Role != route.InCluster
	if relayed {
		relay := host.Origin
		relay.Username, relay.Password, relay.Relay = "", "", true
		t.relay = b.group(purpose{way: route.ToOrigin}, [][]upstream.Endpoint{{relay}})
	}
	switch {
	case host.Role == route.Routed:
		t.own = b.group(purpose{way: route.ToRoute, relayed: relayed}, host.Sources)
	case host.Origin.HasLogin() || host.Origin.Host != "" && !relayed:
		t.own = b.group(purpose{way: route.ToOrigin}, [][]upstream.Endpoint{{host.Origin}})
	}
	return t
}

func (b *builder) group(use purpose, tiers [][]upstream.Endpoint) *upstream.Group {
	clients := make([][]*upstream.Client, len(tiers))
	for i, tier := range tiers {
		for _, endpoint := range tier {
			clients[i] = append(clients[i], b.client(endpoint))
		}
	}
	same := func(known knownGroup) bool {
		return known.purpose == use && slices.EqualFunc(known.tiers, tiers, slices.Equal)
	}
	if i := slices.IndexFunc(b.next.groups, same); i >= 0 {
		return b.next.groups[i].Group
	}
	known := knownGroup{purpose: use, tiers: tiers}
	if i := slices.IndexFunc(b.previous.groups, same); i >= 0 {
		known = b.previous.groups[i]
	} else {
		known.Group = upstream.NewGroup(clients, b.proxy.groupOptions(use))
	}
	b.next.groups = append(b.next.groups, known)
	return known.Group
}

func (b *builder) client(endpoint upstream.Endpoint) *upstream.Client {
	client := cmp.Or(b.next.clients[endpoint], b.previous.clients[endpoint])
	if client == nil {
		var err error
		if client, err = upstream.New(endpoint, b.proxy.options.Client); err != nil {
			b.err = fmt.Errorf("use the layout: %w", err)
		}
	}
	b.next.clients[endpoint] = client
	return client
}

func (p *Proxy) groupOptions(use purpose) upstream.GroupOptions {
	options := upstream.GroupOptions{
		Patience:       p.options.Patience,
		VerifyBelow:    verifyBelow,
		Audit:          true,
		ExpectRefusals: use.relayed,
		Logger:         p.loggers[use.way],
		OnFailure:      func(source upstream.Endpoint, failure *upstream.Error) { p.sourceFailed(use.way, source, failure) },
	}
	if use.way != route.ToOrigin {
		options.Hold = p.options.Hold
	}
	return options
}
