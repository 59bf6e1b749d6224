package placement

import (
	"cmp"
	"slices"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
)

// Reasons why an outdated pod is not replaced.
const (
	BlockedPeerNotReady   = "PeerNotReady"
	BlockedImageNotPulled = "ImageNotPulled"
	BlockedOnlyCopy       = "OnlyCopy"
)

// Rollout is what the replacement of store pods depends on.
type Rollout struct {
	Cluster
	// Revision and Image are those of the StatefulSet's present template.
	Revision, Image string
	// PathArg is the template's argument that names the store's directory.
	PathArg string
	Storage v1alpha1.RegistryStorage
	// Installers are the pods that pull the store's image on each node. Deckhouse has none.
	Installers []Pod
	// InstallersWanted is how many of them their DaemonSet asks for.
	InstallersWanted int
}

// Next returns the one pod to delete now: an outdated one, or one on a node that is no longer selected,
// followers before the leader. If there is such a pod but none may go yet, it says why.
func (r Rollout) Next() (next *Pod, blocked string) {
	var due []Pod
	for _, pod := range r.Pods {
		// Deleting a pod on a dead node would not finish, and wins nothing.
		node, _ := r.Node(pod.Node)
		if !pod.Leaving && (pod.Node == "" || node.Ready) && (pod.Revision != r.Revision || r.moves(pod)) {
			due = append(due, pod)
		}
	}
	rank := func(pod Pod) int {
		switch {
		case !pod.Ready:
			return 0
		case pod.Node != r.Storage.Status.Leader:
			return 1
		}
		return 2
	}
	slices.SortFunc(due, func(a, b Pod) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Name, a.Name)) })
	for _, pod := range due {
		reason := r.holdsBack(pod)
		if reason == "" {
			return &pod, ""
		}
		if blocked = cmp.Or(blocked, reason); reason != BlockedOnlyCopy {
			break
		}
	}
	return nil, blocked
}

func (r Rollout) moves(pod Pod) bool {
	node, exists := r.Node(pod.Node)
	return exists && !node.Matches(r.Selector)
}

func (r Rollout) holdsBack(pod Pod) string {
	moves := r.moves(pod)
	if pod.Node == "" || !pod.Ready && !moves {
		return ""
	}
	// A selector that matches no node is a mistake, and no successor will come.
	if r.Selected() == 0 {
		return BlockedOnlyCopy
	}
	if !moves && !r.imagePulled(pod.Node) {
		return BlockedImageNotPulled
	}
	view := gate.View{Spec: r.Storage.Spec, Pods: r.GatePods()}
	var peers []v1alpha1.ReplicaStatus
	for _, node := range r.Nodes {
		runs := slices.ContainsFunc(r.Pods, func(p Pod) bool { return p.Node == node.Name && p.Ready })
		report := r.Storage.Status.Replica(node.Name)
		switch {
		case node.Name == pod.Node || !node.Ready:
		case report != nil && view.Fresh(*report):
			peers = append(peers, *report)
		case node.Matches(r.Selector) || runs:
			return BlockedPeerNotReady
		}
	}
	// The only replica there is has to be restarted in place. Agents hold pulls meanwhile. In another directory,
	// though, it would come back without its images.
	keepsImages := !moves && (r.PathArg == "" || slices.Contains(pod.Args, r.PathArg))
	if keepsImages && r.Selected() == 1 {
		return ""
	}
	own := r.Storage.Status.Replica(pod.Node)
	if own == nil {
		return ""
	}
	soleSource := r.Storage.Spec.Upstream == nil && (len(peers) == 0 || own.Full && !slices.ContainsFunc(peers, view.Full))
	if soleSource || own.SingleCopyImages > 0 {
		return BlockedOnlyCopy
	}
	return ""
}

func (r Rollout) imagePulled(node string) bool {
	// When no installer is missing, a node without one will never have one to wait for.
	if !slices.ContainsFunc(r.Installers, func(installer Pod) bool { return installer.Node == node }) {
		return len(r.Installers) >= r.InstallersWanted
	}
	return slices.ContainsFunc(r.Installers, func(installer Pod) bool {
		return installer.Node == node && installer.Ready &&
			slices.ContainsFunc(installer.Args, func(arg string) bool { return strings.HasSuffix(arg, "="+r.Image) })
	})
}
