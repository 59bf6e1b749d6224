// Package imagebuild makes reproducible OCI images of static Go programs, without a container daemon.
package imagebuild

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	specs "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is numeric because the images have no /etc/passwd, and so that the kubelet can enforce runAsNonRoot.
const user = "65532:65532"

// Binary is a static Linux program.
type Binary struct {
	Name         string
	Architecture string
	Content      []byte
	// Companions are more programs for the same image.
	Companions []Binary
}

// Image holds the binary as /<name>, its entry point, on top of a layer with CA roots and /tmp that all images share.
func Image(binary Binary, version string) (v1.Image, error) {
	base, err := layer(
		entry{"etc/", 0o755, nil},
		entry{"etc/ssl/", 0o755, nil},
		entry{"etc/ssl/certs/", 0o755, nil},
		entry{"etc/ssl/certs/ca-certificates.crt", 0o644, roots()},
		entry{"tmp/", 0o1777, nil},
	)
	if err != nil {
		return nil, err
	}
	programs := []entry{{binary.Name, 0o755, binary.Content}}
	for _, companion := range binary.Companions {
		programs = append(programs, entry{companion.Name, 0o755, companion.Content})
	}
	program, err := layer(programs...)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: binary.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + binary.Name},
			User:       user,
			Labels:     map[string]string{specs.AnnotationTitle: binary.Name, specs.AnnotationVersion: version},
		},
	})
	if err != nil {
		return nil, err
	}
	image = mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), types.OCIConfigJSON)
	return mutate.AppendLayers(image, base, program)
}

// Index joins the images of one program's binaries, one for each architecture.
func Index(binaries []Binary, version string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, binary := range binaries {
		image, err := Image(binary, version)
		if err != nil {
			return nil, fmt.Errorf("image of %s for %s: %w", binary.Name, binary.Architecture, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: binary.Architecture}},
		})
	}
	return index, nil
}

// roots come from a pinned Go module, not from the building machine, so that every machine builds the same image.
func roots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot express "distrusted after", so such a root is left out.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// entry is a file, or a directory if its name ends in a slash.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// layer is compressed here and once: given a plain tar, the library would compress it again at every read.
func layer(entries ...entry) (v1.Layer, error) {
	var compressed bytes.Buffer
	zipper := gzip.NewWriter(&compressed)
	archive := tar.NewWriter(zipper)
	for _, e := range entries {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: e.name, Mode: e.mode, Size: int64(len(e.content))}
		if strings.HasSuffix(e.name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	opened, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil
	}, tarball.WithMediaType(types.OCILayer))
	// The wrapper hides the layer's own descriptor, whose empty annotations fail the library's validation.
	return struct{ v1.Layer }{opened}, err
}
