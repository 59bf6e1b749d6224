package agentchart

import (
	"encoding/base64"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/nodeinstall"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
)

func decode[T any](t *testing.T, document string) (object T) {
	t.Helper()
	require.NotEmpty(t, document)
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object), document)
	return object
}

// configOf parses a pod's arguments as its program would, and checks that it can reach the given paths.
func configOf(t *testing.T, pod corev1.PodSpec, paths func(nodeinstall.Config) []string) (config nodeinstall.Config) {
	t.Helper()
	container := pod.Containers[0]
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	if container.Name == "agent" {
		config.Config.AddFlags(flags)
	} else {
		config.AddFlags(flags)
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, strings.ReplaceAll(arg, "$$", "$"))
	}
	require.NoError(t, flags.Parse(args))
	require.NoError(t, config.Validate())
	for _, file := range paths(config) {
		assert.True(t, slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return strings.HasPrefix(path.Clean(file)+"/", mount.MountPath+"/")
		}), "%s cannot reach %s", container.Name, file)
	}
	assert.Len(t, pod.Volumes, len(container.VolumeMounts))
	assert.Equal(t, []corev1.Capability{"ALL"}, container.SecurityContext.Capabilities.Drop)
	assert.NotNil(t, container.LivenessProbe)
	assert.NotNil(t, container.ReadinessProbe)
	return config
}

func installerOf(t *testing.T, rendered Objects) nodeinstall.Config {
	return configOf(t, decode[appsv1.DaemonSet](t, rendered["DaemonSet/registry-agent-installer"]).Spec.Template.Spec, func(c nodeinstall.Config) []string {
		return []string{c.PKIDir, c.LayoutCache, c.BootstrapLayout, c.Kubeconfig, c.KubeletKubeconfig, c.StaticPodDir,
			c.Manifest, c.Layout, c.CredentialsDir, c.ClusterCA, c.PullSecret, c.ContainerdSocket, c.ContainerdConfig}
	})
}

func TestInstallerAndStaticPodAgree(t *testing.T) {
	rendered := Render(t, "")
	manifest := decode[corev1.ConfigMap](t, rendered["ConfigMap/registry-agent-manifest"]).Data["registry-agent.yaml"]
	pod := configOf(t, decode[corev1.Pod](t, manifest).Spec, func(c nodeinstall.Config) []string {
		return []string{c.RegistryDir, c.PKIDir, c.TrustDir, c.LayoutCache, c.BootstrapLayout, c.Kubeconfig, c.StorePath, c.MetricsTextfile, c.KubeletCertificate}
	})
	installer := installerOf(t, rendered)

	assert.Equal(t, "/data/a $(B) #c", pod.StorePath)
	assert.False(t, pod.Deckhouse)
	assert.Equal(t, pod.Revision, installer.Revision)
	assert.Equal(t, digest.FromString(strings.TrimSpace(manifest)).Encoded(), installer.ManifestChecksum)
	assert.NotEqual(t, pod.Revision, installerOf(t, Render(t, "images: {agent: r.test/registry-agent:2}")).Revision)
	assert.Equal(t, pod.Revision, installerOf(t, Render(t, "{stage: Draining, store: {enabled: true}}")).Revision, "the cache's switch must not restart agents")
	assert.NotContains(t, rendered, "Secret/registry-bashible-config")
}

func TestTheProxysPasswordIsOnlyInASecret(t *testing.T) {
	rendered := Render(t, `proxy: {httpsProxy: "http://me:hush@proxy.test"}`)
	assert.NotContains(t, rendered["ConfigMap/registry-agent-manifest"], "hush")
	assert.Contains(t, rendered["DaemonSet/registry-agent-installer"], "HTTPS_PROXY")
	assert.Equal(t, installerOf(t, Render(t, "")).Revision, installerOf(t, rendered).Revision, "a change of proxy must not restart agents")
}

// A kubelet that has pulled an image with a secret refuses it to the static pod, which can have none.
func TestNoPodWithAPullSecretRunsTheAgentsImage(t *testing.T) {
	for values, name := range map[string]string{"": "installer", "stage: Cleaning": "cleaner"} {
		pod := decode[appsv1.DaemonSet](t, Render(t, values)["DaemonSet/registry-agent-"+name]).Spec.Template.Spec
		assert.NotEmpty(t, pod.ImagePullSecrets)
		assert.Empty(t, pod.InitContainers)
		assert.Equal(t, "r.test/registry-syncer:1", pod.Containers[0].Image)
		assert.Equal(t, []string{"/" + platform.InstallerProgram}, pod.Containers[0].Command)
	}
	assert.Equal(t, "r.test/registry-agent:1", installerOf(t, Render(t, "")).AgentImage, "the installer pulls it itself")

	pod := decode[appsv1.DaemonSet](t, Render(t, `images: {pullSecret: ""}`)["DaemonSet/registry-agent-installer"]).Spec.Template.Spec
	assert.Empty(t, pod.ImagePullSecrets)
	assert.Equal(t, "r.test/registry-agent:1", pod.InitContainers[0].Image)
}

func TestStages(t *testing.T) {
	assert.Empty(t, Render(t, `stage: "Off"`))
	cleaning := Render(t, "stage: Cleaning")
	assert.NotContains(t, cleaning, "DaemonSet/registry-agent-installer")
	configOf(t, decode[appsv1.DaemonSet](t, cleaning["DaemonSet/registry-agent-cleaner"]).Spec.Template.Spec, func(c nodeinstall.Config) []string {
		return []string{c.RegistryDir, c.PKIDir, c.LayoutCache, c.BootstrapLayout, c.Kubeconfig, c.StaticPodDir, c.MetricsTextfile, c.ContainerdSocket}
	})
}

func TestDeckhouseDelivery(t *testing.T) {
	const password = `{"a:b" #c`
	values := `
deckhouse: true
layout:
  auth: {up: ` + base64.StdEncoding.EncodeToString([]byte("user:"+password)) + `}
  spec:
    cache: true
    backends:
      - {name: Storage, host: "10.0.0.1:4281", path: /system/deckhouse, mirrors: [{host: "10.0.0.2:4281", path: /system/deckhouse, failover: true}, {host: former.test}]}
      - {name: Upstream, host: up.test, path: /deckhouse/ee, scheme: HTTP, auth: {secretRef: {name: registry-resolved-auth, key: up}}}
`
	rendered := Render(t, values)
	assert.NotContains(t, rendered, "NodeStaticPodRequest/registry-agent")
	var config struct {
		Version string
		Agent   struct{ Layout string }
		Hosts   map[string]struct {
			Mirrors []struct {
				Host, Scheme string
				Auth         struct{ Username, Password string }
				Rewrites     []struct{ From, To string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(decode[corev1.Secret](t, rendered["Secret/registry-bashible-config"]).Data["config"], &config))
	mirrors := config.Hosts["registry.d8-system.svc:5001"].Mirrors
	require.Len(t, mirrors, 3)
	assert.Equal(t, []string{"up.test", "http", password, "deckhouse/ee"}, []string{mirrors[2].Host, mirrors[2].Scheme, mirrors[2].Auth.Password, mirrors[2].Rewrites[0].To})
	layout, err := route.Resolve([]byte(config.Agent.Layout), nil)
	require.NoError(t, err)
	table, err := route.Compile(layout, "")
	require.NoError(t, err)
	assert.Len(t, table.Replicas, 2)
	assert.Equal(t, password, table.Primary[1][0].Password)

	withRoute := Render(t, values+"    additionalRoutes: [{match: a.test, host: b.test}]", "deckhouse.io/v1alpha1/NodeStaticPodRequest")
	assert.Equal(t, rendered["Secret/registry-bashible-config"], withRoute["Secret/registry-bashible-config"], "a route must not rerun every node's scripts")
	var request struct{ Spec struct{ Manifest string } }
	require.NoError(t, yaml.Unmarshal([]byte(withRoute["NodeStaticPodRequest/registry-agent"]), &request))
	assert.Less(t, len(request.Spec.Manifest), 32<<10)
	engineAgent := configOf(t, decode[corev1.Pod](t, request.Spec.Manifest).Spec, func(c nodeinstall.Config) []string {
		return []string{c.RegistryDir, c.PKIDir, c.LayoutCache, c.BootstrapNodeConfig, c.KubeletCertificate, c.StorePath}
	})
	assert.True(t, engineAgent.Deckhouse)
	assert.Contains(t, request.Spec.Manifest, "http://proxy.test")
}
