package module

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/usage"
)

// retrial is slow enough for a wrong password not to lock its account.
const retrial = 30 * time.Second

// proxyTrial is the outcome of reaching the registries through a proxy that is not in effect yet.
type proxyTrial struct {
	// Subject is a hash of the proxy and of what it is tried on.
	Subject string `json:"subject"`
	Failure string `json:"failure"`
}

// changesProxy reports whether wanted gives a running module another proxy.
func changesProxy(current lifecycle.State, wanted *settings.Settings) bool {
	return wanted != nil && wanted.Mode == v1alpha1.ModeManaged && current.Exists() &&
		objects.Encode(wanted.Proxy) != objects.Encode(current.Settings.Proxy)
}

// trialOf returns what to try a changed proxy on. The subject is empty if there is nothing.
func trialOf(in *hook.Input, wanted settings.Settings, record layout.Record) (subject string, trial probe.ProxyTrial) {
	if asked := wanted.Config().Primary.Upstream; asked != nil {
		trial.Asked = &asked.Registry
	}
	if held := record.Upstream(); held != nil {
		trial.Held = &held.Address
	}
	if trial.Routes = record.Layout.AdditionalRoutes; trial.Asked == nil && trial.Held == nil && len(trial.Routes) == 0 {
		return "", trial
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(objects.Encode(proxyOf(in, wanted))+objects.Encode(trial)))), trial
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
	return "The previous proxy setting stays. The new one fails its trial, since " + trial.Failure
}

func proxyHook(through func(settings.Proxy) probe.Func) hook.Hook {
	var triedAt time.Time
	return hook.Hook{Name: "proxy", Queue: "proxy", Every: 5 * time.Second, Run: func(ctx context.Context, in *hook.Input) error {
		wanted, _ := wantedSettings(in)
		last, _ := hook.Internal[proxyTrial](in, "proxyTrial")
		if !changesProxy(state(in), wanted) {
			// A pass must not count again, should the same proxy come back some day.
			if last != (proxyTrial{}) {
				hook.SetInternal(in, "proxyTrial", proxyTrial{})
			}
			return nil
		}
		recorded, err := objects.GetData(ctx, in, objects.ConfigMap(platform.LayoutConfigMap))
		record := objects.Record(recorded)
		subject, trial := trialOf(in, *wanted, record)
		if err != nil || subject == last.Subject && in.Now.Sub(triedAt) < retrial {
			return err
		}
		failure := trial.Try(ctx, through(proxyOf(in, state(in).Settings)), through(proxyOf(in, *wanted)), func() (sentinel probe.Sentinel) {
			sentinel, err = sentinelOf(ctx, in, wanted.Config(), record)
			return sentinel
		})
		if err == nil {
			triedAt = in.Now
			hook.SetInternal(in, "proxyTrial", proxyTrial{Subject: subject, Failure: failure})
		}
		return err
	}}
}

// sentinelOf returns what the controller's probe is going to look for.
func sentinelOf(ctx context.Context, in *hook.Input, spec v1alpha1.RegistryConfigSpec, record layout.Record) (probe.Sentinel, error) {
	var hasReleases bool
	err := in.API.List(ctx, objects.Resource("DeckhouseRelease"), func(*unstructured.Unstructured) { hasReleases = true })
	if err != nil && !apierrors.IsNotFound(err) {
		return probe.Sentinel{}, err
	}
	data, err := objects.GetData(ctx, in, objects.ConfigMap(platform.UsageConfigMap))
	counted := cmp.Or(objects.Decode[usage.Summary](data, platform.UsageKey), &usage.Summary{})
	return probe.SentinelOf(spec, hasReleases, counted.Running, record.Upstream()), err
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
