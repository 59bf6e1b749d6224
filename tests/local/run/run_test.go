package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/settings"
)

func TestUpstreamAsPeopleTypeIt(t *testing.T) {
	registry, err := parseUpstream(" HTTP://me:p%40ss@Registry.Test:5000/team/images/ ")
	require.NoError(t, err)
	require.Equal(t, &settings.Registry{
		Address: v1alpha1.Address{Host: "registry.test:5000", Path: "/team/images", Scheme: v1alpha1.SchemeHTTP},
		Auth:    &settings.Auth{Username: "me", Password: "p@ss"},
	}, registry)

	for _, typed := range []string{"registry.test/path", "ftp://registry.test", "https://", "https://me:hunter2@registry.test:port", "https://me:hunter2@registry.test/a b", "https://me@registry.test"} {
		_, err := parseUpstream(typed)
		require.ErrorContains(t, err, "UPSTREAM", typed)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	const text = `it's "$HOME" and $(date) \n`
	printed, err := exec.Command("sh", "-c", "printf %s "+quote(text)).Output()
	require.NoError(t, err)
	require.Equal(t, text, string(printed))
}
