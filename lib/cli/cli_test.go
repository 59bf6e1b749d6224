package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"example.com/registry/lib/cli"
)

type result struct {
	code           int
	stdout, stderr string
}

func run(t *testing.T, kubeconfig, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	streams := genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &stdout, ErrOut: &stderr}
	code := cli.Run(t.Context(), "v1.0.0", slices.Insert(args, 1, "--kubeconfig="+kubeconfig), streams)
	return result{code, stdout.String(), stderr.String()}
}

func (r result) assertRefused(t *testing.T, cause string) {
	t.Helper()
	assert.Equal(t, 1, r.code)
	assert.Empty(t, r.stdout)
	assert.Contains(t, r.stderr, cause)
}

func TestBadInputIsRefusedBeforeTheClusterIsAsked(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	login := []string{"install", "--registry-username=robot", "--registry-password-stdin"}
	for _, test := range []struct {
		stdin string
		args  []string
		cause string
	}{
		{"", []string{"instal"}, "Did you mean this?"},
		{"", []string{"install", "--registry=team/images"}, "is not of the form"},
		{"", []string{"install", "--registry-username=robot"}, "go together"},
		{"\r\n", login, "holds no password"},
		{strings.Repeat("x", 17<<10), login, "longer than 16 KiB"},
		{"", []string{"install", "--registry-ca=" + absent}, "--registry-ca"},
		{"", []string{"install", "--seed=" + absent}, "no such file"},
		{"", []string{"install", "--seed=" + absent, "--version=v2"}, "[seed version]"},
		{"", []string{"node-config", "-o", "toml"}, "use sh, yaml or json"},
		{"", []string{"node-config", "--containerd=v3"}, "use v1 or v2"},
		{"", []string{"node-config", "--containerd=V1", "--immutable"}, "has containerd v2"},
		{"", []string{"node-config", "--configured=a b"}, "neither a host name"},
		{"", []string{"status", "-o", "wide"}, "use json or yaml"},
		{"", []string{"explain"}, "accepts 1 arg"},
		{"", []string{"explain", "registry.test/Team/App"}, "must be lowercase"},
		{"", []string{"wait", "--for=ready"}, "use converged, replicated or air-gap"},
		{"", []string{"images", "list"}, "unknown command"},
		{"", []string{"gc", "--dry-run", "--cancel"}, "[cancel dry-run]"},
		{"", []string{"publish", "d8", "mirror"}, "put -- before"},
		{"", []string{"publish", "--port=70000"}, "out of range"},
		{"", []string{"bundle", "push", "-"}, "cannot come from a pipe"},
		{"", []string{"bundle", "psuh"}, "unknown command"},
		{"", []string{"bundle", "inspect", absent}, "no such file"},
		{"", []string{"bundle", "push", absent, "--parallel=0"}, "from 1 to 32"},
	} {
		run(t, absent, test.stdin, test.args...).assertRefused(t, test.cause)
	}
}
