package probe

import (
	"context"

	"example.com/registry/lib/api/v1alpha1"
)

// ProxyTrial is what a cluster must still reach with another proxy.
type ProxyTrial struct {
	// Asked is the upstream of the settings, and Held the one in effect. Either may be nil.
	Asked *v1alpha1.Registry
	Held  *v1alpha1.Address
}

// Try returns why the proxy that run goes through must wait, or "". sentinel is called only if it is needed.
func (t ProxyTrial) Try(ctx context.Context, run Func, sentinel func() Sentinel) (failure string) {
	answers := func(address v1alpha1.Address) string {
		_, failure := run(ctx, v1alpha1.Registry{Address: address}, Sentinel{Anonymous: true})
		return failure
	}
	if t.Asked != nil {
		if failure = answers(t.Asked.Address); failure != "" || t.Held == nil || *t.Held == t.Asked.Address {
			return failure
		}
	}
	if t.Held == nil {
		return ""
	}
	if failure = answers(*t.Held); failure == "" || t.Asked == nil {
		return failure
	}
	// The proxy cuts the cluster off from its upstream, so the next one must be sure to take its place.
	if reason, message := run(ctx, *t.Asked, sentinel()); reason != v1alpha1.ReasonProbed {
		return failure + "; and the new upstream fails its probe with " + reason + ": " + message
	}
	return ""
}
