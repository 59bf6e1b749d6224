// Package deckhouse is the entry point for a Deckhouse platform build, whose own operator runs the module hooks.
package deckhouse

import (
	"context"
	"log/slog"

	"k8s.io/client-go/rest"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/module"
	"example.com/registry/lib/kube"
)

// Register adds the module hooks to addon-operator's registry. Call it once, before addon-operator loads its modules.
func Register(ctx context.Context, config *rest.Config, log *slog.Logger) error {
	api, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	hooks := module.Hooks(module.Images{})
	served, err := api.Served(ctx, hook.OptionalKinds(hooks))
	if err != nil {
		return err
	}
	hook.Register(hooks, served, api, log)
	return nil
}
