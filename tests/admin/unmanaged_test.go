//go:build integration

package admin

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/unmanaged"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/puller"
	"example.com/registry/tests/tools"
)

const freeFormTemplate = `
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
 spec: {group: %[2]s, scope: %[5]s, names: {kind: %[3]s, plural: %[1]s},
        versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---`

// freeFormCRD stands in for another project's CRD.
func freeFormCRD(group, version, kind, scope string) string {
	return fmt.Sprintf(freeFormTemplate, strings.ToLower(kind)+"s", group, kind, version, scope)
}

func endpoint(upstream *fixture.Upstream, path string) string {
	return fmt.Sprintf("host: %q, path: %q, ca: %q, auth: {username: %q, password: %q}", upstream.Host, path, upstream.CA, upstream.Username, upstream.Password())
}

func applyUpstream(t *testing.T, c *local.Cluster, name, match, upstream string) {
	t.Helper()
	require.NoError(t, c.Apply(t.Context(), fmt.Sprintf(
		"{apiVersion: deckhouse.io/v1alpha1, kind: RegistryUpstream, metadata: {name: %s}, spec: {match: %q, upstream: {%s}}}", name, match, upstream)))
}

// awaitVerdict waits for a reason and a whole message.
func awaitVerdict(t *testing.T, c *local.Cluster, name, reason, message string) {
	t.Helper()
	require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error {
		var object v1alpha1.RegistryUpstream
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &object); err != nil {
			return err
		}
		verdict := v1alpha1.FindCondition(object.Status.Conditions, v1alpha1.ConditionAccepted)
		if verdict.Reason != reason || verdict.Message != message || object.Status.ObservedGeneration != object.Generation ||
			object.Status.Accepted != (reason == v1alpha1.ReasonAccepted) {
			return fmt.Errorf("%s has the status %+v", name, object.Status)
		}
		return nil
	}))
}

// configureNode pipes node-config into a shell, and returns its warnings.
func configureNode(t *testing.T, c *local.Cluster, dir string, args ...string) string {
	t.Helper()
	var warnings strings.Builder
	plugin := exec.CommandContext(t.Context(), tools.Path(t, tools.KubectlPlugin),
		append([]string{"node-config", "--kubeconfig=" + c.Kubeconfig, "--registry-dir=" + dir}, args...)...)
	plugin.Stderr = &warnings
	script, err := plugin.Output()
	require.NoError(t, err, warnings.String())
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Stdin = strings.NewReader(string(script))
	printed, err := shell.CombinedOutput()
	require.NoError(t, err, string(printed))
	return warnings.String()
}

func startContainerd(t *testing.T, program tools.Program, hostsDir, tablesFile string) *puller.Containerd {
	// Short, for the socket's sake.
	dir, err := os.MkdirTemp("", "admin")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	var tables []byte
	if tablesFile != "" {
		tables, err = os.ReadFile(tablesFile)
		require.NoError(t, err)
	}
	return puller.Start(t, puller.Options{Program: program, Socket: dir + "/socket", Config: dir + "/config.toml", HostsDir: hostsDir, Tables: string(tables)})
}

func TestUnmanagedMode(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), local.New(t)
	basic := fixture.NewUpstream(t, fixture.UpstreamOptions{Password: `pa'ss"\ $word`})
	tokens := fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	for _, upstream := range []*fixture.Upstream{basic, tokens} {
		require.NoError(t, fixture.Bundle{{Repository: "app", Tag: "v1", Content: fixture.Image(upstream.Host, 1<<10)}}.Upload(ctx, upstream.Target()))
	}
	// containerd may fall back to the registry that an image names, so those are loopback addresses that refuse.
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	prefixed, mirrored, tokened, sourced, dead := subnet.Address(1, 5000), subnet.Address(2, 5000), subnet.Address(3, 5000), subnet.Address(4, 5000), subnet.Address(5, 5000)

	require.NoError(t, c.Apply(ctx, freeFormCRD("deckhouse.io", "v1alpha1", "ModuleSource", "Cluster")+freeFormCRD("deckhouse.io", "v1", "NodeGroup", "Cluster")+fmt.Sprintf(`
{apiVersion: deckhouse.io/v1alpha1, kind: ModuleSource, metadata: {name: vendor}, spec: {registry: {repo: "%s/modules"}}}
---
{apiVersion: deckhouse.io/v1, kind: NodeGroup, metadata: {name: old}, spec: {cri: {type: Containerd}}}
---
{apiVersion: deckhouse.io/v1, kind: NodeGroup, metadata: {name: new}, spec: {cri: {type: ContainerdV2}}}
---
{apiVersion: v1, kind: Node, metadata: {name: lone}, status: {nodeInfo: {containerRuntimeVersion: "containerd://1.7.27"}}}
---
{apiVersion: v1, kind: Node, metadata: {name: recent}, status: {nodeInfo: {containerRuntimeVersion: "containerd://2.1.0"}}}`, sourced)))
	pathNote := fmt.Sprintf("Not applied with containerd v1 (node groups old; nodes lone): %s has a path.", basic.Host)

	t.Run("the operator judges", func(t *testing.T) {
		applyUpstream(t, c, "a-prefixed", prefixed, endpoint(basic, basic.Path))
		awaitVerdict(t, c, "a-prefixed", v1alpha1.ReasonAccepted, pathNote)
		applyUpstream(t, c, "b-mirrored", mirrored, fmt.Sprintf("host: %q, mirrors: [{%s}]", dead, endpoint(basic, "")))
		applyUpstream(t, c, "c-tokened", tokened, endpoint(tokens, ""))
		applyUpstream(t, c, "d-sourced", sourced, endpoint(basic, ""))
		applyUpstream(t, c, "e-rival", prefixed, endpoint(tokens, ""))
		awaitVerdict(t, c, "b-mirrored", v1alpha1.ReasonAccepted, "")
		awaitVerdict(t, c, "e-rival", v1alpha1.ReasonMatchConflict, "match "+prefixed+" is already used by RegistryUpstream a-prefixed")
	})

	inFull := basic.Path + "/app:v1"
	pullWithHostsFiles := func(t *testing.T, program tools.Program) {
		dir := filepath.Join(t.TempDir(), "it's here", "certs.d")
		warnings := configureNode(t, c, dir)
		assert.Contains(t, warnings, "e-rival is not accepted")
		assert.Contains(t, warnings, "d-sourced is left out")
		runtime := startContainerd(t, program, dir, "")
		assert.NoError(t, runtime.Pull(ctx, prefixed+"/app:v1", nil))
		assert.NoError(t, runtime.Pull(ctx, mirrored+inFull, nil))
		assert.Error(t, runtime.Pull(ctx, sourced+inFull, nil), "the ModuleSource keeps its registry")
		err := runtime.Pull(ctx, tokened+inFull, nil)
		if program == tools.Containerd {
			assert.Error(t, err, "1.x needs the tables for a token service, as the plugin warns")
			err = startContainerd(t, program, dir, containerd.TablesFile(dir)).Pull(ctx, tokened+inFull, nil)
		}
		assert.NoError(t, err)

		configureNode(t, c, dir, "--immutable")
		assert.NoError(t, runtime.Pull(ctx, sourced+inFull, nil))

		foreign := filepath.Join(dir, "theirs.test", containerd.HostsFile)
		require.NoError(t, os.MkdirAll(filepath.Dir(foreign), 0o755))
		require.NoError(t, os.WriteFile(foreign, []byte("# theirs\n"), 0o644))
		configureNode(t, c, dir)
		assert.NoDirExists(t, filepath.Join(dir, sourced), "what no longer applies is removed")
		assert.FileExists(t, foreign)
		assert.Zero(t, runtime.Escapes.Load())
	}
	t.Run("containerd 1 pulls with hosts.toml files", func(t *testing.T) { pullWithHostsFiles(t, tools.Containerd) })
	t.Run("containerd 2 pulls with hosts.toml files", func(t *testing.T) { pullWithHostsFiles(t, tools.Containerd2) })

	t.Run("containerd pulls with registry.mirrors", func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "certs.d")
		assert.Contains(t, configureNode(t, c, dir, "--containerd=v1"), "a-prefixed is left out: "+basic.Host+" has a path")
		runtime := startContainerd(t, tools.Containerd, "", containerd.TablesFile(dir))
		assert.NoError(t, runtime.Pull(ctx, mirrored+inFull, nil))
		assert.NoError(t, runtime.Pull(ctx, tokened+inFull, nil))
		assert.Error(t, runtime.Pull(ctx, prefixed+"/app:v1", nil))
		assert.Zero(t, runtime.Escapes.Load())
	})

	t.Run("the operator and the controller take turns", func(t *testing.T) {
		var object v1alpha1.RegistryUpstream
		require.NoError(t, c.Client.Get(ctx, client.ObjectKey{Name: "a-prefixed"}, &object))
		watcher, err := client.NewWithWatch(c.Admin, client.Options{Scheme: c.Client.Scheme()})
		require.NoError(t, err)
		history, err := watcher.Watch(ctx, &v1alpha1.RegistryUpstreamList{}, client.MatchingFields{"metadata.name": object.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: object.ResourceVersion}})
		require.NoError(t, err)
		defer history.Stop()

		require.NoError(t, c.Configure(ctx, local.Direct(local.RegistryOf(basic))))
		awaitVerdict(t, c, object.Name, v1alpha1.ReasonAccepted, "")
		// A direct edit releases the layout, and so the objects, while the controller still runs.
		config := &v1alpha1.RegistryConfig{ObjectMeta: metav1.ObjectMeta{Name: "registry"}}
		require.NoError(t, c.Client.Patch(ctx, config, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"mode":"Unmanaged"}}`))))
		awaitVerdict(t, c, object.Name, v1alpha1.ReasonAccepted, pathNote)
		require.NoError(t, c.Client.Patch(ctx, config, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"mode":"Managed"}}`))))
		awaitVerdict(t, c, object.Name, v1alpha1.ReasonAccepted, "")
		require.NoError(t, c.ApplyModuleConfig(ctx, false, "{}"))
		awaitVerdict(t, c, object.Name, v1alpha1.ReasonAccepted, pathNote)

		require.NoError(t, c.Client.Delete(ctx, &object))
		var messages []string
		for event := range history.ResultChan() {
			if event.Type == "DELETED" {
				break
			}
			messages = append(messages, event.Object.(*v1alpha1.RegistryUpstream).Status.Conditions[0].Message)
		}
		assert.Equal(t, []string{"", pathNote, "", pathNote}, slices.Compact(messages), "nobody undoes the other's verdict")
		awaitVerdict(t, c, "e-rival", v1alpha1.ReasonAccepted, fmt.Sprintf(
			"Not applied with containerd v1 (node groups old; nodes lone): %s is already configured on the node, for RegistryUpstream c-tokened.", tokens.Host))
	})

	require.NoError(t, c.Process(local.Operator).Down())
	t.Run("a verdict yields to a newer one, and to node-manager", func(t *testing.T) { testYielding(t, c) })
	t.Run("the operator drops no version that is stored", func(t *testing.T) { testDroppedVersion(t, c) })
}

func testYielding(t *testing.T, c *local.Cluster) {
	ctx := t.Context()
	api, err := kube.NewClient(c.Admin)
	require.NoError(t, err)
	var judged int
	judge := func(meanwhile func(name string)) {
		require.NoError(t, unmanaged.Judge(ctx, api, func(verdict arbitrate.Verdict, _ string, now time.Time) []kube.Write {
			judged++
			meanwhile(verdict.Object.Name)
			ref := kube.Ref{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindUpstream, Name: verdict.Object.Name}
			return []kube.Write{kube.UpdateStatus(ref, verdict.Object.Status, verdict.Status("stale", now))}
		}))
	}
	judge(func(name string) {
		if name == "b-mirrored" {
			newer := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"add","path":"/status/conditions/0/message","value":"newer"}]`))
			require.NoError(t, c.Client.Status().Patch(ctx, &v1alpha1.RegistryUpstream{ObjectMeta: metav1.ObjectMeta{Name: name}}, newer))
		}
	})
	awaitVerdict(t, c, "b-mirrored", v1alpha1.ReasonAccepted, "newer")
	awaitVerdict(t, c, "c-tokened", v1alpha1.ReasonAccepted, "stale")

	require.NoError(t, c.Apply(ctx, `{apiVersion: v1, kind: Namespace, metadata: {name: d8-cloud-instance-manager}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: d8-cloud-instance-manager, name: bashible-apiserver},
 spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: local.invalid/a}]}}}}`))
	judged = 0
	judge(func(string) {})
	assert.Zero(t, judged)
}
