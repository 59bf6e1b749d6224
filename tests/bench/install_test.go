//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/seed"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/tools"
)

// TestInstall has no kubelets, so it times the checks and the writes, and not the operator's start or the nodes' cleaning.
func TestInstall(t *testing.T) {
	plane, registry := controlplane.New(t), fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Anonymous})
	s, program, kubectl := newShell(t, plane.Kubeconfig), tools.Path(t, tools.KubectlPlugin), tools.Path(t, tools.Kubectl)
	release, archive, objects := seed.Release{Version: "v1.0.0", Images: map[string]v1.ImageIndex{}}, filepath.Join(s.home, "seed.tar"), filepath.Join(s.home, "objects.yaml")
	for _, name := range seed.Programs() {
		release.Images[name] = fixture.MultiPlatform(name, 1<<10)
	}
	require.NoError(t, release.WriteArchive(archive))
	install := []string{program, "install", "--wait=false", "--seed=" + archive, "--registry=" + registry.Target().Address, "--registry-ca=" + registry.CAFile}

	present := 0
	for _, nodes := range []int{3, 1000} {
		t.Run(fmt.Sprint("nodes=", nodes), func(t *testing.T) {
			addNodes(t, unthrottled(t, plane), fmt.Sprint("of", nodes), nodes-present)
			present = nodes
			require.NoError(t, os.WriteFile(objects, []byte(s.time(t, bench.Sample{}, "dry run", append(install, "--dry-run")...)), 0o600))
			bench.Compare(t, bench.Row{Repeats: 3, Contenders: []bench.Contender{
				{Name: plugin, Run: func(t *testing.T) bench.Sample {
					sample := bench.Sample{}
					s.time(t, sample, "install", install...)
					s.time(t, sample, "uninstall", program, "uninstall", "--timeout=1m")
					return sample
				}},
				{Name: "kubectl apply and delete", Run: func(t *testing.T) bench.Sample {
					sample := bench.Sample{}
					s.time(t, sample, "install", kubectl, "apply", "--server-side", "--force-conflicts", "-f", objects)
					// Only the operator's own objects have the label; uninstall too leaves the namespace.
					s.time(t, sample, "uninstall", kubectl, "delete", "--wait=false", "-f", objects, "-l", "app=registry-operator")
					return sample
				}},
			}})
		})
	}
}
