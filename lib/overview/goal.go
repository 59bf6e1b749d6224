package overview

import (
	"fmt"
	"slices"
	"strings"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
)

// Goal is a state that a script can wait for.
type Goal string

// Goals.
const (
	// Converged is the latest settings in effect on every live node and replica.
	Converged Goal = "converged"
	// Replicated is the expected set, and all that was pushed, on every replica.
	Replicated Goal = "replicated"
	// AirGapped is Converged, with no upstream in the store or in any layout.
	AirGapped Goal = "air-gap"
)

// ParseGoal reads a goal, also as kubectl wait would have it: condition=Converged.
func ParseGoal(typed string) (Goal, error) {
	name := strings.TrimPrefix(strings.ToLower(address.Trim(typed)), "condition=")
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(name) {
	case "converged":
		return Converged, nil
	case "replicated":
		return Replicated, nil
	case "airgap", "airgapped":
		return AirGapped, nil
	}
	return "", fmt.Errorf("cannot wait for %.40q: use %s, %s or %s", typed, Converged, Replicated, AirGapped)
}

// Pending says what stands between the cluster and the goal, or nothing. For Replicated that leaves the pushed
// images, which only the replicas themselves can tell of without delay.
func (g Goal) Pending(observed Observed) string {
	overview := Of(observed)
	for _, finding := range overview.Findings {
		if g.heldBy(finding) {
			return finding.String()
		}
	}
	switch {
	case g == Converged:
		return ""
	case overview.Store == nil:
		return "the cache to be turned on"
	case g == Replicated && observed.Storage.Spec.NeedSync:
		return "every replica to hold the expected set"
	case g == Replicated:
		return ""
	case overview.ConfiguredUpstream != "":
		return "primary.upstream to be removed from the settings"
	case overview.Store.AirGap != AirGapActive || overview.EffectiveUpstream != "":
		return strings.TrimSpace("the upstream to be dropped. " + overview.Store.HeldBackBy)
	case slices.ContainsFunc(observed.Agents, func(agent v1alpha1.RegistryNode) bool { return agent.Spec.Backend(v1alpha1.BackendUpstream) != nil }):
		return "the upstream to leave the nodes' layouts"
	}
	return ""
}

func (g Goal) heldBy(finding Finding) bool {
	switch {
	// Somebody's rejected route is a verdict, and the module has nothing left to do about it.
	case finding.Severity == Notice || finding.Severity == Problem && strings.HasPrefix(finding.Subject, RouteSubject("")):
		return false
	case g == Replicated:
		return finding.Subject == SubjectSettings || finding.Reason == reasonUnseen && (finding.Subject == SubjectConfig || finding.Subject == SubjectStorage)
	}
	return true
}
