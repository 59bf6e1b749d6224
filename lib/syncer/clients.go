package syncer

import (
	"errors"
	"net/netip"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/cache"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/upstream"
)

// clients are the connections that a configuration calls for. One whose endpoint stays the same is kept
// from one configuration to the next, with its tokens and sockets.
type clients struct {
	all map[clientKey]*upstream.Client

	// upstream is the primary, then its mirrors.
	upstream      []*upstream.Client
	moduleSources map[string]*upstream.Client
	// held reaches what each peer has on its disk, and forwarded lets it fetch. Both are by node.
	held, forwarded map[string]*upstream.Client
	self            *upstream.Client
}

type clientKey struct {
	endpoint upstream.Endpoint
	reach    cache.Reach
}

func (c clients) rebuilt(config configuration, self netip.Addr) (clients, error) {
	next := clients{
		all: map[clientKey]*upstream.Client{}, moduleSources: map[string]*upstream.Client{},
		held: map[string]*upstream.Client{}, forwarded: map[string]*upstream.Client{},
	}
	var errs []error
	open := func(key clientKey) *upstream.Client {
		if next.all[key] == nil {
			next.all[key] = c.all[key]
		}
		if next.all[key] == nil {
			var options upstream.Options
			if key.reach != cache.Anywhere {
				options.Header = key.reach.Header()
			}
			client, err := upstream.New(key.endpoint, options)
			next.all[key], errs = client, append(errs, err)
		}
		return next.all[key]
	}
	registry := func(e v1alpha1.Endpoint) *upstream.Client {
		endpoint, err := upstream.ParseEndpoint(string(e.Scheme), e.Host, e.Path, e.CA, config.Credentials[e.SecretKey()])
		if err != nil {
			errs = append(errs, err)
			return nil
		}
		return open(clientKey{endpoint: endpoint})
	}
	replica := func(address string, reach cache.Reach) *upstream.Client {
		return open(clientKey{reach: reach, endpoint: upstream.Endpoint{
			Host: address, Path: platform.InClusterPath, CA: config.Access.Trust, Direct: true,
			Username: platform.SyncAccount, Password: config.Access.SyncPassword,
		}})
	}

	// An air gap cuts off the module sources too.
	if spec := config.Spec; spec != nil && spec.Upstream != nil {
		for _, endpoint := range spec.Upstream.Endpoints() {
			next.upstream = append(next.upstream, registry(endpoint))
		}
		for _, source := range spec.ModuleSources {
			next.moduleSources[source.Name] = registry(source.Endpoint)
		}
	}
	if config.Access != (access{}) {
		next.self = replica(netip.AddrPortFrom(self, platform.StoreReadPort).String(), cache.Held)
		for node, address := range config.Peers {
			next.held[node], next.forwarded[node] = replica(address, cache.Held), replica(address, cache.Forwarded)
		}
	}
	return next, errors.Join(errs...)
}

func (c clients) closeExcept(kept clients) {
	for key, client := range c.all {
		if kept.all[key] == nil {
			client.Close()
		}
	}
}
