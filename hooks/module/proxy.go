package module

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
)

// reachFunc checks that a registry answers through a proxy.
type reachFunc func(ctx context.Context, registry v1alpha1.Registry, proxy settings.Proxy) error

// proxyTrial is the outcome of reaching the upstream through a proxy that is not in effect yet.
type proxyTrial struct {
	// Subject is a hash of the proxy and the upstream.
	Subject string `json:"subject"`
	Failure string `json:"failure"`
}

// changesProxy reports whether wanted gives a running module another proxy.
func changesProxy(current lifecycle.State, wanted *settings.Settings) bool {
	return wanted != nil && wanted.Mode == v1alpha1.ModeManaged && current.Exists() &&
		objects.Encode(wanted.Proxy) != objects.Encode(current.Settings.Proxy)
}

// trialOf returns the registry to try a changed proxy on: the upstream asked for, or else the one that is held
// until an air gap is safe. The subject is empty if there is neither.
func trialOf(in *hook.Input, wanted settings.Settings, record layout.Record) (subject string, target v1alpha1.Registry) {
	if asked := wanted.Config().Primary.Upstream; asked != nil {
		target = asked.Registry
	} else if held := record.Upstream(); held != nil {
		target.Address = held.Address
	} else {
		return "", target
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(objects.Encode(proxyOf(in, wanted))+objects.Encode(target.Address)))), target
}

// holdProxy keeps the proxy in effect in wanted until the new one has passed its trial, and says why. A proxy
// reaches agents and replicas through their pods, so the controller's probe would come too late.
func holdProxy(in *hook.Input, current lifecycle.State, wanted *settings.Settings, record layout.Record) string {
	if !changesProxy(current, wanted) {
		return ""
	}
	subject, _ := trialOf(in, *wanted, record)
	trial, _ := hook.Internal[proxyTrial](in, "proxyTrial")
	if subject == "" || trial == (proxyTrial{Subject: subject}) {
		return ""
	}
	wanted.Proxy = current.Settings.Proxy
	if trial.Subject != subject {
		return "The new proxy setting is being tried"
	}
	return "The previous proxy setting stays, since the upstream does not answer with the new one: " + trial.Failure
}

func proxyHook(reach reachFunc) hook.Hook {
	return hook.Hook{Name: "proxy", Queue: "proxy", Every: 5 * time.Second, Run: func(ctx context.Context, in *hook.Input) error {
		wanted, _ := wantedSettings(in)
		var trial proxyTrial
		var target v1alpha1.Registry
		if changesProxy(state(in), wanted) {
			recorded, err := objects.GetData(ctx, in, objects.ConfigMap(platform.LayoutConfigMap))
			if err != nil {
				return err
			}
			trial.Subject, target = trialOf(in, *wanted, objects.Record(recorded))
		}
		if trial.Subject == "" {
			// A pass must not count again, should the same proxy come back some day.
			if last, _ := hook.Internal[proxyTrial](in, "proxyTrial"); last == trial {
				return nil
			}
		} else if err := reach(ctx, target, proxyOf(in, *wanted)); err != nil {
			trial.Failure = err.Error()
		}
		hook.SetInternal(in, "proxyTrial", trial)
		return nil
	}}
}

// proxyOf returns the settings' proxy, or else that of a Deckhouse cluster.
func proxyOf(in *hook.Input, s settings.Settings) settings.Proxy {
	if s.Proxy.HTTPProxy != "" || s.Proxy.HTTPSProxy != "" {
		return s.Proxy
	}
	var inherited settings.Proxy
	_ = json.Unmarshal([]byte(in.Values.Get("global.clusterConfiguration.proxy").Raw), &inherited) // absent means none
	return inherited
}
