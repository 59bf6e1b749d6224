package control

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/probe"
)

func TestFixtures(t *testing.T) {
	hooktest.Run(t, "testdata/*.yaml", func() []hook.Hook {
		hooks := Hooks()
		hooks[slices.IndexFunc(hooks, func(h hook.Hook) bool { return h.Name == "probe" })] = probeHook(registries())
		hooks[slices.IndexFunc(hooks, func(h hook.Hook) bool { return h.Name == "routes" })] = routesHook(registries())
		return hooks
	})
}

// The layout hook alone, as it may run after a restart: the count that it finds is the last process's.
func TestAStaleCountDoesNotOpenTheGate(t *testing.T) {
	hooktest.Run(t, "testdata/restarted/*.yaml", func() []hook.Hook { return []hook.Hook{probeHook(registries()), layoutHook()} })
}

// registries stands in for the network. A host that starts with "down" never answers, one that starts with
// "flaky" answers from its second probe, a password that starts with "wrong" is refused, and only a path that
// starts with "/empty" lacks the sentinel.
func registries() probe.Func {
	var mu sync.Mutex
	probes := map[string]int{}
	return func(_ context.Context, registry v1alpha1.Registry, sentinel probe.Sentinel) (string, string) {
		mu.Lock()
		defer mu.Unlock()
		probes[registry.Host]++
		switch {
		case strings.HasPrefix(registry.Host, "down"), strings.HasPrefix(registry.Host, "flaky") && probes[registry.Host] == 1:
			return v1alpha1.ReasonUnreachable, "connection refused"
		case registry.Auth != nil && strings.HasPrefix(registry.Auth.Password, "wrong"):
			return v1alpha1.ReasonAuthFailed, "credentials refused"
		case strings.HasPrefix(registry.Path, "/empty") && (sentinel.ReleaseChannel || len(sentinel.Images) > 0):
			return v1alpha1.ReasonSentinelMissing, "lacks " + strings.Join(sentinel.Images, ",")
		}
		return v1alpha1.ReasonProbed, ""
	}
}
