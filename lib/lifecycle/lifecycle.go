// Package lifecycle decides what Helm renders: the state in effect, which follows the settings only as fast
// as pulls allow.
package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/usage"
)

// ForcedCleaning is how long a forced removal still waits for the nodes to be cleaned.
const ForcedCleaning = time.Minute

// Stage is how much of the module exists.
type Stage string

// The stages, in the order of a life.
const (
	Off      Stage = "Off"
	Active   Stage = "Active"
	Draining Stage = "Draining"
	Cleaning Stage = "Cleaning"
)

// State is the state in effect. The chart stores it, so that a restarted operator resumes from it.
type State struct {
	Stage Stage `json:"stage"`
	// Since is when Draining or Cleaning began.
	Since time.Time `json:"since,omitzero"`
	// Settings are the last valid ones with mode Managed.
	Settings settings.Settings `json:"settings"`
	Store    Store             `json:"store"`
	// AddressPublished tells the platform's workloads to use the in-cluster address.
	AddressPublished bool `json:"addressPublished"`
}

// Exists reports whether the chart renders anything.
func (s State) Exists() bool { return s.Stage != "" && s.Stage != Off }

// Store is the store's workload.
type Store struct {
	Enabled  bool `json:"enabled"`
	Replicas int  `json:"replicas"`
	// Nodes is how many nodes are selected.
	Nodes        int               `json:"nodes"`
	Path         string            `json:"path"`
	NodeSelector map[string]string `json:"nodeSelector"`
	Reserve      string            `json:"reserve"`
}

// Agent is what a RegistryNode says of its node.
type Agent struct {
	Node string
	// ListsStore and ListsUpstream tell of its spec; UsesStore, of its status.
	ListsStore, ListsUpstream, UsesStore bool
	// Current is set when the agent serves the spec as it is now. Reported is set if it ever wrote a status.
	Current, Reported bool
	// CA is the fingerprint of the bundle that the spec has for the store.
	CA string
}

// Observed is the cluster.
type Observed struct {
	Now time.Time
	// Rendered is the stage that Helm last put in place.
	Rendered  Stage
	Nodes     []placement.Node
	Agents    []Agent
	StorePods []placement.Pod
	// CacheInEffect is set while the controller wants a store; StoreFull, while its leader holds the set.
	CacheInEffect, StoreFull bool
	EngineMasters            bool
	// InCluster are the workloads that name the in-cluster address. It is counted only while Draining.
	InCluster usage.References
	// Clean reports whether the agent is gone from a node.
	Clean  func(node string) bool
	Forced bool
}

// Next returns the state that follows, and what a removal waits for. wanted is nil if the settings are invalid.
func Next(state State, wanted *settings.Settings, cluster Observed) (next State, waiting string) {
	state.Stage = cmp.Or(state.Stage, Off)
	now := cluster.Now.UTC().Truncate(time.Second)
	switch {
	case wanted != nil && wanted.Mode == v1alpha1.ModeManaged:
		state.Stage, state.Settings, state.Since = Active, *wanted, time.Time{}
	case wanted != nil && state.Stage == Active:
		state.Stage, state.Since = Draining, now
	case state.Stage == Draining && cluster.Rendered == Draining:
		if cluster.InCluster.Count > 0 && !cluster.Forced {
			waiting = fmt.Sprintf("Removal waits for workloads to stop naming %s: %s", platform.InClusterAddress, cluster.InCluster)
		} else {
			state.Stage, state.Since = Cleaning, now
		}
	case state.Stage == Cleaning && cluster.Rendered == Cleaning:
		dirty := cluster.dirtyNodes()
		if len(dirty) == 0 || cluster.Forced && cluster.Now.Sub(state.Since) >= ForcedCleaning {
			state.Stage = Off
		} else {
			waiting = fmt.Sprintf("Removal waits for nodes to be cleaned, %d in all: %s", len(dirty), strings.Join(dirty[:min(len(dirty), 8)], ", "))
		}
	}
	if state.Stage == Off {
		return State{Stage: Off}, ""
	}
	if state.Stage != Active {
		waiting = cmp.Or(waiting, "Removal is under way")
	}
	state.Store = cluster.store(state)
	state.AddressPublished = state.Stage == Active && (state.AddressPublished || cluster.servesAddress())
	return state, waiting
}

// liveNodes are those that can run an agent and answer.
func (o Observed) liveNodes() map[string]bool {
	live := map[string]bool{}
	for _, node := range o.Nodes {
		live[node.Name] = node.Ready && runsAgent(node)
	}
	return live
}

func runsAgent(node placement.Node) bool { return node.Labels["kubernetes.io/os"] != "windows" }

func (o Observed) dirtyNodes() []string {
	var dirty []string
	for node, live := range o.liveNodes() {
		if live && !o.Clean(node) {
			dirty = append(dirty, node)
		}
	}
	slices.Sort(dirty)
	return dirty
}

func (o Observed) store(state State) Store {
	store, live := state.Store, o.liveNodes()
	var asked settings.Storage
	if state.Settings.Storage != nil {
		asked = *state.Settings.Storage
	}
	// A store that is only being held stays where it is, whatever the settings now leave out.
	if asked.Cache || !store.Enabled {
		store.Path, store.NodeSelector, store.Reserve = cmp.Or(asked.Path, platform.StorePath), asked.NodeSelector, asked.Reserve
		if asked.Path == "" && o.EngineMasters {
			store.Path = platform.EngineStorePath
		}
		if len(store.NodeSelector) == 0 {
			store.NodeSelector = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		}
	}
	store.Enabled = asked.Cache || o.CacheInEffect || store.Enabled && slices.ContainsFunc(o.Agents, func(agent Agent) bool {
		return agent.ListsStore || agent.UsesStore && live[agent.Node]
	})
	cluster := placement.Cluster{Nodes: o.Nodes, Selector: store.NodeSelector, Pods: o.StorePods}
	store.Replicas, store.Nodes = cluster.Replicas(), cluster.Selected()
	return store
}

// servesAddress reports whether every node has a source for the in-cluster address.
func (o Observed) servesAddress() bool {
	serving := map[string]bool{}
	for _, agent := range o.Agents {
		serving[agent.Node] = agent.Current && (agent.ListsUpstream || agent.ListsStore && o.StoreFull)
	}
	return len(o.Nodes) > 0 && !slices.ContainsFunc(o.Nodes, func(node placement.Node) bool { return runsAgent(node) && !serving[node.Name] })
}

// Trusts reports whether every live agent and replica has taken the CA bundle with a fingerprint.
func (o Observed) Trusts(fingerprint string, replicas []v1alpha1.ReplicaStatus) bool {
	live := o.liveNodes()
	return !slices.ContainsFunc(o.Agents, func(agent Agent) bool {
		return live[agent.Node] && agent.ListsStore && (agent.CA != fingerprint || agent.Reported && !agent.Current)
	}) && !slices.ContainsFunc(replicas, func(replica v1alpha1.ReplicaStatus) bool {
		return live[replica.Node] && replica.TrustedCA != fingerprint
	})
}
