//go:build integration

package node

import (
	"os/exec"
	"strings"
	"testing"

	images "github.com/containerd/containerd/api/services/images/v1"
	leases "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"example.com/registry/lib/nodeinstall"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/puller"
	"example.com/registry/tests/tools"
)

func TestThePullPathsImagesComeBackFromTheNodesDisk(t *testing.T) {
	onEachContainerd(t, restoreImages)
}

func restoreImages(t *testing.T, program tools.Program) {
	n, up := agenttest.New(t), fixture.NewUpstream(t, fixture.UpstreamOptions{})
	upload(t, up, up.Path, "pause", "agent", "next-agent")
	sandbox, first, second := platform.InClusterAddress+"/pause:v1", platform.InClusterAddress+"/agent:v1", platform.InClusterAddress+"/next-agent:v1"
	c := puller.Start(t, puller.Options{Program: program, Socket: n.ContainerdSocket, Config: n.ContainerdConfig, HostsDir: n.RegistryDir, SandboxImage: sandbox})
	ctx := metadata.AppendToOutgoingContext(t.Context(), "containerd-namespace", "k8s.io")
	pinned := func(name string) bool {
		found, err := images.NewImagesClient(c.Conn).Get(ctx, &images.GetImageRequest{Name: name})
		return err == nil && found.GetImage().GetLabels()["io.cri-containerd.pinned"] == "pinned"
	}
	n.Write(n.BootstrapLayout, `{"backends":[{"name":"Upstream",`+endpointOf(up)+`}]}`)
	stopAgent := n.StartAgent()
	require.NoError(t, c.Pull(ctx, sandbox, nil))
	// On Deckhouse the installer only looks after images.
	n.Deckhouse, n.AgentImage, n.SyncerImage = true, first, platform.InClusterAddress+"/not-needed-here:v1"
	stop := n.Start(nodeinstall.Install)
	n.AwaitProbe("200")
	assert.True(t, pinned(first) && pinned(sandbox))
	assert.Contains(t, n.Read(n.RuntimeReport()), sandbox)

	stop()
	n.AgentImage = second
	stop = n.Start(nodeinstall.Install)
	n.AwaitProbe("200")
	assert.True(t, pinned(second))
	assert.False(t, pinned(first))

	stop()
	stopAgent()
	require.NoError(t, up.Stop())
	for _, image := range []string{sandbox, first, second} {
		require.NoError(t, c.Remove(ctx, image))
		require.False(t, c.Has(ctx, image))
	}
	stop = n.Start(nodeinstall.Install)
	n.Await("the images are restored", func() bool { return c.Has(ctx, sandbox) && c.Has(ctx, second) })
	assert.False(t, c.Has(ctx, first))
	check, err := exec.CommandContext(ctx, tools.Path(t, tools.Ctr), "--address", n.ContainerdSocket, "--namespace=k8s.io", "images", "check", "--snapshotter=native", "name=="+second).CombinedOutput()
	require.NoError(t, err, string(check))
	assert.Regexp(t, `complete \(2/2\).* true`, string(check), "all content is there, and unpacked")

	stop()
	n.Start(nodeinstall.Clean)
	n.AwaitProbe("200")
	assert.False(t, pinned(second))
	held, err := leases.NewLeasesClient(c.Conn).List(ctx, &leases.ListRequest{})
	require.NoError(t, err)
	assert.Empty(t, held.GetLeases())
}

func TestAContainerdThatIgnoresHostsFilesIsReportedWithTheCure(t *testing.T) {
	n := agenttest.New(t)
	puller.Start(t, puller.Options{Socket: n.ContainerdSocket, Config: n.ContainerdConfig})
	// What counts is what containerd runs with, not what it would read after a restart.
	n.Write(n.ContainerdConfig, strings.Replace(n.Read(n.ContainerdConfig), `config_path = ""`, `config_path = "`+n.RegistryDir+`"`, 1))
	n.Write(n.BootstrapLayout, `{"backends":[{"name":"Upstream","host":"`+n.Host()+`"}]}`)
	n.StartAgent()
	n.Deckhouse = true
	n.Start(nodeinstall.Install)
	n.Await("the cure is named", func() bool { return strings.Contains(n.Log(), "set config_path") })
	assert.Contains(t, agenttest.Probe(n.MetricsAddress, "/metrics"), "containerd_configured 0")
}
