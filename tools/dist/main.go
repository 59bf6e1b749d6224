// Command dist packs the plugin and the chart, and writes their checksums with the seed archive's. `make dist` runs it.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/renameio/v2"
	"github.com/spf13/pflag"

	"example.com/registry"
	"example.com/registry/lib/seed"
)

const (
	plugin   = "kubectl-registry"
	seedFile = "registry-seed.tar"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() error {
	version := pflag.String("version", "dev", "version of the release")
	platforms := pflag.String("platforms", "", "os/arch pairs to build the plugin for")
	dir := pflag.String("dir", "dist", "where the seed archive is, and the rest goes")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := seed.CheckVersion(*version); err != nil {
		return err
	}

	chart, err := chartFiles(*version)
	if err != nil {
		return err
	}
	written := []string{seedFile, fmt.Sprintf("registry-chart-%s.tgz", *version)}
	if err := chart.pack(filepath.Join(*dir, written[1])); err != nil {
		return err
	}
	for platform := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(*platforms, ",", " "))) {
		system, architecture, _ := strings.Cut(platform, "/")
		if system != "linux" && system != "darwin" || architecture == "" {
			return fmt.Errorf("the platform %q is neither linux/ARCH nor darwin/ARCH", platform)
		}
		content, err := pluginFiles(ctx, system, architecture, *version)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%s-%s-%s-%s.tar.gz", plugin, *version, system, architecture)
		if err := content.pack(filepath.Join(*dir, name)); err != nil {
			return err
		}
		written = append(written, name)
	}
	return writeChecksums(*dir, written)
}

// files is the content of an archive, by path. What lies in bin/ is executable.
type files map[string][]byte

func (f files) add(prefix string, source fs.FS) error {
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f[prefix+path], err = fs.ReadFile(source, path)
		}
		return err
	})
}

// pack leaves out times and owners, so that the same source gives the same bytes.
func (f files) pack(path string) error {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		header := &tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o644}
		if strings.HasPrefix(name, "bin/") {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f[name]); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), compressed.Close()); err != nil {
		return err
	}
	return renameio.WriteFile(path, packed.Bytes(), 0o644)
}

// chartFiles are those that the operator embeds.
func chartFiles(version string) (files, error) {
	chart := files{}
	if err := errors.Join(chart.add("registry/", registry.Chart), chart.add("registry/", registry.CRDs)); err != nil {
		return nil, err
	}
	// Helm takes only a semantic version, and an image tag need not be one.
	chartVersion := "0.0.0"
	if parsed, err := semver.NewVersion(version); err == nil {
		chartVersion = parsed.String()
	}
	const description = "registry/Chart.yaml"
	versions := fmt.Appendf(nil, "version: %s\nappVersion: %q", chartVersion, version)
	chart[description] = regexp.MustCompile(`(?m)^version: .*$`).ReplaceAllLiteral(chart[description], versions)
	return chart, nil
}

// pluginFiles are laid out to be unpacked into a prefix such as /usr/local.
func pluginFiles(ctx context.Context, system, architecture, version string) (_ files, err error) {
	prefix, err := os.MkdirTemp("", "registry-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(prefix)) }()
	install := exec.CommandContext(ctx, "make", "install", "PREFIX="+prefix, "VERSION="+version)
	install.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "MAKEFLAGS=")
	if output, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the plugin for %s/%s: %w\n%s", system, architecture, err, output)
	}
	content := files{}
	return content, errors.Join(content.add("", os.DirFS(prefix)), content.add("share/doc/"+plugin+"/", os.DirFS("docs")))
}

func writeChecksums(dir string, names []string) error {
	var sums []byte
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		sum := sha256.New()
		_, err = io.Copy(sum, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sum.Sum(nil), name)
	}
	fmt.Print(string(sums))
	return renameio.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
