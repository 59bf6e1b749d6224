//go:build integration

package cli_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

const wrongPassword = "mistyped-licence"

// desk is an administrator at a local cluster. No command may print one of its secrets.
type desk struct {
	*local.Cluster
	upstream *fixture.Upstream
	secrets  []string
	// kubeconfig, if set, replaces the administrator's.
	kubeconfig string
	// top outlasts the steps.
	top *testing.T
}

// TestAdministration goes through the commands on one cluster. Each step leaves it healthy for the next.
func TestAdministration(t *testing.T) {
	d := &desk{Cluster: local.New(t), upstream: fixture.NewUpstream(t, fixture.UpstreamOptions{}), top: t}
	for _, password := range []string{d.upstream.Password(), wrongPassword} {
		d.secrets = append(d.secrets, password, oci.EncodeLogin(d.upstream.Username, password))
	}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"off", d.off},
		{"turned on", d.turnedOn},
		{"missing image", d.missingImage},
		{"wrong password", d.wrongPassword},
		{"wrong CA", d.wrongCA},
		{"conflicting match", d.conflictingMatch},
		{"dead upstream", d.deadUpstream},
		{"dead agent", d.deadAgent},
		{"watch", d.watch},
		{"behind a gateway", d.behindGateway},
		{"bundle", d.bundle},
		{"removal", d.removal},
		{"collection", d.collection},
		{"publish", d.publish},
		{"full store", d.fullStore},
		{"air gap", d.airGap},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// using returns the same desk with another way to the API server.
func (d *desk) using(t *testing.T, config *rest.Config) *desk {
	other := *d
	other.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, controlplane.WriteKubeconfig(other.kubeconfig, config))
	return &other
}

func (d *desk) run(t *testing.T, args ...string) result {
	done := run(t, cmp.Or(d.kubeconfig, d.Kubeconfig), "", args...)
	for _, secret := range d.secrets {
		assert.NotContains(t, done.stdout+done.stderr, secret)
	}
	assert.NotContains(t, done.stdout+done.stderr, "\x1b", "colour, though this is no terminal")
	return done
}

// expect runs a command until it ends with the code and has printed all the texts, and returns its output.
func (d *desk) expect(t *testing.T, code int, args []string, texts ...string) string {
	t.Helper()
	var done result
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		done = d.run(t, args...)
		assert.Equal(c, code, done.code, done.stdout+done.stderr)
		for _, text := range texts {
			assert.Contains(c, done.stdout, text)
		}
	}, process.Patience, 300*time.Millisecond)
	t.Logf("$ kubectl registry %v\n%s%s", args, done.stderr, done.stdout)
	return done.stdout
}

// must runs a command once, and returns its output.
func (d *desk) must(t *testing.T, args ...string) string {
	t.Helper()
	done := d.run(t, args...)
	require.Zero(t, done.code, done.stderr+done.stdout)
	t.Logf("$ kubectl registry %v\n%s%s", args, done.stderr, done.stdout)
	return done.stdout
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func words(args ...string) []string { return args }

func inCluster(name string) string { return platform.InClusterAddress + "/" + name }

// healthy returns the settings that each step goes back to.
func (d *desk) healthy() settings.Settings {
	wanted := local.Cached(local.RegistryOf(d.upstream))
	wanted.Storage.GarbageCollection = v1alpha1.GarbageCollection{Enabled: new(false)}
	return wanted
}

func (d *desk) settle(t *testing.T, wanted settings.Settings, args ...string) {
	t.Helper()
	require.NoError(t, d.Configure(t.Context(), wanted))
	d.must(t, slices.Concat(words("wait", "--timeout", process.Patience.String()), args)...)
}

// upload puts an image that no replica has seen in the upstream.
func (d *desk) upload(t *testing.T, repository string) fixture.Artifact {
	image := fixture.Artifact{Repository: repository, Tag: "1", Content: fixture.MultiPlatform(repository, 4<<10)}
	require.NoError(t, fixture.Bundle{image}.Upload(t.Context(), d.upstream.Target()))
	return image
}

// addPod makes a pod that no kubelet runs.
func (d *desk) addPod(t *testing.T, name, image string) {
	require.NoError(t, d.Apply(t.Context(), fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {namespace: default, name: %s}
spec: {nodeName: %s, containers: [{name: main, image: %q}]}`, name, d.AgentNode().Name, image)))
}
