//go:build integration

package e2e

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

func (s *scene) editWithoutOperator(t *testing.T) {
	ctx := t.Context()
	operator := s.Process(local.Operator)
	require.NoError(t, operator.Down())

	emergency := s.newUpstream(t, fixture.UpstreamOptions{Path: "/emergency"})
	wanted := local.Cached(local.RegistryOf(emergency))
	config := s.config(ctx, t)
	edited := config.DeepCopy()
	edited.Spec.Primary = wanted.Config().Primary
	require.NoError(t, s.Client.Patch(ctx, edited, client.MergeFrom(config)))
	s.awaitInEffect(t, wanted.Config())
	s.requirePull(t, platform.InClusterAddress, s.newImage(t, emergency))

	// The edit lasts until Helm next renders the object.
	require.NoError(t, operator.Up())
	rendered := local.Cached(local.RegistryOf(s.upstream))
	rendered.Storage.Size = "10Gi"
	s.configure(t, rendered)
	s.requireFreshPull(t)
}

func (s *scene) agentRestartsWithoutAPIServer(t *testing.T) {
	ctx := t.Context()
	endpoint, err := s.AgentEndpoint()
	require.NoError(t, err)
	require.NoError(t, s.StopAPIServer())

	agent := s.Process(local.Agent)
	require.NoError(t, agent.Down())
	require.NoError(t, agent.Up())
	require.NoError(t, agent.Await(ctx, process.Listening("tcp", endpoint.Host)))
	s.requireFreshPull(t)

	// With no replica left, the agent needs the upstream's credentials from its own disk too.
	for _, node := range s.Nodes {
		require.NoError(t, s.Process(node.Name).Down())
	}
	s.requireFreshPull(t)

	for _, node := range s.Nodes {
		require.NoError(t, s.Process(node.Name).Up())
	}
	require.NoError(t, s.StartAPIServer(ctx))
	require.NoError(t, s.AwaitCache(ctx))
}

func (s *scene) releasesSurviveRestarts(t *testing.T) {
	ctx := t.Context()
	var helm action.Configuration
	flags := &genericclioptions.ConfigFlags{KubeConfig: &s.Kubeconfig, Namespace: new(platform.Namespace), CacheDir: new(t.TempDir())}
	require.NoError(t, helm.Init(flags, platform.Namespace, "secret", t.Logf))
	install := action.NewInstall(&helm)
	install.ReleaseName, install.Namespace = "foreign", platform.Namespace
	_, err := install.Run(&chart.Chart{
		Metadata:  &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "foreign", Version: "1.0.0"},
		Templates: []*chart.File{{Name: "templates/map.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: foreign}}")}},
	}, nil)
	require.NoError(t, err)
	uid, pids := s.config(ctx, t).UID, s.pids()
	access, err := s.Secret(ctx, platform.StoreAccessSecret)
	require.NoError(t, err)

	s.restart(t, local.Operator)
	s.restart(t, local.Controller)
	// A change that has passed through both shows that both have finished starting.
	changed := local.Cached(local.RegistryOf(s.upstream))
	changed.Storage.Size = "20Gi"
	s.configure(t, changed)

	for _, name := range []string{"foreign", platform.Module} {
		eventually(t, func(t *assert.CollectT) {
			last, err := helm.Releases.Last(name)
			require.NoError(t, err)
			require.Equal(t, release.StatusDeployed, last.Info.Status, name)
		})
	}
	_, err = s.Clientset.CoreV1().ConfigMaps(platform.Namespace).Get(ctx, "foreign", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, uid, s.config(ctx, t).UID)
	require.Equal(t, pids, s.pids(), "neither the agent nor a replica may have been restarted")
	accessNow, err := s.Secret(ctx, platform.StoreAccessSecret)
	require.NoError(t, err)
	require.True(t, maps.EqualFunc(access, accessNow, bytes.Equal), "the CA and the passwords are made once")
	s.requireFreshPull(t)
}
