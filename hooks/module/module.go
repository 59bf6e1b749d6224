// Package module holds the hooks that run beside Helm: they turn the ModuleConfig's settings into values.
package module

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/probe"
)

// Images are the module's own images. A Deckhouse platform build leaves them empty, and has them in its values.
type Images struct {
	Controller string `json:"controller"`
	Agent      string `json:"agent"`
	Syncer     string `json:"syncer"`
	PullSecret string `json:"pullSecret"`
}

// Hooks returns the module hooks in the order in which they run before Helm.
func Hooks(images Images) []hook.Hook {
	return []hook.Hook{stateHook(), environmentHook(images), configHook(), accessHook(), bootstrapHook(), sweepHook(), proxyHook(probe.Through)}
}

func agents() hook.Binding[lifecycle.Agent] {
	return hook.Bind("agents", objects.Resource(v1alpha1.KindNode), func(object *unstructured.Unstructured) lifecycle.Agent {
		backends, status := hook.Field(object, "spec", "backends"), hook.Field(object, "status")
		store := backends.Get(`#(name=="Storage")`)
		return lifecycle.Agent{
			Node:          object.GetName(),
			ListsStore:    store.Exists(),
			ListsUpstream: backends.Get(`#(name=="Upstream")`).Exists(),
			UsesStore:     status.Get(`activeBackends.#(=="Storage")`).Exists(),
			Current:       objects.ServesLatest(object),
			Reported:      status.Get("observedGeneration").Int() > 0,
			CA:            pki.Fingerprint(store.Get("ca").String()),
		}
	})
}

// state returns the state in effect, whose fields are internal values. Its stage is empty until the state hook
// has run.
func state(in *hook.Input) (current lifecycle.State) {
	_ = json.Unmarshal([]byte(in.Values.Get("registry.internal").Raw), &current) // only setState writes these fields
	return current
}

func setState(in *hook.Input, next lifecycle.State) {
	hook.SetInternal(in, "stage", next.Stage)
	hook.SetInternal(in, "since", next.Since)
	hook.SetInternal(in, "settings", next.Settings)
	hook.SetInternal(in, "store", next.Store)
	hook.SetInternal(in, "addressPublished", next.AddressPublished)
}
