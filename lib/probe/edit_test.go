package probe_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/probe"
)

func TestAnEditFailsOnlyIfItTakesAWorkingSourceAway(t *testing.T) {
	run := probe.Func(func(ctx context.Context, registry v1alpha1.Registry, _ probe.Sentinel) (string, string) {
		switch registry.Host {
		case "up":
			return v1alpha1.ReasonProbed, ""
		case "denies":
			return v1alpha1.ReasonAuthFailed, "denied"
		}
		select {
		case <-ctx.Done():
		case <-time.After(probe.Timeout):
		}
		return v1alpha1.ReasonUnreachable, "silent"
	})
	upstream := func(hosts string) *v1alpha1.Upstream {
		var registries []v1alpha1.Registry
		for host := range strings.FieldsSeq(hosts) {
			registries = append(registries, v1alpha1.Registry{Address: v1alpha1.Address{Host: host}})
		}
		if len(registries) == 0 {
			return nil
		}
		return &v1alpha1.Upstream{Registry: registries[0], Mirrors: registries[1:]}
	}
	for _, test := range []struct {
		serving, edited, want string
		takes                 time.Duration
	}{
		{"silent", "up", v1alpha1.ReasonProbed, 0},
		{"up", "silent denies up", v1alpha1.ReasonProbed, 0},
		{"up", "denies", v1alpha1.ReasonAuthFailed, 0},
		{"silent up", "denies", v1alpha1.ReasonAuthFailed, 0},
		{"up", "silent denies", v1alpha1.ReasonUnreachable, probe.Timeout},
		{"denies", "silent", v1alpha1.ReasonInconclusive, 0},
		{"silent", "denies", v1alpha1.ReasonInconclusive, probe.Timeout},
		{"", "denies", v1alpha1.ReasonAuthFailed, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			reason, _ := run.Edit(t.Context(), *upstream(test.edited), upstream(test.serving), nil, false)
			require.Equal(t, test.want, reason, "%+v", test)
			require.Equal(t, test.takes, time.Since(start), "%+v", test)
		})
	}
}

func TestAnEditThatWasHeldBackNeedsOnlyTheImagesThatTheRouteStillHas(t *testing.T) {
	run := probe.Func(func(_ context.Context, registry v1alpha1.Registry, sentinel probe.Sentinel) (string, string) {
		switch {
		case registry.Host == "down":
			return v1alpha1.ReasonUnreachable, "refused"
		case registry.Host == "empty" && len(sentinel.Images) > 0:
			return v1alpha1.ReasonSentinelMissing, "not found"
		}
		return v1alpha1.ReasonProbed, ""
	})
	at := func(host string) v1alpha1.Upstream {
		return v1alpha1.Upstream{Registry: v1alpha1.Registry{Address: v1alpha1.Address{Host: host}}}
	}
	for _, test := range []struct{ serving, edited, want string }{
		{"empty", "empty", v1alpha1.ReasonProbed},
		{"full", "empty", v1alpha1.ReasonSentinelMissing},
		{"down", "empty", v1alpha1.ReasonSentinelMissing},
		{"down", "down", v1alpha1.ReasonUnreachable},
	} {
		reason, _ := run.Edit(t.Context(), at(test.edited), new(at(test.serving)), []string{"app:1"}, true)
		require.Equal(t, test.want, reason, "%+v", test)
	}
}
