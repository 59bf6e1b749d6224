package proxy

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// verifyBelow is the size up to which blobs are checked before they are passed on. It catches an
// error page served as a blob; hashing layers, which containerd does anyway, would double the cost of a byte.
const verifyBelow = 64 << 10

// sources are the clients behind one table. They do not change once made.
type sources struct {
	table   *route.Table
	primary *upstream.Group
	// hosts holds the group of a route, or the one that uses the layout's credentials for an origin.
	hosts map[*route.Host]*upstream.Group
	// relays reach an origin with only the client's own credentials.
	relays map[*route.Host]*upstream.Group

	clients map[upstream.Endpoint]*upstream.Client
	groups  []knownGroup
}

type knownGroup struct {
	way   route.Way
	tiers [][]upstream.Endpoint
	*upstream.Group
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
		hosts:   map[*route.Host]*upstream.Group{},
		relays:  map[*route.Host]*upstream.Group{},
		clients: map[upstream.Endpoint]*upstream.Client{},
	}}
	b.next.primary = b.group(route.ToPrimary, table.Primary)
	for _, host := range table.Hosts {
		if host.Role == route.Routed {
			b.next.hosts[host] = b.group(route.ToRoute, host.Sources)
			continue
		}
		if host.Origin.Host == "" {
			continue
		}
		relay := host.Origin
		relay.Username, relay.Password, relay.Relay = "", "", true
		b.next.relays[host] = b.group(route.ToOrigin, [][]upstream.Endpoint{{relay}})
		// A client of the in-cluster address has no secret for the upstream, and cannot answer its challenge.
		if host.Origin.Username != "" || host.Origin.Password != "" || host.Role == route.InCluster {
			b.next.hosts[host] = b.group(route.ToOrigin, [][]upstream.Endpoint{{host.Origin}})
		}
	}
	return b.next, b.err
}

func (b *builder) group(way route.Way, tiers [][]upstream.Endpoint) *upstream.Group {
	clients := make([][]*upstream.Client, len(tiers))
	for i, tier := range tiers {
		for _, endpoint := range tier {
			clients[i] = append(clients[i], b.client(endpoint))
		}
	}
	same := func(known knownGroup) bool {
		return known.way == way && slices.EqualFunc(known.tiers, tiers, slices.Equal)
	}
	if i := slices.IndexFunc(b.next.groups, same); i >= 0 {
		return b.next.groups[i].Group
	}
	known := knownGroup{way: way, tiers: tiers}
	if i := slices.IndexFunc(b.previous.groups, same); i >= 0 {
		known = b.previous.groups[i]
	} else {
		known.Group = upstream.NewGroup(clients, b.proxy.groupOptions(way))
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

func (p *Proxy) groupOptions(way route.Way) upstream.GroupOptions {
	options := upstream.GroupOptions{
		Patience:    p.options.Patience,
		VerifyBelow: verifyBelow,
		Logger:      p.options.Logger.With(slog.String("way", string(way))),
		OnFailure:   func(source upstream.Endpoint, failure *upstream.Error) { p.sourceFailed(way, source, failure) },
	}
	if way != route.ToOrigin {
		options.Hold = p.options.Hold
	}
	return options
}
