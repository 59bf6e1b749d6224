package module

import (
	"context"
	"slices"
	"strings"
	"testing"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/settings"
)

func TestFixtures(t *testing.T) {
	hooktest.Run(t, "testdata/*.yaml", func() []hook.Hook {
		hooks := Hooks(Images{Controller: "controller:1", Agent: "agent:1", Syncer: "syncer:1"})
		hooks[slices.IndexFunc(hooks, func(h hook.Hook) bool { return h.Name == "proxy" })] = proxyHook(through)
		return hooks
	})
}

// through stands in for the network. A proxy named "down" reaches nothing and one named "only-c" only c.example. None
// reaches lan.example, and nothing reaches nodes-only.example. The password "wrong" is refused, and the path /empty has no image.
func through(proxy settings.Proxy) probe.Func {
	return func(_ context.Context, registry v1alpha1.Registry, sentinel probe.Sentinel) (string, string) {
		switch {
		case strings.Contains(proxy.HTTPSProxy, "down"), strings.Contains(proxy.HTTPSProxy, "only-c") && registry.Host != "c.example":
			return v1alpha1.ReasonUnreachable, "connection refused"
		case registry.Host == "nodes-only.example", registry.Host == "lan.example" && proxy.HTTPSProxy != "" && !slices.Contains(proxy.NoProxy, registry.Host):
			return v1alpha1.ReasonUnreachable, "no route to host"
		case registry.Auth != nil && registry.Auth.Password == "wrong":
			return v1alpha1.ReasonAuthFailed, "credentials refused"
		case registry.Path == "/empty" && len(sentinel.Images) > 0:
			return v1alpha1.ReasonSentinelMissing, "lacks " + sentinel.Images[0]
		}
		return v1alpha1.ReasonProbed, ""
	}
}
