// Command images builds the module's images into the seed archive and optionally pushes them. `make images` runs it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/spf13/pflag"

	"example.com/registry/lib/imagebuild"
	"example.com/registry/lib/seed"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func run() error {
	version := pflag.String("version", "dev", "tag of the images")
	architectures := pflag.StringSlice("arch", []string{"amd64", "arm64"}, "architectures to build for")
	archive := pflag.String("seed", "dist/registry-seed.tar", "where to write the seed archive")
	target := pflag.String("push", "", "host/path to push to, with the credentials of the Docker configuration")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	var registry seed.Registry
	if *target != "" {
		var err error
		if registry, err = seed.ParseRegistry(*target); err != nil {
			return err
		}
	}
	release, err := imagebuild.Release(ctx, *version, *architectures)
	if err != nil {
		return err
	}
	for _, program := range seed.Programs() {
		digest, err := release.Images[program].Digest()
		if err != nil {
			return err
		}
		fmt.Printf("%s:%s@%s\n", program, release.Version, digest)
	}
	if err := os.MkdirAll(filepath.Dir(*archive), 0o755); err != nil {
		return err
	}
	if err := release.WriteArchive(*archive); err != nil {
		return err
	}
	fmt.Println("wrote", *archive)
	if *target == "" {
		return nil
	}
	if err := release.Push(ctx, registry); err != nil {
		return err
	}
	fmt.Println("pushed to", registry.Address)
	return nil
}
