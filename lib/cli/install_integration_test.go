//go:build integration

package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/seed"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
)

func writeSeed(t *testing.T, version string) string {
	release := seed.Release{Version: version, Images: map[string]v1.ImageIndex{}}
	for _, program := range seed.Programs() {
		release.Images[program] = fixture.MultiPlatform(program+version, 1<<10)
	}
	file := filepath.Join(t.TempDir(), "seed.tar")
	require.NoError(t, release.WriteArchive(file))
	return file
}

func TestInstallChecksThenAppliesUpgradesAndUninstalls(t *testing.T) {
	ctx := t.Context()
	plane := controlplane.New(t)
	const password = `{"pa ss':#`
	registry := fixture.NewUpstream(t, fixture.UpstreamOptions{Password: password})
	address := registry.Target().Address
	install := func(password string, args ...string) result {
		if password != "" {
			args = append(args, "--registry=HTTPS://"+address+"/", "--registry-username="+registry.Username, "--registry-password-stdin")
		}
		return run(t, plane.Kubeconfig, password, append([]string{"install", "--wait=false", "--registry-ca=" + registry.CAFile}, args...)...)
	}
	operator := func() (*appsv1.Deployment, error) {
		return plane.Clientset.AppsV1().Deployments(platform.Namespace).Get(ctx, platform.OperatorWorkload, metav1.GetOptions{})
	}
	assertInstalled := func(done result, version string) {
		t.Helper()
		require.Zero(t, done.code, done.stderr)
		deployment, err := operator()
		require.NoError(t, err)
		pod := deployment.Spec.Template.Spec
		assert.Equal(t, address+"/registry-controller:"+version, pod.Containers[0].Image)
		assert.Contains(t, pod.Containers[0].Args, "--agent-image="+address+"/registry-agent:"+version)
		secret, err := plane.Clientset.CoreV1().Secrets(platform.Namespace).Get(ctx, pod.ImagePullSecrets[0].Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.JSONEq(t, fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, registry.Host, registry.Username, password), string(secret.Data[".dockerconfigjson"]))
	}

	install(password, "--seed="+writeSeed(t, "v1.0.0")).assertRefused(t, "the cluster has no nodes")
	require.NoError(t, plane.Apply(ctx, `apiVersion: v1
kind: Node
metadata: {name: node}
status: {nodeInfo: {operatingSystem: linux, architecture: arm64, containerRuntimeVersion: "containerd://2.1.0"}}`))
	install("").assertRefused(t, "needs --registry or --seed")
	install("wrong").assertRefused(t, "denies access")
	install(password).assertRefused(t, "does not have "+address+"/registry-controller:v1.0.0")
	visitor := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, controlplane.WriteKubeconfig(visitor, plane.User("visitor")))
	run(t, visitor, "", "install", "--registry="+address).assertRefused(t, "cluster-admin")
	printed := install("", "--dry-run", "--seed="+writeSeed(t, "v1.0.0"))
	assert.Contains(t, printed.stdout, "image: "+platform.InClusterAddress+"/registry-controller:v1.0.0")
	_, err := plane.Clientset.CoreV1().Namespaces().Get(ctx, platform.Namespace, metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), "a refusal or a dry run changed the cluster")

	assertInstalled(install(password+"\r\n", "--seed="+writeSeed(t, "v0.9.0")), "v0.9.0")
	assertInstalled(install(password, "--seed="+writeSeed(t, "v1.0.0")), "v1.0.0")
	assertInstalled(install("", "--version=v0.9.0"), "v0.9.0")
	install("", "--version=v3").assertRefused(t, "does not have")
	// No kubelet will start it.
	install("", "--wait", "--timeout=1s").assertRefused(t, "gave up waiting")
	run(t, plane.Kubeconfig, "", "node-config").assertRefused(t, "not turned on")

	require.NoError(t, plane.ApplyFiles(ctx, "../../crds/*.yaml"))
	require.NoError(t, plane.Apply(ctx, `apiVersion: deckhouse.io/v1alpha1
kind: RegistryConfig
metadata: {name: registry}
spec: {primary: {upstream: {host: example.com}}}`))
	require.NoError(t, plane.Apply(ctx, `apiVersion: v1
kind: ConfigMap
metadata: {namespace: d8-system, name: registry-layout}
data: {layout.json: '{"cache": true, "backends": [{"name": "Storage", "host": "10.0.0.1:4281", "path": "/system/deckhouse"}]}'}`))
	files := run(t, plane.Kubeconfig, "", "node-config", "-o", "yaml", "--registry-dir=/etc/registries/")
	assert.Contains(t, files.stdout, "path: /etc/registries/"+platform.InClusterHost+"/hosts.toml\n  permissions: \"0600\"", files.stderr)
	assert.Contains(t, files.stdout, "https://10.0.0.1:4281")

	require.NoError(t, plane.Apply(ctx, `apiVersion: v1
kind: Secret
metadata: {namespace: d8-system, name: release, labels: {owner: helm, name: registry}}`))
	for _, force := range []bool{false, true} {
		run(t, plane.Kubeconfig, "", "uninstall", "--timeout=1s", fmt.Sprint("--force=", force)).assertRefused(t, "gave up waiting")
		config, err := plane.Clientset.Discovery().RESTClient().Get().AbsPath("/apis", v1alpha1.APIVersion, v1alpha1.ResourceConfigs, platform.Module).DoRaw(ctx)
		require.NoError(t, err)
		assert.Equal(t, force, strings.Contains(string(config), v1alpha1.ForceRemovalAnnotation))
	}
	_, err = operator()
	require.NoError(t, err, "the operator went before the module did")
	require.NoError(t, plane.Clientset.CoreV1().Secrets(platform.Namespace).Delete(ctx, "release", metav1.DeleteOptions{}))
	for range 2 {
		done := run(t, plane.Kubeconfig, "", "uninstall")
		require.Zero(t, done.code, done.stderr)
	}
	_, err = operator()
	assert.True(t, apierrors.IsNotFound(err))
	secrets, err := plane.Clientset.CoreV1().Secrets(platform.Namespace).List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, secrets.Items)
}
