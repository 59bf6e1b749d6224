package probe

import (
	"cmp"
	"context"
	"sync"

	"example.com/registry/lib/api/v1alpha1"
)

// ProxyTrial is what a cluster must still reach with another proxy.
type ProxyTrial struct {
	// Asked is the upstream of the settings, and Held the one in effect. Either may be nil.
	Asked  *v1alpha1.Registry
	Held   *v1alpha1.Address
	Routes []v1alpha1.Route
}

// Try returns why a proxy must wait, or "". next goes through it, and current through the one in effect. sentinel
// is called only if it is needed.
func (t ProxyTrial) Try(ctx context.Context, current, next Func, sentinel func() Sentinel) (failure string) {
	if failure = t.tryUpstream(ctx, next, sentinel); failure != "" {
		return failure
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failures := make([]string, len(t.Routes))
	var group sync.WaitGroup
	for i, route := range t.Routes {
		anonymous := v1alpha1.Upstream{Registry: v1alpha1.Registry{Address: route.Address}}
		for _, mirror := range route.Mirrors {
			anonymous.Mirrors = append(anonymous.Mirrors, v1alpha1.Registry{Address: mirror.Address})
		}
		group.Go(func() {
			result, _ := compare(current.anyOf(ctx, anonymous, nil), next.anyOf(ctx, anonymous, nil))
			if result.reason != v1alpha1.ReasonProbed && result.reason != v1alpha1.ReasonInconclusive {
				failures[i] = "it does not reach the route " + route.Match + ", which may belong in proxy.noProxy: " + result.message
			}
		})
	}
	group.Wait()
	return cmp.Or(failures...)
}

func (t ProxyTrial) tryUpstream(ctx context.Context, run Func, sentinel func() Sentinel) (failure string) {
	unreached := func(address v1alpha1.Address) string {
		if reason, message := run(ctx, v1alpha1.Registry{Address: address}, Sentinel{Anonymous: true}); reason != v1alpha1.ReasonProbed {
			return "it does not reach the upstream: " + message
		}
		return ""
	}
	if t.Asked != nil {
		if failure = unreached(t.Asked.Address); failure != "" {
			return failure
		}
	}
	if t.Held == nil || t.Asked != nil && *t.Held == t.Asked.Address {
		return ""
	}
	if failure = unreached(*t.Held); failure == "" || t.Asked == nil {
		return failure
	}
	// The proxy cuts the cluster off from its upstream, so the next one must be sure to take its place.
	if reason, message := run(ctx, *t.Asked, sentinel()); reason != v1alpha1.ReasonProbed {
		return failure + "; and the new upstream fails its probe with " + reason + ": " + message
	}
	return ""
}
