//go:build integration

package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

// scene is a local cluster, its node's containerd, and the upstream that it is meant to be on.
type scene struct {
	*local.Cluster
	runtime  *containerd
	upstream *fixture.Upstream
	// secrets are all the passwords that the test has used, right or wrong.
	secrets []string
	images  int
}

func newScene(t *testing.T) *scene {
	s := &scene{Cluster: local.New(t)}
	s.runtime = startContainerd(t, s.AgentNode())
	s.upstream = s.newUpstream(t, fixture.UpstreamOptions{})
	return s
}

func (s *scene) newUpstream(t *testing.T, options fixture.UpstreamOptions) *fixture.Upstream {
	upstream := fixture.NewUpstream(t, options)
	s.secrets = append(s.secrets, upstream.Password())
	return upstream
}

type step struct {
	name string
	run  func(*testing.T)
}

// play runs the steps until one fails, and looks for leaked credentials after each.
func (s *scene) play(t *testing.T, steps []step) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(t); s.requireNoLeak(t) }) {
			return
		}
	}
}

// eventually waits until the assertions hold.
func eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, process.Patience, 100*time.Millisecond)
}

// newImage uploads a multi-platform image that nothing has seen before.
func (s *scene) newImage(t *testing.T, upstream *fixture.Upstream) fixture.Artifact {
	s.images++
	repository := fmt.Sprintf("apps/image%d", s.images)
	image := fixture.Artifact{Repository: repository, Tag: "1", Content: fixture.MultiPlatform(repository, 200<<10)}
	require.NoError(t, fixture.Bundle{image}.Upload(t.Context(), upstream.Target()))
	return image
}

// requirePull has containerd pull an image under a prefix. By containerd's own log, every request went to the
// agent: neither a replica nor the original registry, which hosts.toml lists after it, did the work.
func (s *scene) requirePull(t *testing.T, prefix string, image fixture.Artifact) {
	t.Helper()
	agent, err := s.AgentEndpoint()
	require.NoError(t, err)
	repository := path.Join(prefix, image.Repository)
	result, err := s.runtime.pull(t.Context(), repository+":"+image.Tag)
	require.NoError(t, err)
	require.Equal(t, []string{repository + "@" + image.Digest().String()}, result.repoDigests)
	require.Equal(t, []string{agent.Host}, result.hosts)
	require.GreaterOrEqual(t, result.blobs, 2, "a config and a layer at least must have been fetched")
}

// requireFreshPull shows that the pull path reaches the scene's upstream now.
func (s *scene) requireFreshPull(t *testing.T) fixture.Artifact {
	t.Helper()
	image := s.newImage(t, s.upstream)
	s.requirePull(t, platform.InClusterAddress, image)
	return image
}

// configure applies settings and waits until they are in effect on the node.
func (s *scene) configure(t *testing.T, wanted settings.Settings) {
	t.Helper()
	require.NoError(t, s.Configure(t.Context(), wanted))
	s.awaitInEffect(t, wanted.Config())
}

func (s *scene) awaitInEffect(t *testing.T, wanted v1alpha1.RegistryConfigSpec) {
	t.Helper()
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		config := s.config(ctx, t)
		require.Equal(t, wanted.Primary, config.Spec.Primary)
		require.Equal(t, wanted.Storage.Size, config.Spec.Storage.Size)
		requireCondition(t, config, v1alpha1.ConditionUpstreamValid, v1alpha1.ReasonProbed)
		layout, err := s.Layout(ctx)
		require.NoError(t, err)
		require.Equal(t, wanted.Storage.Cache, layout.Backend(v1alpha1.BackendStorage) != nil)
		upstream := layout.Backend(v1alpha1.BackendUpstream)
		require.NotNil(t, upstream)
		require.Equal(t, wanted.Primary.Upstream.Address, upstream.Address)
	})
	if wanted.Storage.Cache {
		require.NoError(t, s.AwaitCache(ctx))
	}
}

func (s *scene) config(ctx context.Context, t require.TestingT) *v1alpha1.RegistryConfig {
	var config v1alpha1.RegistryConfig
	require.NoError(t, s.Client.Get(ctx, client.ObjectKey{Name: platform.Module}, &config))
	return &config
}

func requireCondition(t require.TestingT, config *v1alpha1.RegistryConfig, kind, reason string) v1alpha1.Condition {
	condition := v1alpha1.FindCondition(config.Status.Conditions, kind)
	require.Equal(t, config.Generation, condition.ObservedGeneration)
	require.Equal(t, reason, condition.Reason, condition.Message)
	return condition
}

// get reads a path of the API as JSON.
func (s *scene) get(ctx context.Context, t require.TestingT, path string) gjson.Result {
	body, err := s.Clientset.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	require.NoError(t, err, path)
	return gjson.ParseBytes(body)
}

const moduleAPI = "/apis/" + v1alpha1.APIVersion + "/"

// restart kills a process and waits until the next run is ready.
func (s *scene) restart(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, s.Process(name).Down())
	require.NoError(t, s.Process(name).Up())
	require.NoError(t, s.AwaitReady(t.Context(), name))
}

// pids returns the process of the agent and of each replica.
func (s *scene) pids() []int {
	names := []string{local.Agent}
	for _, node := range s.Nodes {
		names = append(names, node.Name)
	}
	var pids []int
	for _, name := range names {
		run, _ := s.Process(name).Current()
		pids = append(pids, run.PID())
	}
	return pids
}

// stored reports whether any file or directory of any node is named after the image's digest.
func (s *scene) stored(t require.TestingT, image fixture.Artifact) bool {
	found := false
	for _, node := range s.Nodes {
		require.NoError(t, filepath.WalkDir(node.Root, func(_ string, entry fs.DirEntry, err error) error {
			// A running store removes its temporary files as the walk goes.
			found = found || err == nil && entry.Name() == image.Digest().Hex
			return nil
		}))
	}
	return found
}

func (s *scene) storage(ctx context.Context, t require.TestingT) *v1alpha1.RegistryStorage {
	var storage v1alpha1.RegistryStorage
	require.NoError(t, s.Client.Get(ctx, client.ObjectKey{Name: platform.Module}, &storage))
	return &storage
}

func (s *scene) awaitModuleStatus(t *testing.T, check func(t *assert.CollectT, version, message string)) {
	t.Helper()
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		status := s.get(ctx, t, moduleAPI+"moduleconfigs/"+platform.Module).Get("status")
		check(t, status.Get("version").String(), status.Get("message").String())
	})
}
