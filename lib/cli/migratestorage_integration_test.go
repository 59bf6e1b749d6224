//go:build integration

package cli_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/process"
)

const storedObjects = `
{apiVersion: v1, kind: Namespace, metadata: {name: d8-system}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: d8-system, name: registry-pki, labels: {module: registry}}, immutable: true, stringData: {key: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: d8-system, name: sh.helm.release.v1.registry.v1, labels: {owner: helm, name: registry}}, stringData: {release: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: foreign}, stringData: {key: hunter2}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: ModuleConfig, metadata: {name: registry}, spec: {settings: {primary: {upstream: {auth: {license: hunter2}}}}}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryConfig, metadata: {name: registry}, spec: {primary: {upstream: {host: a.test, auth: {username: u, password: hunter2}}}}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryNode, metadata: {name: node}, spec: {cache: true}, status: {reconciled: true}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryOperation, metadata: {name: gc}, spec: {type: GarbageCollection}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryStorage, metadata: {name: registry}, spec: {auth: hunter2}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryUpstream, metadata: {name: vendor}, spec: {match: b.test, upstream: {host: c.test, auth: {username: u, password: hunter2}}}}
`

func writeEncryptionKeys(t *testing.T, file string, names ...string) {
	config := `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets, "*.deckhouse.io"]
    providers:
      - secretbox:
          keys:
`
	for _, name := range names {
		config += fmt.Sprintf("            - {name: %s, secret: %q}\n", name, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name)))
	}
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
}

func TestMigrateStorageLetsAnEncryptionKeyBeRetired(t *testing.T) {
	ctx, keys := t.Context(), filepath.Join(t.TempDir(), "encryption.yaml")
	writeEncryptionKeys(t, keys, "old")
	plane, err := controlplane.Start(ctx, controlplane.Options{Dir: t.TempDir(), APIServerArgs: []string{"--encryption-provider-config=" + keys}})
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	require.NoError(t, plane.ApplyFiles(ctx, "../../crds/*.yaml"))
	require.NoError(t, plane.ApplyFiles(ctx, "../operator/moduleconfig-crd.yaml"))
	require.NoError(t, plane.Apply(ctx, storedObjects))

	restartWith := func(names ...string) {
		writeEncryptionKeys(t, keys, names...)
		require.NoError(t, plane.StopAPIServer())
		require.NoError(t, plane.StartAPIServer(ctx))
	}
	// keysInEtcd counts the raw values by the key that each names in its prefix, k8s:enc:secretbox:v1:KEY:.
	keysInEtcd := func() map[string]int {
		values, err := plane.RawValues(ctx, "/registry/secrets/")
		require.NoError(t, err)
		custom, err := plane.RawValues(ctx, "/registry/deckhouse.io/")
		require.NoError(t, err)
		maps.Copy(values, custom)
		counts := map[string]int{}
		for _, value := range values {
			require.NotContains(t, string(value), "hunter2")
			counts[strings.Split(string(value), ":")[4]]++
		}
		return counts
	}
	contents := func() (all []string) {
		paths := []string{"/api/v1/secrets"}
		for _, plural := range []string{"moduleconfigs", "registryconfigs", "registrynodes", "registryoperations", "registrystorages", "registryupstreams"} {
			paths = append(paths, "/apis/deckhouse.io/v1alpha1/"+plural)
		}
		for _, path := range paths {
			var list []byte
			require.NoError(t, process.Poll(ctx, func(ctx context.Context) (err error) {
				list, err = plane.Clientset.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx)
				return err
			}))
			for _, item := range gjson.GetBytes(list, "items").Array() {
				all = append(all, regexp.MustCompile(`"resourceVersion":"\d+"`).ReplaceAllString(item.Raw, ""))
			}
		}
		require.Len(t, all, 9)
		return all
	}
	cache := "--cache-dir=" + t.TempDir()
	migrateStorage := func(args ...string) result {
		return run(t, plane.Kubeconfig, "", append([]string{"migrate-storage", cache}, args...)...)
	}

	before := contents()
	restartWith("new", "old")
	require.Equal(t, before, contents())
	migrateStorage("secrets", "nonsense").assertRefused(t, `no resource "nonsense"`)
	migrateStorage("secret/foreign").assertRefused(t, "names one object")
	migrateStorage("").assertRefused(t, "cannot be empty")
	done := migrateStorage("--dry-run")
	require.Zero(t, done.code, done.stderr)
	assert.Regexp(t, `secrets +owner=helm,name=registry +1 +- +0`, done.stdout)

	visitor := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, controlplane.WriteKubeconfig(visitor, plane.User("visitor")))
	done = run(t, visitor, "", "migrate-storage", cache)
	assert.Equal(t, 1, done.code)
	assert.Contains(t, done.stderr, "forbidden")
	require.Equal(t, map[string]int{"old": 9}, keysInEtcd(), "reads, refusals and dry runs write nothing")

	done = migrateStorage()
	require.Zero(t, done.code, done.stderr)
	assert.Equal(t, map[string]int{"new": 8, "old": 1}, keysInEtcd(), "all but the Secret that is not ours")
	done = migrateStorage("Secret,rup")
	require.Zero(t, done.code, done.stderr)
	assert.Regexp(t, `secrets +- +3 +1 +0 +-\nregistryupstreams.deckhouse.io +- +1 +0 +0`, done.stdout)
	assert.Equal(t, map[string]int{"new": 9}, keysInEtcd())

	restartWith("new")
	assert.Equal(t, before, contents())
}
