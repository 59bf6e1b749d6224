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
			reason, _ := run.Edit(t.Context(), *upstream(test.edited), upstream(test.serving), nil)
			require.Equal(t, test.want, reason, "%+v", test)
			require.Equal(t, test.takes, time.Since(start), "%+v", test)
		})
	}
}
