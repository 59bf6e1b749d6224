//go:build bench

package bench_test

import (
	"bufio"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/tools"
)

// TestBundlePush carries a release from its tar into an empty local cluster of three replicas.
func TestBundlePush(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, fixture.Release("v1.78.0", fixture.Components{Images: releaseImages, ImageSize: 1_500_000_000 / releaseImages}).WriteMirror(dir))
	program, err := tools.Build(t.Context(), "./images/kubectl-registry")
	require.NoError(t, err)
	plugin := func(t *testing.T, c *local.Cluster, args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), program, append(args, "--kubeconfig="+c.Kubeconfig)...)
	}
	run := func(t *testing.T, c *local.Cluster, args ...string) {
		printed, err := plugin(t, c, args...).CombinedOutput()
		require.NoError(t, err, string(printed))
	}
	contender := func(name string, push func(*testing.T, *local.Cluster)) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			c := local.New(t)
			require.NoError(t, c.Configure(t.Context(), local.Cached(local.RegistryOf(fixture.NewUpstream(t, fixture.UpstreamOptions{})))))
			require.NoError(t, c.AwaitCache(t.Context()))
			began := time.Now()
			push(t, c)
			pushed := time.Since(began)
			run(t, c, "wait", "--for=replicated")
			return bench.Sample{"on the leader, s": pushed.Seconds(), "on all replicas, s": time.Since(began).Seconds()}
		}}
	}
	bench.Compare(t, bench.Row{
		Repeats: 1, WritesMB: 5000,
		Contenders: []bench.Contender{
			contender("bundle-push", func(t *testing.T, c *local.Cluster) { run(t, c, "bundle", "push", dir, "--wait=false") }),
			contender("d8-way-by-publish", func(t *testing.T, c *local.Cluster) {
				publish := plugin(t, c, "publish", "--port=0")
				printed, err := publish.StdoutPipe()
				require.NoError(t, err)
				require.NoError(t, publish.Start())
				// The end of the test kills it.
				t.Cleanup(func() { _ = publish.Wait() })
				address, err := bufio.NewReader(printed).ReadString('\n')
				require.NoError(t, err)
				account, err := c.PushEndpoint(t.Context())
				require.NoError(t, err)
				pushAsD8(t, dir, fixture.Target{Address: strings.TrimSpace(address), PlainHTTP: true, Username: account.Username, Password: account.Password})
			}),
			contender("d8-way-by-ingress", func(t *testing.T, c *local.Cluster) {
				ingress, err := c.PushEndpoint(t.Context())
				require.NoError(t, err)
				pushAsD8(t, dir, ingress.Target())
			}),
		},
		Targets: []bench.Target{{Figure: "on the leader, s", Peer: "d8-way-by-publish", Factor: 2}},
	})
}

// pushAsD8 unpacks the bundle, and sends its layouts one image at a time with d8's library.
func pushAsD8(t *testing.T, dir string, target fixture.Target) {
	unpacked := t.TempDir()
	require.NoError(t, exec.CommandContext(t.Context(), "tar", "-xf", filepath.Join(dir, "platform.tar"), "-C", unpacked).Run())
	var content fixture.Bundle
	require.NoError(t, fs.WalkDir(os.DirFS(unpacked), ".", func(name string, _ fs.DirEntry, err error) error {
		repository, file := path.Split(name)
		if err != nil || file != "index.json" {
			return err
		}
		index, err := layout.ImageIndexFromPath(filepath.Join(unpacked, repository))
		require.NoError(t, err)
		listing, err := index.IndexManifest()
		require.NoError(t, err)
		for _, entry := range listing.Manifests {
			image, err := index.Image(entry.Digest)
			require.NoError(t, err)
			content = append(content, fixture.Artifact{Repository: strings.TrimSuffix(repository, "/"), Tag: entry.Annotations["io.deckhouse.image.short_tag"], Content: image})
		}
		return nil
	}))
	require.NoError(t, content.MirrorPush(t.Context(), target))
}
