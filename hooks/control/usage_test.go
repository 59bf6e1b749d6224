package control

import (
	"context"
	"testing"

	gohook "github.com/flant/addon-operator/pkg/module_manager/go_hook"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/hooktest"
	"example.com/registry/lib/usage"
)

func TestAPodThatOnlyTheSnapshotHasIsNotCounted(t *testing.T) {
	deleted := workload{UID: "deleted", Workload: usage.Workload{
		Kind: "Pod", Namespace: "team", Name: "deleted", Images: []usage.Image{{Name: "a.example/ee/deleted:1"}},
	}}
	hooktest.Run(t, "testdata/stale/*.yaml", func() []hook.Hook {
		counting := usageHook()
		run := counting.Run
		counting.Run = func(ctx context.Context, in *hook.Input) error {
			snapshots := in.Snapshots.(gohook.Snapshots)
			snapshots["Pod"] = append(snapshots["Pod"], &gohook.Wrapped{Wrapped: deleted})
			return run(ctx, in)
		}
		return []hook.Hook{counting}
	})
}
