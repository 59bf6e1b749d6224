// Package tools finds the programs that tests and the local cluster run, fetching or building each on first use.
//
// Foreign programs live in the user's cache directory, so that clones share them; ours go to bin/.
// File locks make it safe to ask from several test binaries at once.
package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Program is the file name of an executable that Find can provide.
type Program string

// Programs from conda-forge. Without micromamba, setup-envtest provides the first three.
const (
	Etcd                  Program = "etcd"
	KubeAPIServer         Program = "kube-apiserver"
	Kubectl               Program = "kubectl"
	Kubelet               Program = "kubelet"
	KubeControllerManager Program = "kube-controller-manager"
	KubeScheduler         Program = "kube-scheduler"
	KubeProxy             Program = "kube-proxy"
	GolangciLint          Program = "golangci-lint"
	Prometheus            Program = "prometheus"
)

// Programs built from their Go modules.
const (
	// Distribution is CNCF Distribution's registry, with the filesystem driver.
	Distribution  Program = "distribution"
	Crane         Program = "crane"
	ControllerGen Program = "controller-gen"
	// Containerd2 is the daemon of the release line that Deckhouse ships as ContainerdV2.
	Containerd2 Program = "containerd2"
	// Zot is a peer of the benchmarks, with its sync extension.
	Zot Program = "zot"
)

// Programs from Debian. FindDebian provides any other.
const (
	Containerd Program = "containerd"
	Ctr        Program = "ctr"
	Runc       Program = "runc"
	Skopeo     Program = "skopeo"
	Nginx      Program = "nginx"
	Nft        Program = "nft"
	IP         Program = "ip"
	// Promtool is missing from conda-forge's Prometheus.
	Promtool Program = "promtool"
	// CNIBridge lies in the directory that holds all CNI plugins.
	CNIBridge Program = "/usr/lib/cni/bridge"
)

// The project's own programs, rebuilt when their source has changed.
const (
	Controller    Program = "registry-controller"
	Agent         Program = "registry-agent"
	Installer     Program = "registry-installer"
	Syncer        Program = "registry-syncer"
	KubectlPlugin Program = "kubectl-registry"
)

// Find returns the absolute path of a program.
func Find(ctx context.Context, program Program) (string, error) {
	name := string(program)
	switch program {
	case Etcd, KubeAPIServer, Kubectl:
		if !hasMicromamba() {
			return fromEnvtest(ctx, name)
		}
		return fromConda(ctx, name, kubernetesPackages()...)
	case Kubelet, KubeControllerManager, KubeScheduler, KubeProxy:
		return fromConda(ctx, name, kubernetesPackages()...)
	case GolangciLint:
		return fromConda(ctx, name, "golangci-lint="+golangciLintVersion)
	case Promtool:
		// It has a package of its own from Debian 13 on.
		return unpackDebian(ctx, name, "^(prometheus|promtool)$")
	case Prometheus:
		return fromConda(ctx, name, "prometheus="+prometheusVersion)
	case Distribution:
		return buildShared(ctx, name, "./tests/tools/distribution")
	case Crane:
		return buildShared(ctx, name, "github.com/google/go-containerregistry/cmd/crane")
	case ControllerGen:
		return goInstall(ctx, "sigs.k8s.io/controller-tools/cmd/controller-gen", controllerGenVersion)
	case Containerd2:
		return goInstall(ctx, "github.com/containerd/containerd/v2/cmd/containerd", containerd2Version)
	case Zot:
		return buildZot(ctx)
	case Containerd, Ctr:
		return FindDebian(ctx, name, "containerd")
	case Runc, Skopeo, Nginx:
		return FindDebian(ctx, name, name)
	case Nft:
		return FindDebian(ctx, name, "nftables")
	case IP:
		return FindDebian(ctx, name, "iproute2")
	case CNIBridge:
		return FindDebian(ctx, name, "containernetworking-plugins")
	case Controller, Agent, Installer, Syncer, KubectlPlugin:
		return Build(ctx, "./images/"+name)
	}
	return "", fmt.Errorf("no known source for the program %q", name)
}

// Path is Find for tests. A program that cannot be had fails the test; it never skips it.
func Path(t testing.TB, program Program) string {
	t.Helper()
	path, err := Find(t.Context(), program)
	require.NoError(t, err)
	return path
}

// Root returns the repository's root. The working directory must be inside it.
func Root(ctx context.Context) (string, error) {
	goMod, err := output(exec.CommandContext(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	if filepath.Base(goMod) != "go.mod" {
		return "", fmt.Errorf("the working directory is outside the repository (GOMOD is %q)", goMod)
	}
	return filepath.Dir(goMod), nil
}

func cachePath(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache directory: %w", err)
	}
	return filepath.Join(cache, "registry-tools", name), nil
}

// locked runs work while no other process works on path.
func locked(ctx context.Context, path string, work func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	defer func() { _ = lock.Unlock() }()
	return work()
}

// installOnce returns a directory of the cache that install has filled. An interrupted install is done again.
func installOnce(ctx context.Context, name string, install func(dir string) error) (string, error) {
	dir, err := cachePath(name)
	if err != nil {
		return "", err
	}
	marker := filepath.Join(dir, ".complete")
	return dir, locked(ctx, dir, func() error {
		if _, err := os.Stat(marker); err == nil {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := install(dir); err != nil {
			return err
		}
		return os.WriteFile(marker, nil, 0o644)
	})
}

// output returns what a command printed, or an error that holds its diagnostics.
func output(cmd *exec.Cmd) (string, error) {
	var diagnostics strings.Builder
	cmd.Stderr = &diagnostics
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, printed, diagnostics.String())
	}
	return strings.TrimSpace(string(printed)), nil
}
