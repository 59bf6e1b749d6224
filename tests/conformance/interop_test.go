//go:build integration

package conformance

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/tools"
)

func sample(version string) fixture.Bundle {
	components := fixture.Components{Images: 4, ImageSize: 50 << 10, Unchanged: 1}
	return slices.Concat(fixture.Release(version, components), fixture.Module("console", version, components),
		fixture.Bundle{{Repository: "tools", Tag: "latest", Content: fixture.MultiPlatform(version, 1000)}})
}

// Each program in turn serves what the other wrote, and then writes over it, moving tags.
func TestStockDistributionSharesTheTree(t *testing.T) {
	path := t.TempDir()
	root := filepath.Join(path, "local_data")
	first, second, third := sample("v1.1.0"), sample("v1.2.0"), sample("v1.3.0")

	stock := bench.StartDistribution(t, bench.DistributionOptions{Root: root})
	require.NoError(t, first.Upload(t.Context(), stock.Target()))
	stock.Kill()

	ours := replica.Start(t, replica.Options{Store: store.Options{Path: path}})
	require.NoError(t, first.Verify(t.Context(), ours.Reader()))
	assert.Empty(t, ours.Store.Problems())
	for _, repository := range ours.Store.Inventory().Repositories {
		for _, img := range repository.Manifests {
			assert.True(t, img.Pushed && img.Whole, "adopted content counts as pushed")
		}
	}
	require.NoError(t, second.MirrorPush(t.Context(), ours.Pusher()))
	ours.Stop()

	config := bench.DistributionConfig(t, root, "")
	output, err := exec.CommandContext(t.Context(), tools.Path(t, tools.Distribution), "garbage-collect", config).CombinedOutput()
	require.NoError(t, err, "%s", output)
	stock = bench.StartDistribution(t, bench.DistributionOptions{Root: root})
	require.NoError(t, second.Verify(t.Context(), stock.Target()))
	require.NoError(t, third.Upload(t.Context(), stock.Target()))
	stock.Kill()

	ours = replica.Start(t, replica.Options{Store: store.Options{Path: path}})
	require.NoError(t, third.Verify(t.Context(), ours.Reader()))
	assert.Empty(t, ours.Store.Problems())
}

func TestCraneAndSkopeoPush(t *testing.T) {
	source := fixture.NewUpstream(t, fixture.UpstreamOptions{PlainHTTP: true, Authentication: fixture.Anonymous})
	bundle := fixture.Bundle{{Repository: "app", Tag: "v1", Content: fixture.MultiPlatform("app", 300<<10)}}
	require.NoError(t, bundle.Upload(t.Context(), source.Target()))
	from := source.Host + source.Path + "/app:v1"
	run := func(t *testing.T, home string, program tools.Program, args ...string) {
		cmd := exec.CommandContext(t.Context(), tools.Path(t, program), args...)
		cmd.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}

	t.Run("crane", func(t *testing.T) {
		r, home := replica.Start(t, replica.Options{}), t.TempDir()
		host := front(t, r, func(*http.Request) string { return r.WriteHost })
		run(t, home, tools.Crane, "auth", "login", host, "-u", platform.PushAccount, "-p", replica.PushPassword)
		run(t, home, tools.Crane, "copy", "--insecure", from, host+"/"+platform.InClusterPath+"/app:v1")
		assert.NoError(t, bundle.Verify(t.Context(), r.Reader()))
	})
	t.Run("skopeo", func(t *testing.T) {
		r, home := replica.Start(t, replica.Options{}), t.TempDir()
		certificates := t.TempDir()
		for name, content := range map[string][]byte{"ca.crt": r.CA.CertPEM, "client.cert": r.Client.CertPEM, "client.key": r.Client.KeyPEM} {
			require.NoError(t, os.WriteFile(filepath.Join(certificates, name), content, 0o600))
		}
		run(t, home, tools.Skopeo, "copy", "--insecure-policy", "--all", "--preserve-digests", "--src-tls-verify=false",
			"--dest-cert-dir", certificates, "--dest-creds", platform.PushAccount+":"+replica.PushPassword,
			"docker://"+from, "docker://"+r.Pusher().Address+"/app:v1")
		assert.NoError(t, bundle.Verify(t.Context(), r.Reader()))
	})
}
