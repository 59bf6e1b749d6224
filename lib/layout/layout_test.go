package layout_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/layout"
)

// registry returns a registry whose password says which host it is for.
func registry(host, password string) v1alpha1.Registry {
	return v1alpha1.Registry{Address: v1alpha1.Address{Host: host}, Auth: &v1alpha1.Credentials{Username: "u", Password: "secret " + host + " " + password}}
}

func TestAnyHistoryOfChangesKeepsASourceAndEachPasswordAtHome(t *testing.T) {
	hosts := []string{"a.example", "b.example", "bad.example", "not a host"}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func() v1alpha1.Registry {
			return registry(hosts[random.IntN(len(hosts))], []string{"1", "2"}[random.IntN(2)])
		}
		in := layout.Input{Checks: gate.Checks(), Access: layout.Access{ReadPassword: "secret m0:4281 "}}
		everNamed, everResolved := []v1alpha1.Endpoint{}, []layout.Credentials{}
		for range 40 {
			spec := v1alpha1.RegistryConfigSpec{Mode: v1alpha1.ModeManaged, Storage: v1alpha1.StorageConfig{Cache: random.IntN(2) == 0, Source: &v1alpha1.Source{}}}
			in.Config.Generation++
			if random.IntN(4) > 0 {
				spec.Primary.Upstream = &v1alpha1.Upstream{Registry: pick(), Mirrors: []v1alpha1.Registry{pick(), pick()}[:random.IntN(3)]}
				if random.IntN(3) > 0 {
					in.Config.Status.Probe = &v1alpha1.ProbeResult{Generation: in.Config.Generation, Reason: v1alpha1.ReasonProbed}
					if spec.Primary.Upstream.Host == "bad.example" {
						in.Config.Status.Probe.Reason = v1alpha1.ReasonAuthFailed
					}
				}
			}
			in.Config.Spec = spec
			plan := layout.Compile(in)

			require.False(t, len(in.Record.Layout.Backends) > 0 && len(plan.Record.Layout.Backends) == 0, "seed %d", seed)
			require.False(t, in.Record.Upstream() != nil && plan.Record.Upstream() == nil, "seed %d: no replica is full", seed)
			require.NotEqual(t, "bad.example", plan.ConfigStatus.EffectiveUpstream.Name(), "seed %d", seed)
			public, err := json.Marshal([]any{plan.Record, plan.Storage, plan.ConfigStatus})
			require.NoError(t, err)
			require.NotContains(t, string(public), "secret ")
			for _, endpoint := range plan.Record.Layout.Endpoints() {
				require.True(t, endpoint.Auth == nil || plan.Credentials[endpoint.SecretKey()] != "", "seed %d", seed)
			}

			everNamed, everResolved = append(everNamed, plan.Record.Layout.Endpoints()...), append(everResolved, plan.Credentials)
			in.Record, in.Credentials, in.Storage, in.Config.Status = plan.Record, plan.Credentials, plan.Storage, plan.ConfigStatus
			if in.Storage != nil {
				in.Storage.Status.Replicas = []v1alpha1.ReplicaStatus{{Node: "m0", Address: "m0:4281"}}
			}
		}
		// An agent may hold any layout beside any version of the Secret.
		for _, endpoint := range everNamed {
			for _, credentials := range everResolved {
				if login, _ := base64.StdEncoding.DecodeString(credentials[endpoint.SecretKey()]); len(login) > 0 && !strings.Contains(string(login), " "+endpoint.Host+" ") {
					t.Fatalf("seed %d: %s would get %s", seed, endpoint.Host, login)
				}
			}
		}
	}
}

func TestAMirrorCanBeAddedWhileTheUpstreamIsDown(t *testing.T) {
	in := layout.Input{}
	in.Config.Spec = v1alpha1.RegistryConfigSpec{Mode: v1alpha1.ModeManaged, Primary: v1alpha1.Primary{Upstream: &v1alpha1.Upstream{Registry: registry("a", "")}}}
	in.Config.Status.Probe = &v1alpha1.ProbeResult{Reason: v1alpha1.ReasonProbed}
	step := func(mirrors ...v1alpha1.Registry) int {
		in.Config.Spec.Primary.Upstream.Mirrors = mirrors
		plan := layout.Compile(in)
		in.Record, in.Credentials, in.Config.Status.Probe.Reason = plan.Record, plan.Credentials, v1alpha1.ReasonUnreachable
		return len(plan.Record.Upstream().Mirrors)
	}
	require.Equal(t, 0, step())
	require.Equal(t, 1, step(registry("m", "")))
	require.Equal(t, 1, step(), "but not removed")
}

func TestTheMostThatIsAcceptedFitsItsObjects(t *testing.T) {
	login := v1alpha1.RouteRegistry{Host: "v", Scheme: v1alpha1.SchemeHTTP, Auth: &v1alpha1.RouteCredentials{Auth: "dTpw"}}
	in := layout.Input{}
	in.Config.Spec.Mode = v1alpha1.ModeManaged
	for i := range arbitrate.MaxRoutes {
		route := v1alpha1.RegistryUpstream{}
		route.Name, route.Spec.Match = fmt.Sprint(i), fmt.Sprintf("%s%d:5000", strings.Repeat("a.", 120), i)
		route.Spec.Upstream = v1alpha1.RouteUpstream{RouteRegistry: login, Mirrors: slices.Repeat([]v1alpha1.RouteRegistry{login}, address.MaxMirrors)}
		in.Upstreams = append(in.Upstreams, route)
	}
	plan := layout.Compile(in)
	require.Len(t, plan.Credentials, len(plan.Record.Layout.Endpoints()))
	require.Greater(t, len(plan.Credentials), 4000)
	for key := range plan.Credentials {
		require.Empty(t, validation.IsConfigMapKey(key))
	}
	record, err := json.Marshal(plan.Record)
	require.NoError(t, err)
	require.Less(t, len(record), 900<<10, "a ConfigMap holds 1 MiB")
}
