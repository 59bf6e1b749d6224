package syncer

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/cache"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/upstream"
)

// copyPatience is how long a copy waits for a quiet source before it asks the next as well. Nobody is
// waiting for it, and a needless second request costs the upstream a blob.
const copyPatience = 15 * time.Second

// position is a replica's place among the others.
type position struct {
	leading bool
	// leader is the other replica that holds the lease, if there is one.
	leader string
	// throughLeader is set when waiting for the leader's own fill would bring nothing more, so that a
	// follower asks it to fetch.
	throughLeader bool
}

// wiring is the sources in use. Each is kept while its clients stay the same, since a source remembers
// which of them fail, and a change of source interrupts a fill.
type wiring struct {
	position
	// stale says that the configuration is newer.
	stale  bool
	groups map[string]*upstream.Group
	copies map[string]*fill.Source
	// missKey identifies the cache's sources.
	missKey string
}

func (s *Syncer) position(st state) position {
	p := position{leading: st.term != nil}
	if st.elector == nil || p.leading {
		return p
	}
	if lease := st.elector.State(); !lease.Lapsed && lease.Holder != s.options.NodeName {
		p.leader = lease.Holder
	}
	if storage := st.observed.storage; storage != nil && st.spec().Upstream != nil {
		leader := storage.Status.Replica(p.leader)
		p.throughLeader = leader != nil && s.peers.Contending(p.leader) && doneFilling(*leader, st.plan)
	}
	return p
}

// doneFilling reports whether the leader's own fill of the set will bring nothing more. Until it has said
// what it holds, it would be asked to fetch that too. A plain cache has no set, and is never full.
func doneFilling(leader v1alpha1.ReplicaStatus, plan fill.Plan) bool {
	return leader.VerifiedSet == plan.Set || (plan.Undeclared && leader.SyncerStartedAt != nil) ||
		leader.Error != "" || refusesWrites(leader)
}

func refusesWrites(replica v1alpha1.ReplicaStatus) bool {
	return replica.Store != nil && !replica.Store.Writable
}

// rewire points the cache, the fill and replication at the sources that suit the replica's position.
func (s *Syncer) rewire() {
	st := s.snapshot()
	last := st.wiring
	next := wiring{position: s.position(st), groups: map[string]*upstream.Group{}, copies: map[string]*fill.Source{}}
	if !last.stale && last.position == next.position {
		return
	}
	// group tries the clients in order. It is nil for none.
	group := func(patience time.Duration, clients ...*upstream.Client) upstream.Source {
		key, tiers := patience.String(), [][]*upstream.Client{}
		for _, client := range clients {
			if client != nil {
				key, tiers = fmt.Sprintf("%s %p", key, client), append(tiers, []*upstream.Client{client})
			}
		}
		if len(tiers) == 0 {
			return nil
		}
		return keep(last.groups, next.groups, key, func() *upstream.Group {
			return upstream.NewGroup(tiers, upstream.GroupOptions{Patience: patience, Logger: s.log})
		})
	}
	// Pointers print as addresses at this depth, and maps in the order of their keys.
	copyFrom := func(source fill.Source) *fill.Source {
		if source.Registry == nil {
			return nil
		}
		return keep(last.copies, next.copies, fmt.Sprint(source), func() *fill.Source { return &source })
	}

	peers := []*upstream.Client{s.clients.held[next.leader]}
	for _, node := range slices.Sorted(maps.Keys(s.clients.held)) {
		if node != next.leader {
			peers = append(peers, s.clients.held[node])
		}
	}
	misses := cache.Sources{
		Upstream:      group(upstream.DefaultPatience, s.clients.upstream...),
		ModuleSources: map[string]upstream.Source{},
		Leader:        group(upstream.DefaultPatience, s.clients.forwarded[next.leader]),
		Peers:         group(upstream.DefaultPatience, peers...),
	}
	outside := fill.Source{Registry: group(copyPatience, s.clients.upstream...), Mounts: map[string]upstream.Source{}}
	for name, client := range s.clients.moduleSources {
		misses.ModuleSources[name] = group(upstream.DefaultPatience, client)
		outside.Mounts[v1alpha1.ModuleVersion{Source: name}.Catalogue()] = group(copyPatience, client)
	}
	copies := fill.Sources{Peers: copyFrom(fill.Source{Registry: group(copyPatience, peers...)}), Leading: next.leading, AirGapped: outside.Registry == nil}
	if next.leading {
		copies.Origin = copyFrom(outside)
	} else if next.throughLeader {
		copies.Origin = copyFrom(fill.Source{Registry: group(copyPatience, s.clients.forwarded[next.leader]), Leader: true})
	}

	if next.missKey = fmt.Sprint(misses); next.missKey != last.missKey {
		s.cache.SetSources(misses)
	}
	s.peers.Update(s.clients.held, next.leader)
	s.replicator.Update(copies.Peers, copies.AirGapped && st.config.Spec != nil)
	if st.config.Spec != nil {
		s.filler.Update(st.plan, copies)
	}
	s.update(func(st *state) { st.wiring = next })
}

// keep carries the value under key from last over to next, or makes it.
func keep[T any](last, next map[string]*T, key string, create func() *T) *T {
	if next[key] == nil {
		next[key] = last[key]
	}
	if next[key] == nil {
		next[key] = create()
	}
	return next[key]
}
