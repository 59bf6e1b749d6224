package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	kubernetesVersion    = "1.34.3"
	etcdVersion          = "3.4.16"
	golangciLintVersion  = "2.12.2"
	prometheusVersion    = "2.34.0"
	controllerGenVersion = "v0.19.0"
	containerd2Version   = "v2.2.10"
	zotVersion           = "v2.1.23"
	zotToolchain         = "go1.27.3"
	setupEnvtestVersion  = "v0.24.1"
	// envtest is not released for every patch version of Kubernetes.
	envtestAssets = "1.34.x"
)

func kubernetesPackages() []string {
	return []string{
		"kubernetes-server=" + kubernetesVersion,
		"kubernetes-node=" + kubernetesVersion,
		"kubernetes-client=" + kubernetesVersion,
		"etcd=" + etcdVersion,
	}
}

func hasMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

func fromConda(ctx context.Context, program string, packages ...string) (string, error) {
	name := strings.ReplaceAll(strings.Join(packages, "_"), "=", "-")
	dir, err := installOnce(ctx, name, func(dir string) error {
		if !hasMicromamba() {
			return fmt.Errorf("%s comes from conda-forge: put micromamba on PATH", program)
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		_, err := output(exec.CommandContext(ctx, "micromamba", append(args, packages...)...))
		return err
	})
	return filepath.Join(dir, "bin", program), err
}

func fromEnvtest(ctx context.Context, program string) (string, error) {
	dir, err := installOnce(ctx, "envtest-"+envtestAssets, func(dir string) error {
		setup, err := goInstall(ctx, "sigs.k8s.io/controller-runtime/tools/setup-envtest", setupEnvtestVersion)
		if err != nil {
			return err
		}
		assets, err := output(exec.CommandContext(ctx, setup, "use", envtestAssets, "--bin-dir", dir, "--print", "path"))
		if err != nil {
			return fmt.Errorf("fetch %s (with micromamba on PATH it would come from conda-forge): %w", program, err)
		}
		return os.Symlink(assets, filepath.Join(dir, "bin"))
	})
	return filepath.Join(dir, "bin", program), err
}

// FindDebian returns the path of a program, given by name or absolute path.
// If it is missing, root installs its Debian package; any other user is told to.
func FindDebian(ctx context.Context, program, debianPackage string) (string, error) {
	if path, err := lookSystemPath(program); err == nil {
		return path, nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		return "", fmt.Errorf("%s is missing: install it (on Debian, as root: apt-get install %s)", program, debianPackage)
	}
	lock, err := cachePath("apt")
	if err != nil {
		return "", err
	}
	err = locked(ctx, lock, func() error {
		if err := aptGet(ctx, "update"); err != nil {
			return err
		}
		return aptGet(ctx, "install", "--yes", "--no-install-recommends", debianPackage)
	})
	if err != nil {
		return "", err
	}
	return lookSystemPath(program)
}

// unpackDebian takes a program from the packages that a pattern matches, without installing them: that would start
// a service.
func unpackDebian(ctx context.Context, program, pattern string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	lock, err := cachePath("apt")
	if err != nil {
		return "", err
	}
	dir, err := installOnce(ctx, "debian-"+program, func(dir string) error {
		return locked(ctx, lock, func() error {
			if os.Geteuid() == 0 {
				if err := aptGet(ctx, "update"); err != nil {
					return err
				}
			}
			const script = `mkdir "$1"; cd "$1"; apt-get download "$2"; for p in *.deb; do dpkg-deb -x "$p" .; rm "$p"; done`
			_, err := output(exec.CommandContext(ctx, "sh", "-ec", script, "sh", dir, pattern))
			return err
		})
	})
	if err != nil {
		return "", fmt.Errorf("%s is missing: put it on PATH. Fetching it from Debian failed: %w", program, err)
	}
	return filepath.Join(dir, "usr", "bin", program), nil
}

func aptGet(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, args...)...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	_, err := output(cmd)
	return err
}

// lookSystemPath also tries /usr/sbin, which an ordinary user's PATH leaves out.
func lookSystemPath(program string) (string, error) {
	if path, err := exec.LookPath(filepath.Join("/usr/sbin", program)); err == nil {
		return path, nil
	}
	return exec.LookPath(program)
}
