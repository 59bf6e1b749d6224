package tools

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/registry/lib/platform"
)

// builtVariable lists, one a line, the paths of the programs that the Makefile has just brought up to date.
const builtVariable = "BUILT_PROGRAMS"

// Build compiles a main package of this repository, such as "./images/registry-agent", into bin/ and returns its path.
func Build(ctx context.Context, mainPackage string) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	target := filepath.Join(root, "bin", path.Base(mainPackage))
	return target, goBuild(ctx, target, mainPackage)
}

// buildShared compiles a foreign program at the version in go.mod.
func buildShared(ctx context.Context, name, mainPackage string) (string, error) {
	target, err := cachePath(name)
	if err != nil {
		return "", err
	}
	return target, goBuild(ctx, target, mainPackage)
}

// goBuild leaves an up-to-date target alone. Its flags match the Makefile's, so that both share the build cache.
func goBuild(ctx context.Context, target, mainPackage string) error {
	if slices.Contains(strings.Split(os.Getenv(builtVariable), "\n"), target) {
		return nil
	}
	root, err := Root(ctx)
	if err != nil {
		return err
	}
	return locked(ctx, target, func() error {
		cmd := goCommand(ctx, "build", "-trimpath", "-buildvcs=false", "-tags="+platform.BuildTags(path.Base(mainPackage)), "-ldflags=-s -w", "-o", target, mainPackage)
		cmd.Dir = root
		_, err := output(cmd)
		return err
	})
}

// goInstall compiles a program whose dependencies must stay out of go.mod.
func goInstall(ctx context.Context, mainPackage, version string) (string, error) {
	name := path.Base(mainPackage)
	dir, err := installOnce(ctx, name+"-"+version, func(dir string) error {
		cmd := goCommand(ctx, "install", "-trimpath", mainPackage+"@"+version)
		cmd.Env = append(cmd.Env, "GOBIN="+dir)
		_, err := output(cmd)
		return err
	})
	return filepath.Join(dir, name), err
}

// buildZot compiles zot inside its own module, with the newer Go that it needs. The go command fetches that.
func buildZot(ctx context.Context) (string, error) {
	dir, err := installOnce(ctx, "zot-"+zotVersion, func(dir string) error {
		newerGo := func(args ...string) (string, error) {
			cmd := goCommand(ctx, args...)
			// Outside this repository, so that its go.mod and go.sum stay as they are.
			cmd.Dir, cmd.Env = filepath.Dir(dir), append(cmd.Env, "GOTOOLCHAIN="+zotToolchain, "GOEXPERIMENT=jsonv2")
			return output(cmd)
		}
		described, err := newerGo("mod", "download", "-json", "zotregistry.dev/zot/v2@"+zotVersion)
		if err != nil {
			return err
		}
		var module struct{ Dir string }
		if err := json.Unmarshal([]byte(described), &module); err != nil {
			return err
		}
		_, err = newerGo("build", "-C", module.Dir, "-trimpath", "-buildvcs=false", "-tags", "sync", "-o", filepath.Join(dir, "zot"), "./cmd/zot")
		return err
	})
	return filepath.Join(dir, "zot"), err
}

func goCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}
