package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

func descriptor(mediaType, content string) string {
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, digest.FromString(content), len(content))
}

func refs(contents ...string) (all []manifest.Ref) {
	for _, content := range contents {
		all = append(all, manifest.Ref{Digest: digest.FromString(content), Size: int64(len(content))})
	}
	return all
}

func TestParse(t *testing.T) {
	config, layer := descriptor("application/x.config", "config"), descriptor("application/x.layer", "layer")
	withURL := func(mediaType string) string {
		return strings.Replace(descriptor(mediaType, "far"), "{", `{"urls":["https://example.com/far"],`, 1)
	}
	for name, c := range map[string]struct {
		body string
		want manifest.Manifest
	}{
		"a Docker image": {
			`{"schemaVersion":2,"mediaType":"` + manifest.DockerImage + `","config":` + config + `,"layers":[` + layer + `]}`,
			manifest.Manifest{MediaType: manifest.DockerImage, Blobs: refs("config", "layer")},
		},
		"an OCI image need not state its type": {
			`{"schemaVersion":2,"config":` + config + `,"layers":[]}`,
			manifest.Manifest{MediaType: manifest.OCIImage, Blobs: refs("config")},
		},
		"nor need an index, which may list plain blobs": {
			`{"schemaVersion":2,"manifests":[` + descriptor(manifest.OCIImage, "child") + `,` + layer + `]}`,
			manifest.Manifest{MediaType: manifest.OCIIndex, Children: refs("child"), Blobs: refs("layer")},
		},
		"only a foreign layer is left out for its URL": {
			`{"schemaVersion":2,"config":` + config + `,"layers":[` + withURL("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip") + `,` + withURL("application/x.layer") + `]}`,
			manifest.Manifest{MediaType: manifest.OCIImage, Blobs: refs("config", "far")},
		},
		"a referrer's type defaults to its config's": {
			`{"schemaVersion":2,"config":` + config + `,"subject":` + descriptor(manifest.OCIImage, "subject") + `,"annotations":{"a":"b"}}`,
			manifest.Manifest{
				MediaType: manifest.OCIImage, Blobs: refs("config"), Subject: digest.FromString("subject"),
				ArtifactType: "application/x.config", Annotations: map[string]string{"a": "b"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := manifest.Parse([]byte(c.body))
			require.NoError(t, err)
			assert.Equal(t, c.want, *got)
		})
	}
}

func TestParseRefusesByName(t *testing.T) {
	config := descriptor("application/x.config", "config")
	for cause, body := range map[string]string{
		"invalid character":     `<html>`,
		"only 2 is supported":   `{"schemaVersion":1,"fsLayers":[]}`,
		"is not supported":      `{"schemaVersion":2,"mediaType":"text/plain"}`,
		"must have a config":    `{"schemaVersion":2,"config":` + config + `,"manifests":[` + config + `]}`,
		"cannot have a config":  `{"schemaVersion":2,"mediaType":"` + manifest.OCIIndex + `","config":` + config + `}`,
		"invalid digest":        `{"schemaVersion":2,"config":{"digest":"sha256:../../etc/passwd"}}`,
		"negative size":         `{"schemaVersion":2,"config":` + strings.Replace(config, `:6}`, `:-1}`, 1) + `}`,
		"larger than 4194304 b": strings.Repeat(" ", oci.MaxManifestSize+1),
	} {
		_, err := manifest.Parse([]byte(body))
		var reply *oci.Error
		require.ErrorAs(t, err, &reply, cause)
		assert.Equal(t, oci.ManifestInvalid, reply.Code)
		assert.Contains(t, reply.Message, cause)
	}
}
