// Package arbitrate decides which RegistryUpstreams become routes.
package arbitrate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
)

// Limits on what is accepted, since every node holds and watches all of it.
const (
	MaxRoutes    = 256
	MaxSpecBytes = 256 << 10
)

// Claim is the room that one object's route takes in the layout.
type Claim struct {
	UID   string `json:"uid"`
	Match string `json:"match"`
	Bytes int    `json:"bytes"`
	// Generation is that of the spec which the route was made from, or 0 if that is not known.
	Generation int64 `json:"generation,omitempty"`
}

// AwaitsProbe reports whether the claim's object has a valid edit that would change where its match is served from,
// and that no probe has cleared. It returns the canonical form of the edited registry.
func (c Claim) AwaitsProbe(object v1alpha1.RegistryUpstream) (v1alpha1.Upstream, bool) {
	result := probeOf(object)
	if c.Generation == 0 || c.Generation == object.Generation || result.Reason == v1alpha1.ReasonProbed || result.Reason == v1alpha1.ReasonInconclusive {
		return v1alpha1.Upstream{}, false
	}
	edited, upstream, err := read(object)
	return upstream, err == nil && edited.Match == c.Match
}

// probeOf returns the result for the object's present spec, which is zero if there is none.
func probeOf(object v1alpha1.RegistryUpstream) v1alpha1.ProbeResult {
	if result := object.Status.Probe; result != nil && result.Generation == object.Generation {
		return *result
	}
	return v1alpha1.ProbeResult{}
}

// Verdict is the decision on one object.
type Verdict struct {
	Object v1alpha1.RegistryUpstream
	// Reason is v1alpha1.ReasonAccepted or why it is not; Conflict says the latter in words. With ReasonProbing
	// nothing is decided yet, and the object's status stays as it is.
	Reason   string
	Conflict string
	// Claim is set if the object has a route. For an object that is not accepted, it is the route of an earlier
	// spec, which a mistaken edit does not take away.
	Claim *Claim
	// Upstream is the canonical form of an accepted object's registry.
	Upstream v1alpha1.Upstream
}

// Accepted reports whether the object's present spec is in the layout.
func (v Verdict) Accepted() bool { return v.Reason == v1alpha1.ReasonAccepted }

// Status returns the object's status with the verdict in it. note is added to an acceptance.
func (v Verdict) Status(note string, now time.Time) v1alpha1.RegistryUpstreamStatus {
	accepted := v1alpha1.NewCondition(v1alpha1.ConditionAccepted, v.Accepted(), v.Reason, cmp.Or(v.Conflict, note))
	return v1alpha1.RegistryUpstreamStatus{
		ObservedGeneration: v.Object.Generation,
		Accepted:           v.Accepted(),
		Conflict:           v.Conflict,
		Conditions:         v1alpha1.StampConditions(v.Object.Status.Conditions, v.Object.Generation, now, accepted),
	}
}

// Decide judges objects in the order of their creation, and returns the verdicts in that order.
// primaryHosts cannot be matched. held are the claims of the previous decision.
func Decide(objects []v1alpha1.RegistryUpstream, primaryHosts []string, held []Claim) []Verdict {
	room := room{primary: map[string]bool{}, owners: map[string]string{}}
	for _, host := range primaryHosts {
		room.primary[address.HostKey(host)] = true
	}
	previous := make(map[string]*Claim, len(held))
	for _, claim := range held {
		previous[claim.UID] = &claim
	}
	// Creation times are whole seconds. Within one, whoever already has a route came first.
	newcomer := func(object v1alpha1.RegistryUpstream) int {
		if previous[string(object.UID)] == nil {
			return 1
		}
		return 0
	}
	ordered := slices.SortedFunc(slices.Values(objects), func(a, b v1alpha1.RegistryUpstream) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), newcomer(a)-newcomer(b), cmp.Compare(a.Name, b.Name))
	})

	verdicts := make([]Verdict, len(ordered))
	for i, object := range ordered {
		verdicts[i] = room.judge(object, previous[string(object.UID)])
	}
	return verdicts
}

// room is what the routes accepted so far have left.
type room struct {
	primary map[string]bool
	owners  map[string]string
	bytes   int
}

func (r *room) judge(object v1alpha1.RegistryUpstream, previous *Claim) Verdict {
	verdict := Verdict{Object: object}
	claim, upstream, err := read(object)
	if err != nil {
		verdict.Reason, verdict.Conflict = v1alpha1.ReasonInvalidSpec, err.Error()
	} else {
		verdict.Reason, verdict.Conflict = r.admits(claim)
	}
	// A valid edit of the match gives the old one up.
	if previous != nil && (err != nil || claim.Match == previous.Match) && r.fits(*previous) {
		if _, waits := previous.AwaitsProbe(object); waits && verdict.Accepted() {
			verdict.Reason = v1alpha1.ReasonProbing
			if result := probeOf(object); result.Reason != "" {
				verdict.Reason, verdict.Conflict = v1alpha1.ReasonProbeFailed, fmt.Sprintf("the edit fails its probe with %s: %s", result.Reason, result.Message)
			}
		}
		if !verdict.Accepted() {
			verdict.Claim = previous
			verdict.Conflict += "; the last valid spec keeps serving"
		}
	}
	if verdict.Accepted() {
		verdict.Claim, verdict.Upstream = &claim, upstream
	}
	if verdict.Claim != nil {
		r.owners[address.HostKey(verdict.Claim.Match)] = object.Name
		r.bytes += verdict.Claim.Bytes
	}
	return verdict
}

func (r *room) fits(claim Claim) bool {
	reason, _ := r.admits(claim)
	return reason == v1alpha1.ReasonAccepted
}

func (r *room) admits(claim Claim) (reason, conflict string) {
	key := address.HostKey(claim.Match)
	switch {
	case r.primary[key] || address.IsAgent(claim.Match):
		return v1alpha1.ReasonShadowsPrimary, fmt.Sprintf("match %s would intercept the Primary registry", claim.Match)
	case r.owners[key] != "":
		return v1alpha1.ReasonMatchConflict, fmt.Sprintf("match %s is already used by RegistryUpstream %s", claim.Match, r.owners[key])
	case len(r.owners) == MaxRoutes:
		return v1alpha1.ReasonLimitExceeded, fmt.Sprintf("the limit of %d accepted objects is reached", MaxRoutes)
	case r.bytes+claim.Bytes > MaxSpecBytes:
		return v1alpha1.ReasonLimitExceeded, fmt.Sprintf("its spec of %d bytes would exceed the limit of %d KiB for all accepted specs", claim.Bytes, MaxSpecBytes>>10)
	}
	return v1alpha1.ReasonAccepted, ""
}

func read(object v1alpha1.RegistryUpstream) (Claim, v1alpha1.Upstream, error) {
	match, err := address.CleanHost(object.Spec.Match, v1alpha1.SchemeHTTPS)
	if err != nil {
		return Claim{}, v1alpha1.Upstream{}, fmt.Errorf("spec.match: %w", err)
	}
	typed := object.Spec.Upstream.Upstream()
	upstream, err := address.CleanUpstream(typed)
	if err != nil {
		return Claim{}, upstream, fmt.Errorf("spec.upstream.%w", err)
	}
	for i, registry := range typed.Registries() {
		if !address.FormsAgree(registry.Auth) {
			field := "spec.upstream"
			if i > 0 {
				field += fmt.Sprintf(".mirrors[%d]", i-1)
			}
			return Claim{}, upstream, fmt.Errorf("%s.auth: auth names another login than username and password", field)
		}
	}
	encoded, err := json.Marshal(object.Spec)
	return Claim{UID: string(object.UID), Match: match, Bytes: len(encoded), Generation: object.Generation}, upstream, err
}
