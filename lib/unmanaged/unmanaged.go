// Package unmanaged deals with RegistryUpstreams while the module configures no node: which are accepted, and which
// of those a node's containerd can follow with no agent.
package unmanaged

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/releases"
)

// namedNodes bounds how many node groups, and how many nodes, a message names.
const namedNodes = 10

// Cluster is what the decisions depend on.
type Cluster struct {
	Upstreams []v1alpha1.RegistryUpstream
	// Primary is the host that Deckhouse was installed from, if it was.
	Primary string
	Sources []releases.Source
}

// Verdicts judges the objects by the controller's rules, oldest first.
func (c Cluster) Verdicts() []arbitrate.Verdict {
	// There is no layout to remember the claims in, so the statuses tell who came first within a second.
	var held []arbitrate.Claim
	for _, object := range c.Upstreams {
		if !object.Status.Accepted {
			continue
		}
		if alone := arbitrate.Decide([]v1alpha1.RegistryUpstream{object}, nil, nil)[0]; alone.Accepted() {
			held = append(held, *alone.Claim)
		}
	}
	return arbitrate.Decide(c.Upstreams, []string{c.Primary}, held)
}

// OldRuntimes are the parts of a cluster that run containerd v1.
type OldRuntimes struct {
	// Nodes are those that belong to no group.
	Groups, Nodes map[string]bool
}

func (o OldRuntimes) String() string {
	var parts []string
	name := func(kind string, set map[string]bool) {
		names := slices.Sorted(maps.Keys(set))
		if len(names) > namedNodes {
			names = append(names[:namedNodes], fmt.Sprintf("%d more", len(set)-namedNodes))
		}
		if len(names) > 0 {
			parts = append(parts, kind+" "+strings.Join(names, ", "))
		}
	}
	name("node groups", o.Groups)
	name("nodes", o.Nodes)
	return strings.Join(parts, "; ")
}

// Notes returns what to add to the acceptance of each object that some nodes do not apply, by its name.
// oldRuntimes is asked only if the answer matters, since it has to list every node.
func (c Cluster) Notes(verdicts []arbitrate.Verdict, oldRuntimes func() (OldRuntimes, error)) (map[string]string, error) {
	notes := map[string]string{}
	if skipped := c.Plan(verdicts, Node{ContainerdV1: true}).Skipped; len(skipped) > 0 {
		old, err := oldRuntimes()
		if err != nil {
			return nil, err
		}
		if where := old.String(); where != "" {
			for _, skip := range skipped {
				notes[skip.Object] = fmt.Sprintf("Not applied with containerd v1 (%s): %s.", where, skip.Why)
			}
		}
	}
	for _, skip := range c.Plan(verdicts, Node{}).Skipped {
		notes[skip.Object] = strings.TrimSpace(fmt.Sprintf("%s Not applied with containerd v2, except on Immutable nodes: %s.", notes[skip.Object], skip.Why))
	}
	return notes, nil
}
