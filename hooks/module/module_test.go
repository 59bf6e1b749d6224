package module_test

import (
	"testing"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/hooks/module"
)

func TestFixtures(t *testing.T) {
	hooktest.Run(t, "testdata/*.yaml", func() []hook.Hook {
		return module.Hooks(module.Images{Controller: "controller:1", Agent: "agent:1", Syncer: "syncer:1"})
	})
}
