//go:build integration

package admin

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart/loader"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/tools"
)

func shell(t *testing.T, dir string, env []string, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = dir, env
	printed, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, printed)
	return string(printed)
}

func TestThePluginWorksFromThePackageAndFromGit(t *testing.T) {
	t.Parallel()
	root, err := tools.Root(t.Context())
	require.NoError(t, err)
	work := t.TempDir()
	// The repository is made from the files as they are, so that this also tests what is not committed yet.
	shell(t, work, append(os.Environ(), "ROOT="+root, "ARCH="+runtime.GOARCH, "WORK="+work), `
		unset MAKEFLAGS REGISTRY GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
		export GIT_CONFIG_GLOBAL=/dev/null
		git init -q --bare origin.git
		git --git-dir=origin.git --work-tree="$ROOT" add -A
		git --git-dir=origin.git --work-tree="$ROOT" -c user.name=test -c user.email=test@local.invalid commit -qm snapshot
		git clone -q "file://$WORK/origin.git" checkout
		make -C checkout install VERSION=v1.2.3 PREFIX="$WORK/from git"
		make -C checkout dist VERSION=v1.2.3 ARCH="$ARCH" PLATFORMS="linux/$ARCH"
		mv checkout/dist dist
		rm -rf checkout origin.git
		(cd dist && sha256sum -c SHA256SUMS)
		mkdir from-package
		tar -xzf "dist/kubectl-registry-v1.2.3-linux-$ARCH.tar.gz" -C from-package
		test -s from-package/share/doc/kubectl-registry/install.md`)

	chart, err := loader.Load(filepath.Join(work, "dist", "registry-chart-v1.2.3.tgz"))
	require.NoError(t, err)
	assert.Equal(t, "1.2.3", chart.Metadata.Version)
	assert.Len(t, chart.CRDObjects(), 5)

	plane := controlplane.New(t)
	require.NoError(t, plane.ApplyFiles(t.Context(), "../../crds/*.yaml"))
	require.NoError(t, plane.Apply(t.Context(), `
{apiVersion: v1, kind: Node, metadata: {name: node}, status: {nodeInfo: {operatingSystem: linux, architecture: `+runtime.GOARCH+`, containerRuntimeVersion: "containerd://2.1.0"}}}
---
{apiVersion: deckhouse.io/v1alpha1, kind: RegistryUpstream, metadata: {name: vendor}, spec: {match: vendor.invalid, upstream: {host: mirror.invalid}}}`))
	images := fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Anonymous})

	for prefix, source := range map[string]string{"from-package": "/package", "from git": "/git"} {
		registry := images.Target().Address + source
		path := strings.Join([]string{filepath.Join(work, prefix, "bin"), filepath.Dir(tools.Path(t, tools.Kubectl)), "/usr/bin", "/bin"}, ":")
		user := func(script string) string {
			return shell(t, work, []string{"PATH=" + path, "HOME=" + work, "KUBECONFIG=" + plane.Kubeconfig, "REGISTRY=" + registry, "CA=" + images.CAFile}, script)
		}
		assert.Contains(t, user(`kubectl registry --version`), "v1.2.3")
		assert.Contains(t, user(`kubectl __complete registry migr`), "migrate-storage")
		user(`kubectl registry install --wait=false --seed dist/registry-seed.tar --registry "$REGISTRY" --registry-ca "$CA"`)
		operator, err := plane.Clientset.AppsV1().Deployments(platform.Namespace).Get(t.Context(), platform.OperatorWorkload, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, registry+"/registry-controller:v1.2.3", operator.Spec.Template.Spec.Containers[0].Image)
		assert.Contains(t, user(`kubectl registry node-config`), "https://mirror.invalid")
		assert.Regexp(t, `registryupstreams.deckhouse.io +- +1 `, user(`kubectl registry migrate-storage`))
		assert.Contains(t, user(`kubectl registry uninstall`), "removed")
	}
}
