package imagebuild

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/seed"
)

// programsPath is the import path under which the module's main packages lie.
const programsPath = "example.com/registry/images/"

// Compile builds a main package into a stripped static binary that depends on nothing but the source and the
// toolchain. It must run inside the module.
func Compile(ctx context.Context, importPath, architecture, version string) (_ Binary, err error) {
	dir, err := os.MkdirTemp("", "registry-build-")
	if err != nil {
		return Binary{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary := Binary{Name: path.Base(importPath), Architecture: architecture}
	file := filepath.Join(dir, binary.Name)
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-tags="+platform.BuildTags(binary.Name),
		"-ldflags=-s -w -buildid= -X main.version="+version, "-o", file, importPath)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture, "GOAMD64=v1", "GOARM64=v8.0")
	if output, err := build.CombinedOutput(); err != nil {
		return Binary{}, fmt.Errorf("build %s for %s: %w\n%s", binary.Name, architecture, err, output)
	}
	binary.Content, err = os.ReadFile(file)
	return binary, err
}

// compileImage builds all that the image of a program holds.
func compileImage(ctx context.Context, program, architecture, version string) (Binary, error) {
	binary, err := Compile(ctx, programsPath+program, architecture, version)
	if err != nil || program != seed.Syncer {
		return binary, err
	}
	installer, err := Compile(ctx, programsPath+platform.InstallerProgram, architecture, version)
	binary.Companions = []Binary{installer}
	return binary, err
}

// Release builds the images of the module's programs for the given architectures.
func Release(ctx context.Context, version string, architectures []string) (seed.Release, error) {
	if err := seed.CheckVersion(version); err != nil {
		return seed.Release{}, err
	}
	if len(architectures) == 0 {
		return seed.Release{}, errors.New("no architecture to build for")
	}
	release := seed.Release{Version: version, Images: map[string]v1.ImageIndex{}}
	for _, program := range seed.Programs() {
		var binaries []Binary
		for _, architecture := range architectures {
			binary, err := compileImage(ctx, program, architecture, version)
			if err != nil {
				return seed.Release{}, err
			}
			binaries = append(binaries, binary)
		}
		index, err := Index(binaries, version)
		if err != nil {
			return seed.Release{}, err
		}
		release.Images[program] = index
	}
	return release, nil
}
