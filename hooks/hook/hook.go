// Package hook is the frame of the module's addon-operator Go hooks: typed bindings, and registration.
package hook

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	gohook "github.com/flant/addon-operator/pkg/module_manager/go_hook"

	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
)

// Hook is a function and what runs it.
type Hook struct {
	Name string
	// Queue keeps the hook from delaying those in other queues. Empty is the main queue, where Helm runs.
	Queue string
	// Sources run the hook when what their filters return changes.
	Sources []Source
	// Every runs it on a timer too.
	Every time.Duration
	// BeforeHelm runs it before each render, in the order of the hooks. AfterHelm runs it after each render and
	// after the release is uninstalled.
	BeforeHelm, AfterHelm bool
	Run                   func(ctx context.Context, in *Input) error
}

// Input is what a hook runs on.
type Input struct {
	*gohook.HookInput
	Now time.Time
	API kube.API
	Log *slog.Logger
}

// Apply makes the writes, in parallel.
func (in *Input) Apply(ctx context.Context, writes ...kube.Write) error {
	return kube.Apply(ctx, in.API, writes...)
}

func internalPath(key string) string { return platform.Module + ".internal." + key }

// Internal returns the internal value with a key, and whether it is set.
func Internal[T any](in *Input, key string) (value T, found bool) {
	result, found := in.Values.GetOk(internalPath(key))
	return value, found && json.Unmarshal([]byte(result.Raw), &value) == nil
}

// SetInternal sets an internal value. Hooks that run later see it; this run does not.
func SetInternal[T any](in *Input, key string, value T) { in.Values.Set(internalPath(key), value) }

// config returns the hook's place in addon-operator. Optional sources that absent reports are left out.
func (h Hook) config(order int, absent func(kube.Ref) bool) *gohook.HookConfig {
	config := &gohook.HookConfig{Queue: h.Queue}
	for _, source := range h.Sources {
		if !source.Optional || !absent(source.Kind()) {
			config.Kubernetes = append(config.Kubernetes, source.KubernetesConfig)
		}
	}
	if h.Every > 0 {
		config.Schedule = []gohook.ScheduleConfig{{Name: "timer", Crontab: fmt.Sprintf("@every %s", h.Every)}}
	}
	ordered := &gohook.OrderedConfig{Order: float64(order)}
	if h.BeforeHelm {
		config.OnBeforeHelm = ordered
	}
	if h.AfterHelm {
		config.OnAfterHelm, config.OnAfterDeleteHelm = ordered, ordered
	}
	return config
}
