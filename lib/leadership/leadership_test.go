package leadership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const set = "current"

type trait func(*Replica)

func replica(node string, verified int, traits ...trait) Replica {
	r := Replica{Node: node, Counted: true, Verified: verified}
	for _, apply := range traits {
		apply(&r)
	}
	return r
}

func full(r *Replica)       { r.Full, r.VerifiedSet = true, set }
func fullBefore(r *Replica) { r.Full, r.VerifiedSet = true, "earlier" }
func failed(r *Replica)     { r.Failed = true }
func unhealthy(r *Replica)  { r.Unhealthy = true }
func refusing(r *Replica)   { r.RefusesWrites = true }
func absent(r *Replica)     { r.Absent = true }
func uncounted(r *Replica)  { r.Counted = false }

func TestHolder(t *testing.T) {
	keep := Decision{Lead: true, Reason: Holding}
	yield := func(reason Reason) Decision { return Decision{Reason: reason, Successor: "b"} }
	for name, tc := range map[string]struct {
		self, peer        Replica
		upstream, yielded bool
		want              Decision
	}{
		"still filling from the upstream":  {self: replica("a", 1), peer: replica("b", 9, full), upstream: true, want: keep},
		"incomplete with no upstream":      {self: replica("a", 1), peer: replica("b", 9, full), want: yield(NoUpstream)},
		"last pass failed":                 {self: replica("a", 1, failed), peer: replica("b", 9, full), upstream: true, want: yield(FillFailed)},
		"store refuses writes":             {self: replica("a", 1, refusing), peer: replica("b", 9, full), upstream: true, want: yield(RefusesWrites)},
		"full but unhealthy":               {self: replica("a", 9, full, unhealthy), peer: replica("b", 9, full), want: yield(Unhealthy)},
		"full for an earlier set":          {self: replica("a", 9, fullBefore), peer: replica("b", 9, full), want: yield(NoUpstream)},
		"full with a store at its budget":  {self: replica("a", 9, full, refusing), peer: replica("b", 9, full), want: keep},
		"has not read its store yet":       {self: replica("a", 0, uncounted), peer: replica("b", 9, full), want: keep},
		"nobody is full":                   {self: replica("a", 0, failed, unhealthy), peer: replica("b", 8), want: keep},
		"peer is full for an earlier set":  {self: replica("a", 1), peer: replica("b", 9, fullBefore), want: keep},
		"full peer is unhealthy":           {self: replica("a", 1), peer: replica("b", 9, full, unhealthy), want: keep},
		"full peer is gone":                {self: replica("a", 1), peer: replica("b", 9, full, absent), want: keep},
		"full of a process that has ended": {self: replica("a", 1), peer: replica("b", 9, full, uncounted), want: keep},
		"the last hand-over was not taken": {self: replica("a", 1), peer: replica("b", 9, full), yielded: true, want: keep},
	} {
		t.Run(name, func(t *testing.T) {
			view := View{Self: tc.self, Peers: []Replica{tc.peer}, Set: set, Holder: "a", Upstream: tc.upstream, RecentlyYielded: tc.yielded}
			assert.Equal(t, tc.want, Decide(view))
		})
	}
}

func TestVacantLeaseGoesTo(t *testing.T) {
	for name, tc := range map[string]struct {
		replicas []Replica
		lapsed   string
		want     []string
	}{
		"the first name among equals":       {replicas: []Replica{replica("b", 0), replica("a", 0)}, want: []string{"a"}},
		"the one that holds the most":       {replicas: []Replica{replica("a", 1), replica("b", 5)}, want: []string{"b"}},
		"a full one before a larger count":  {replicas: []Replica{replica("a", 20, fullBefore), replica("b", 9, full)}, want: []string{"b"}},
		"a full one that refuses writes":    {replicas: []Replica{replica("a", 8), replica("b", 9, full, refusing)}, want: []string{"b"}},
		"a healthy one":                     {replicas: []Replica{replica("a", 5, unhealthy), replica("b", 1)}, want: []string{"b"}},
		"a writable one":                    {replicas: []Replica{replica("a", 5, refusing), replica("b", 1)}, want: []string{"b"}},
		"the largest when none is writable": {replicas: []Replica{replica("a", 1, refusing), replica("b", 5, refusing)}, want: []string{"b"}},
		"one with an error alone":           {replicas: []Replica{replica("a", 1), replica("b", 5, failed)}, want: []string{"b"}},
		"one that answers":                  {replicas: []Replica{replica("a", 9, full, absent), replica("b", 1)}, want: []string{"b"}},
		"another than the lapsed holder":    {replicas: []Replica{replica("a", 9, full), replica("b", 1)}, lapsed: "a", want: []string{"b"}},
		"nobody while a store is unread":    {replicas: []Replica{replica("a", 1), replica("b", 0, uncounted)}},
		"a full one beside an unread store": {replicas: []Replica{replica("a", 0, uncounted), replica("b", 9, full)}, want: []string{"b"}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tc.want, takers(tc.replicas, View{Holder: tc.lapsed, Lapsed: tc.lapsed != ""}))
		})
	}
}

// takers returns the live replicas that want the lease when all of them see the same facts.
func takers(replicas []Replica, view View) []string {
	var nodes []string
	for _, self := range replicas {
		view.Self, view.Peers, view.Set = self, replicas, set
		gone := self.Absent || (view.Lapsed && self.Node == view.Holder)
		if !gone && Decide(view).Lead {
			nodes = append(nodes, self.Node)
		}
	}
	return nodes
}

func randomReplicas(r *rand.Rand) []Replica {
	replicas := make([]Replica, 1+r.IntN(5))
	for i := range replicas {
		replicas[i] = replica(fmt.Sprint("master-", i), r.IntN(4))
		for _, apply := range []trait{full, full, fullBefore, failed, unhealthy, refusing, absent, uncounted} {
			if r.IntN(4) == 0 {
				apply(&replicas[i])
			}
		}
	}
	replicas[r.IntN(len(replicas))].Absent = false
	return replicas
}

func TestProperties(t *testing.T) {
	handOvers := 0
	for seed := range uint64(20000) {
		r := rand.New(rand.NewPCG(seed, 0))
		replicas, upstream := randomReplicas(r), r.IntN(2) == 0
		live := slices.DeleteFunc(slices.Clone(replicas), func(r Replica) bool { return r.Absent })

		require.LessOrEqual(t, len(takers(replicas, View{})), 1, "seed %d: two take a fresh vacancy", seed)
		chosen := takers(replicas, View{VacantFor: Patience})
		require.Len(t, chosen, 1, "seed %d: exactly one is chosen", seed)
		require.Len(t, takers(replicas, View{VacantFor: 5 * Patience}), len(live), "seed %d: a vacancy can last", seed)
		require.Equal(t, chosen, takers(replicas, View{Holder: chosen[0], Upstream: upstream}), "seed %d: the chosen one steps aside again", seed)

		holder := live[r.IntN(len(live))]
		view := View{Self: holder, Peers: replicas, Set: set, Holder: holder.Node, Upstream: upstream}
		decision := Decide(view)
		if !decision.Lead {
			handOvers++
			require.Equal(t, []string{decision.Successor}, takers(replicas, View{}), "seed %d: the successor does not take over at once", seed)
			successor := replicas[slices.IndexFunc(replicas, func(r Replica) bool { return r.Node == decision.Successor })]
			require.True(t, successor.Full && successor.VerifiedSet == set, "seed %d: stepped aside for an incomplete replica", seed)
		}
		r.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
		require.Equal(t, decision, Decide(view), "seed %d: the order of entries matters", seed)
	}
	assert.Greater(t, handOvers, 500)
}
