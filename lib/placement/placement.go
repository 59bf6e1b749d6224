// Package placement decides where the store's replicas run, which have left, and which pod to replace next.
package placement

import (
	"slices"
	"strconv"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
)

// Node is a Kubernetes node.
type Node struct {
	Name   string
	UID    string
	Labels map[string]string
	Ready  bool
}

// Matches reports whether the node has every label of the selector.
func (n Node) Matches(selector map[string]string) bool {
	for key, value := range selector {
		if have, found := n.Labels[key]; !found || have != value {
			return false
		}
	}
	return true
}

// Pod is a pod of one of the module's workloads.
type Pod struct {
	gate.Pod
	Name     string
	UID      string
	Revision string
	// Leaving is set once its deletion has begun.
	Leaving bool
	// Args are those of all its containers.
	Args []string
}

// Cluster is the nodes, and the store on them.
type Cluster struct {
	Nodes    []Node
	Selector map[string]string
	Pods     []Pod
}

// Node returns the node with a name.
func (c Cluster) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i], true
	}
	return Node{}, false
}

// Selected counts the nodes that should run a replica.
func (c Cluster) Selected() int {
	count := 0
	for _, node := range c.Nodes {
		if node.Matches(c.Selector) {
			count++
		}
	}
	return count
}

// Replicas returns the size of the StatefulSet. A StatefulSet shrinks from its highest ordinal, wherever that
// runs, so the size never cuts off a pod on a node that exists: Next removes those when it is safe. A pod on
// a node that is no longer selected counts extra, so that its successor starts beside it.
func (c Cluster) Replicas() int {
	size, highest := c.Selected(), 0
	for _, pod := range c.Pods {
		node, exists := c.Node(pod.Node)
		if !exists {
			continue
		}
		if !node.Matches(c.Selector) {
			size++
		}
		if ordinal, err := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:]); err == nil {
			highest = max(highest, ordinal+1)
		}
	}
	return max(size, highest)
}

// Departed reports whether a replica is gone for good: its node was deleted, or is not selected and has no
// pod. One that is merely down, or between two pods, has not departed.
func (c Cluster) Departed(replica v1alpha1.ReplicaStatus) bool {
	node, exists := c.Node(replica.Node)
	return !exists || !node.Matches(c.Selector) && !slices.ContainsFunc(c.Pods, func(p Pod) bool { return p.Node == node.Name })
}

// GatePods returns the store's pods as the gate needs them. A pod on a dead node still says Ready for a while.
func (c Cluster) GatePods() []gate.Pod {
	var pods []gate.Pod
	for _, pod := range c.Pods {
		if node, exists := c.Node(pod.Node); exists {
			pod.Ready = pod.Ready && node.Ready
			pods = append(pods, pod.Pod)
		}
	}
	return pods
}
