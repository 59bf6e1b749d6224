package arbitrate_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/oci"
)

func object(name string, second int64, match string) v1alpha1.RegistryUpstream {
	o := v1alpha1.RegistryUpstream{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(second, 0)}}
	o.Spec.Match, o.Spec.Upstream.Host = match, "vendor.example"
	return o
}

// sized pads a spec to exactly so many bytes of JSON.
func sized(t *testing.T, o v1alpha1.RegistryUpstream, bytes int) v1alpha1.RegistryUpstream {
	o.Spec.Upstream.Auth = &v1alpha1.RouteCredentials{Password: "p"}
	encoded, err := json.Marshal(o.Spec)
	require.NoError(t, err)
	o.Spec.Upstream.Auth.Password += strings.Repeat("p", bytes-len(encoded))
	return o
}

func reasons(objects ...v1alpha1.RegistryUpstream) (verdicts []string) {
	for _, verdict := range arbitrate.Decide(objects, []string{"primary.example", "mirror.example:5000"}, nil) {
		verdicts = append(verdicts, verdict.Object.Name+" "+verdict.Reason)
	}
	return verdicts
}

func TestVerdicts(t *testing.T) {
	disagreeing := object("forms", 1, "forms.example")
	disagreeing.Spec.Upstream.Auth = &v1alpha1.RouteCredentials{Auth: oci.EncodeLogin("u", "p"), Username: "u", Password: "q"}
	require.Equal(t, []string{
		"forms InvalidSpec", "port InvalidSpec", "z-oldest Accepted", "a MatchConflict", "b MatchConflict", "other-port Accepted",
		"agent ShadowsPrimary", "cluster ShadowsPrimary", "mirror ShadowsPrimary", "primary ShadowsPrimary", "valid Accepted",
	}, reasons(
		object("b", 3, "ONE.example:80"), object("a", 3, "one.example"), object("z-oldest", 2, "One.example:443"),
		object("other-port", 4, "one.example:5000"), object("port", 1, "one.example:99999"), disagreeing,
		object("primary", 5, "Primary.Example:443"), object("mirror", 5, "mirror.example:5000"),
		object("cluster", 5, "Registry.d8-system.svc:5001"), object("agent", 5, "127.0.0.1:5001"), object("valid", 6, "forms.example"),
	))
}

func TestLimits(t *testing.T) {
	var many []v1alpha1.RegistryUpstream
	for i := range arbitrate.MaxRoutes + 1 {
		many = append(many, object(fmt.Sprint(i), int64(i), fmt.Sprint("host", i)))
	}
	require.Equal(t, []string{"255 Accepted", "256 LimitExceeded"}, reasons(many...)[255:])
	require.Equal(t, []string{"0 Accepted", "1 LimitExceeded", "2 Accepted", "3 LimitExceeded"},
		reasons(sized(t, many[0], arbitrate.MaxSpecBytes-200), sized(t, many[1], 201), sized(t, many[2], 200), many[3]))
}

func TestCreatingNeverDisplaces(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var objects []v1alpha1.RegistryUpstream
		var held []arbitrate.Claim
		for i := range 30 {
			created := object(fmt.Sprint(random.Uint32()), int64(i/10), fmt.Sprint("host", random.IntN(20)))
			objects = append(objects, sized(t, created, 200+random.IntN(40<<10)))
			random.Shuffle(len(objects), func(a, b int) { objects[a], objects[b] = objects[b], objects[a] })
			var claims []arbitrate.Claim
			bytes := 0
			for _, verdict := range arbitrate.Decide(objects, nil, held) {
				if verdict.Accepted() {
					require.False(t, slices.ContainsFunc(claims, func(c arbitrate.Claim) bool { return c.Match == verdict.Claim.Match }))
					claims, bytes = append(claims, *verdict.Claim), bytes+verdict.Claim.Bytes
				}
			}
			require.Subset(t, claims, held, "seed %d", seed)
			require.LessOrEqual(t, bytes, arbitrate.MaxSpecBytes)
			held = claims
		}
	}
}

func TestAnEditTakesARouteAwayOnlyByChangingItsMatch(t *testing.T) {
	first := object("a", 1, "a.example")
	first.Generation = 1
	claim := *arbitrate.Decide([]v1alpha1.RegistryUpstream{first}, nil, nil)[0].Claim
	probed := func(generation int64, reason string) func(*v1alpha1.RegistryUpstream) {
		return func(o *v1alpha1.RegistryUpstream) {
			o.Status.Probe = &v1alpha1.ProbeResult{Generation: generation, Reason: reason}
		}
	}
	for i, test := range []struct {
		edit    func(*v1alpha1.RegistryUpstream)
		reason  string
		serving int64
	}{
		{probed(1, v1alpha1.ReasonProbed), v1alpha1.ReasonProbing, 1},
		{probed(2, v1alpha1.ReasonAuthFailed), v1alpha1.ReasonProbeFailed, 1},
		{probed(2, v1alpha1.ReasonProbed), v1alpha1.ReasonAccepted, 2},
		{probed(2, v1alpha1.ReasonInconclusive), v1alpha1.ReasonAccepted, 2},
		{func(o *v1alpha1.RegistryUpstream) { *o = sized(t, *o, arbitrate.MaxSpecBytes+1) }, v1alpha1.ReasonLimitExceeded, 1},
		{func(o *v1alpha1.RegistryUpstream) { o.Spec.Upstream.Host = "?" }, v1alpha1.ReasonInvalidSpec, 1},
		{func(o *v1alpha1.RegistryUpstream) { o.Spec.Match = "b.example" }, v1alpha1.ReasonAccepted, 2},
	} {
		edited := first
		edited.Generation = 2
		test.edit(&edited)
		verdict := arbitrate.Decide([]v1alpha1.RegistryUpstream{edited}, nil, []arbitrate.Claim{claim})[0]
		require.Equal(t, test.reason, verdict.Reason, i)
		require.Equal(t, test.serving, verdict.Claim.Generation, i)
	}

	// The first version recorded no generation.
	claim.Generation, first.Generation = 0, 7
	require.True(t, arbitrate.Decide([]v1alpha1.RegistryUpstream{first}, nil, []arbitrate.Claim{claim})[0].Accepted())
}
