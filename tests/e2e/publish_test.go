//go:build integration

package e2e

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

func TestInputAndPublishing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.play(t, []step{
		{"settings work as people type them", s.settingsAsPeopleTypeThem},
		{"invalid settings are named and change nothing", s.invalidSettings},
		{"an invalid RegistryConfig is refused or reported", s.invalidRegistryConfig},
		{"the schemas refuse what is out of bounds", s.schemasRefuse},
		{"a read token outlives a rewrite of RegistryStorage", s.readTokenOutlivesARewrite},
		{"bad routes affect no other", s.badRoutesAffectNoOther},
		{"a wrong edit of a route is held off", s.wrongEditOfARouteIsHeldOff},
		{"routes are accepted up to both limits", s.routesUpToBothLimits},
		{"a bundle comes back as it was pushed", s.mirrorPush},
		{"crane and skopeo push", s.realClientsPush},
		{"the published address follows the leader", s.pushFollowsLeader},
		{"publish false closes it", s.publishOff},
		{"credentials and certificates change with no restart", s.rotateAccess},
		{"every program uses the proxy, and none shows its password", s.everyProgramUsesTheProxy},
	})
}

func (s *scene) published(ctx context.Context, t require.TestingT) local.Endpoint {
	endpoint, err := s.PushEndpoint(ctx)
	require.NoError(t, err)
	return endpoint
}

// requireServed pulls all of a bundle through the agent, and its first image with containerd too.
func (s *scene) requireServed(t *testing.T, bundle fixture.Bundle) {
	t.Helper()
	agent, err := s.AgentEndpoint()
	require.NoError(t, err)
	require.NoError(t, bundle.Verify(t.Context(), agent.Target()))
	s.requirePull(t, platform.InClusterAddress, bundle[0])
}

func pushable(repository string) fixture.Bundle {
	return fixture.Bundle{{Repository: repository, Tag: "1", Content: fixture.MultiPlatform(repository, 200<<10)}}
}

func (s *scene) mirrorPush(t *testing.T) {
	components := fixture.Components{Images: 8, ImageSize: 100 << 10}
	bundle := slices.Concat(fixture.Release("v1.78.0", components), fixture.Module("console", "v1.2.3", components))
	require.NoError(t, bundle.MirrorPush(t.Context(), s.published(t.Context(), t).Target()))
	s.requireServed(t, bundle)
}

func (s *scene) realClientsPush(t *testing.T) {
	endpoint := s.published(t.Context(), t)
	home, certs := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(certs, "ca.crt"), endpoint.CA, 0o644))
	run := func(program tools.Program, args ...string) {
		cmd := exec.CommandContext(t.Context(), tools.Path(t, program), args...)
		cmd.Env = []string{"HOME=" + home, "SSL_CERT_FILE=" + filepath.Join(certs, "ca.crt")}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	onDisk := func(bundle fixture.Bundle) string {
		dir, err := layout.Write(t.TempDir(), empty.Index)
		require.NoError(t, err)
		require.NoError(t, dir.AppendIndex(bundle[0].Content.(v1.ImageIndex)))
		return string(dir)
	}
	address := endpoint.Target().Address

	byCrane := pushable("by/crane")
	run(tools.Crane, "auth", "login", endpoint.Host, "--username", endpoint.Username, "--password", endpoint.Password)
	run(tools.Crane, "push", onDisk(byCrane), address+"/by/crane:1")
	s.requireServed(t, byCrane)

	bySkopeo := pushable("by/skopeo")
	run(tools.Skopeo, "--insecure-policy", "copy", "--all", "--preserve-digests", "--dest-cert-dir", certs,
		"--dest-creds", endpoint.Username+":"+endpoint.Password, "oci:"+onDisk(bySkopeo), "docker://"+address+"/by/skopeo:1")
	s.requireServed(t, bySkopeo)
}

// statusOf returns the status of a request to an endpoint under its account.
func statusOf(ctx context.Context, t require.TestingT, endpoint local.Endpoint, method, path string) int {
	request, err := http.NewRequestWithContext(ctx, method, endpoint.URL()+path, nil)
	require.NoError(t, err)
	request.SetBasicAuth(endpoint.Username, endpoint.Password)
	request.Close = true
	response, err := testca.Transport(endpoint.CA).RoundTrip(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

const uploadPath = "/v2/" + platform.InClusterPath + "/probe/blobs/uploads/"

func (s *scene) awaitPushesAccepted(t *testing.T) {
	t.Helper()
	ctx := t.Context()
	eventually(t, func(t *assert.CollectT) {
		require.Equal(t, http.StatusAccepted, statusOf(ctx, t, s.published(ctx, t), http.MethodPost, uploadPath))
	})
}

func (s *scene) pushFollowsLeader(t *testing.T) {
	ctx := t.Context()
	before := pushable("before/failover")
	require.NoError(t, before.MirrorPush(ctx, s.published(ctx, t).Target()))
	eventually(t, func(t *assert.CollectT) {
		for _, node := range s.Nodes {
			assert.DirExists(t, filepath.Join(node.HostPath(platform.StorePath), "local_data/docker/registry/v2/repositories",
				platform.InClusterPath, before[0].Repository, "_manifests/tags", before[0].Tag, "current"))
		}
	})
	former, err := s.Leader(ctx)
	require.NoError(t, err)

	s.whilePulling(t, before[0], func() {
		require.NoError(t, s.Process(former.Name).Down())
		s.awaitPushesAccepted(t)
	})
	after := pushable("after/failover")
	require.NoError(t, after.MirrorPush(ctx, s.published(ctx, t).Target()))
	s.requireServed(t, slices.Concat(after, before))

	require.NoError(t, s.Process(former.Name).Up())
	require.NoError(t, s.AwaitCache(ctx))
	s.requireServed(t, slices.Concat(after, before))
}

func (s *scene) publishOff(t *testing.T) {
	ctx := t.Context()
	kept, refused := pushable("before/closing"), pushable("while/closed")
	s.awaitPushesAccepted(t)
	endpoint := s.published(ctx, t)
	require.NoError(t, kept.MirrorPush(ctx, endpoint.Target()))
	pids := s.pids()

	closed := local.Cached(local.RegistryOf(s.upstream))
	closed.Storage.Publish = new(false)
	s.configure(t, closed)
	eventually(t, func(t *assert.CollectT) {
		require.False(t, s.storage(ctx, t).Spec.Publish)
		require.NotEqual(t, http.StatusAccepted, statusOf(ctx, t, endpoint, http.MethodPost, uploadPath))
	})
	require.Error(t, refused.Upload(ctx, endpoint.Target()))
	require.False(t, s.stored(t, refused[0]))
	s.requireServed(t, kept)

	s.configure(t, local.Cached(local.RegistryOf(s.upstream)))
	s.awaitPushesAccepted(t)
	require.Equal(t, pids, s.pids())
}
