package manifest_test

import (
	"encoding/json"
	"slices"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

// What a client would fetch and Parse leaves out, a collection would delete.
func FuzzParseNamesWhatClientsFetch(f *testing.F) {
	config, layer := descriptor("application/x.config", "config"), descriptor("application/x.layer", "layer")
	for _, fields := range []string{
		`"mediaType":"` + manifest.DockerImage + `","config":` + config + `,"layers":[` + layer + `]`,
		`"manifests":[` + descriptor(manifest.OCIImage, "child") + `,` + layer + `]`,
		`"config":` + config + `,"layers":[{"urls":["https://example.com/far"],` + descriptor("x.foreign.tar", "far")[1:] + `]`,
		`"config":` + config + `,"subject":` + descriptor(manifest.OCIImage, "subject") + `,"annotations":{"a":"b"}`,
		`"config":` + config + `,"manifests":[` + config + `]`,
		`"config":{"digest":"sha256:../../etc/passwd"}`,
	} {
		f.Add([]byte(`{"schemaVersion":2,` + fields + `}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := manifest.Parse(body)
		if err != nil {
			var reply *oci.Error
			require.ErrorAs(t, err, &reply)
			return
		}
		require.True(t, manifest.IsManifest(m.MediaType))
		named := slices.Concat(m.Children, m.Blobs)
		for _, ref := range named {
			require.NoError(t, ref.Digest.Validate())
			require.GreaterOrEqual(t, ref.Size, int64(0))
		}
		var image v1.Manifest
		var index v1.Index
		if json.Unmarshal(body, &image) != nil || json.Unmarshal(body, &index) != nil {
			return
		}
		var all []manifest.Ref
		for _, d := range slices.Concat([]v1.Descriptor{image.Config}, image.Layers, index.Manifests) {
			ref := manifest.Ref{Digest: d.Digest, Size: d.Size}
			if all = append(all, ref); d.Digest != "" && len(d.URLs) == 0 {
				require.Contains(t, named, ref)
			}
		}
		require.Subset(t, all, named)
	})
}
