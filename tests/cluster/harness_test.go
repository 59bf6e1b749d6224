//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imagebuild"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
)

func TestSweepTakesLeftoversAndSparesLiveClusters(t *testing.T) {
	parent := t.TempDir()
	open := func() (*workspace, cgroups) {
		w, err := newWorkspace(t.Context(), parent)
		require.NoError(t, err)
		groups, err := w.cgroups()
		require.NoError(t, err)
		require.NotEmpty(t, groups)
		require.NoError(t, groups.child("node").create())
		t.Cleanup(func() { assert.NoError(t, w.remove(context.Background())) })
		return w, groups
	}
	live, liveGroups := open()
	crashed, crashedGroups := open()
	require.NoError(t, crashed.lock.Unlock())

	open()
	for _, dir := range append(liveGroups, live.dir) {
		assert.DirExists(t, dir)
	}
	for _, dir := range append(crashedGroups, crashed.dir) {
		_, err := os.Stat(dir)
		assert.ErrorIs(t, err, os.ErrNotExist)
	}
}

// The suites prove that nothing failed, which is worth only as much as the harness's ability to see a failure.
func TestHarnessIsSealedAndSeesFailedPulls(t *testing.T) {
	t.Parallel()
	var groups cgroups
	t.Cleanup(func() {
		for _, dir := range groups {
			assert.NoDirExists(t, dir)
		}
	})
	Run(t, func(dir string) {
		pause, err := imagebuild.Compile(t.Context(), "example.com/registry/tests/cluster/pause", runtime.GOARCH, "1")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "pause"), pause.Content, 0o644))
		groups, err = workspaceAt(dir).cgroups()
		require.NoError(t, err)
	}, func(c *Cluster) {
		checkNode(t, c, "containerd-1", false)
		checkNode(t, c, "containerd-2", true)
	})
}

func checkNode(t *testing.T, c *Cluster, name string, containerd2 bool) {
	ctx := t.Context()
	address, err := c.NewAddress(ctx)
	require.NoError(t, err)
	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{Address: address, Authentication: fixture.Anonymous})
	sandbox := upstream.Target().Address + "/pause:1"
	node, err := c.AddNode(ctx, Machine{Name: name, Containerd2: containerd2, SandboxImage: sandbox, TrustedCAs: []string{upstream.CA}}, nil)
	require.NoError(t, err)

	hubRoutes, err := run(ctx, "", "ip", "route", "show", "default")
	require.NoError(t, err)
	nodeRoutes, err := node.Exec(ctx, "", "ip", "route", "show", "default")
	require.NoError(t, err)
	assert.Empty(t, hubRoutes+nodeRoutes)

	failedPulls := func(want string) func(context.Context) error {
		return func(context.Context) error {
			failed, err := node.FailedPulls()
			if err == nil && !strings.Contains(strings.Join(failed, ""), want) {
				err = fmt.Errorf("%q is not among %q", want, failed)
			}
			return err
		}
	}
	_, err = node.Pull(ctx, upstream.Target().Address+"/absent:1", nil)
	require.Error(t, err)
	require.NoError(t, process.Poll(ctx, failedPulls("absent:1")))
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: static}\nspec: {containers: [{name: c, image: %q}]}"
	require.NoError(t, node.WriteFile("/etc/kubernetes/manifests/static.yaml", fmt.Sprintf(pod, sandbox), 0o600))
	require.NoError(t, process.Poll(ctx, failedPulls("sandbox image")))

	program, err := os.ReadFile(filepath.Join(c.Dir, "pause"))
	require.NoError(t, err)
	pause, err := imagebuild.Image(imagebuild.Binary{Name: "pause", Architecture: runtime.GOARCH, Content: program}, "1")
	require.NoError(t, err)
	require.NoError(t, fixture.Bundle{{Repository: "pause", Tag: "1", Content: pause}}.Upload(ctx, upstream.Target()))
	require.NoError(t, node.PowerOff(ctx))
	require.NoError(t, node.Boot(ctx, nil))
	require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
		_, err := node.Container(ctx, "static")
		return err
	}))

	kubelet := process.Listening("tcp", node.Address+":10250")
	require.NoError(t, node.CutOff(ctx))
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	require.Error(t, kubelet(brief))
	require.NoError(t, node.Reconnect(ctx))
	require.NoError(t, process.Poll(ctx, kubelet))
}
