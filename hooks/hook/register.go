package hook

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	gohook "github.com/flant/addon-operator/pkg/module_manager/go_hook"
	"github.com/flant/addon-operator/pkg/module_manager/models/hooks/kind"
	"github.com/flant/addon-operator/sdk"

	"example.com/registry/lib/kube"
)

// ModuleDirectory is the module's name in addon-operator's modules directory.
const ModuleDirectory = "038-registry"

// OptionalKinds returns the kinds that the hooks watch only where a cluster has them.
func OptionalKinds(hooks []Hook) []kube.Ref {
	var kinds []kube.Ref
	for _, h := range hooks {
		for _, source := range h.Sources {
			if source.Optional && !slices.Contains(kinds, source.Kind()) {
				kinds = append(kinds, source.Kind())
			}
		}
	}
	return kinds
}

// Register adds the hooks to addon-operator's process-wide registry. served are those of OptionalKinds that
// the cluster has.
func Register(hooks []Hook, served []kube.Ref, api kube.API, log *slog.Logger) {
	for order, h := range hooks {
		config := h.config(order, func(kind kube.Ref) bool { return !slices.Contains(served, kind) })
		log := log.With("hook", h.Name)
		registered := kind.NewGoHook(config, func(ctx context.Context, input *gohook.HookInput) (err error) {
			// addon-operator retries an error, but a panic would stop the hook's queue for good.
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			return h.Run(ctx, &Input{HookInput: input, Now: time.Now(), API: api, Log: log})
		})
		add(registered)
		registered.AddMetadata(&gohook.HookMetadata{Name: h.Name, Path: "/modules/" + ModuleDirectory + "/hooks/" + h.Name})
	}
}

// The SDK reads a hook's module from its caller's file path. The directive renames all lines after it.

//line /modules/038-registry/hooks/register.go:1
func add(h *kind.GoHook) { sdk.Registry().Add(h) }
