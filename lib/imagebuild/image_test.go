package imagebuild_test

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"io"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imagebuild"
)

func TestImageHoldsOnlyTheProgramAndRoots(t *testing.T) {
	image, err := imagebuild.Image(imagebuild.Binary{Name: "app", Architecture: "arm64", Content: []byte("code"),
		Companions: []imagebuild.Binary{{Name: "helper", Content: []byte("more")}}}, "v1")
	require.NoError(t, err)
	require.NoError(t, validate.Image(image))

	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "linux/arm64", config.Platform().String())
	assert.Equal(t, []string{"/app"}, config.Config.Entrypoint)
	assert.Equal(t, "65532:65532", config.Config.User)

	files := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
	require.Len(t, files, 3)
	assert.Equal(t, "more", string(files["helper"]))
	assert.Equal(t, "code", string(files["app"]))
	roots := files["etc/ssl/certs/ca-certificates.crt"]
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
	assert.Greater(t, bytes.Count(roots, []byte("BEGIN CERTIFICATE")), 50)
}

func TestIndexNamesEachPlatform(t *testing.T) {
	index, err := imagebuild.Index([]imagebuild.Binary{{Name: "app", Architecture: "amd64"}, {Name: "app", Architecture: "arm64"}}, "v1")
	require.NoError(t, err)
	require.NoError(t, validate.Index(index))
	listing, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, listing.Manifests, 2)
	assert.Equal(t, "linux/amd64", listing.Manifests[0].Platform.String())
	assert.Equal(t, "linux/arm64", listing.Manifests[1].Platform.String())
}

func TestTwoBuildsGiveOneStaticImage(t *testing.T) {
	var digests []string
	for range 2 {
		binary, err := imagebuild.Compile(t.Context(), "example.com/registry/tests/cluster/pause", runtime.GOARCH, "v1")
		require.NoError(t, err)
		program, err := elf.NewFile(bytes.NewReader(binary.Content))
		require.NoError(t, err)
		assert.Nil(t, program.Section(".interp"), "needs a dynamic loader")
		assert.Nil(t, program.Section(".symtab"), "is not stripped")
		index, err := imagebuild.Index([]imagebuild.Binary{binary}, "v1")
		require.NoError(t, err)
		digest, err := index.Digest()
		require.NoError(t, err)
		digests = append(digests, digest.String())
	}
	assert.Equal(t, digests[0], digests[1])
}

func TestReleaseRefusesBadInputBeforeBuilding(t *testing.T) {
	_, err := imagebuild.Release(t.Context(), "v1 -X other", []string{"amd64"})
	assert.ErrorContains(t, err, "not a valid image tag")
	_, err = imagebuild.Release(t.Context(), "v1", nil)
	assert.ErrorContains(t, err, "no architecture")
}
