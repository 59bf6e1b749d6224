package module

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/settings"
)

func TestFixtures(t *testing.T) {
	hooktest.Run(t, "testdata/*.yaml", func() []hook.Hook {
		hooks := Hooks(Images{Controller: "controller:1", Agent: "agent:1", Syncer: "syncer:1"})
		hooks[slices.IndexFunc(hooks, func(h hook.Hook) bool { return h.Name == "proxy" })] = proxyHook(reachUnlessDown)
		return hooks
	})
}

func reachUnlessDown(_ context.Context, _ v1alpha1.Registry, proxy settings.Proxy) error {
	if strings.Contains(proxy.HTTPSProxy, "down") {
		return errors.New("connection refused")
	}
	return nil
}
