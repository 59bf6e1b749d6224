package imageset

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func blob(mediaType string, content []byte) Layer {
	return Layer{MediaType: mediaType, Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }}
}

// archive packs pairs of name and content. Content that starts with "->" makes a symbolic link.
func archive(t *testing.T, pairs ...string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for i := 0; i < len(pairs); i += 2 {
		if target, ok := strings.CutPrefix(pairs[i+1], "->"); ok {
			require.NoError(t, w.WriteHeader(&tar.Header{Name: pairs[i], Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		require.NoError(t, w.WriteHeader(&tar.Header{Name: pairs[i], Size: int64(len(pairs[i+1]))}))
		_, err := io.WriteString(w, pairs[i+1])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func TestList(t *testing.T) {
	one, two := digest.FromString("1"), digest.FromString("2")
	nested := func(value digest.Digest) string { return fmt.Sprintf(`{"m": {"a": %q, "b": %[1]q}}`, value) }
	layer := func(pairs ...string) Layer {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(archive(t, pairs...))
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return blob("application/vnd.docker.image.rootfs.diff.tar.gzip", packed.Bytes())
	}
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	base := layer(platformList, nested(one))
	var many strings.Builder
	for i := range MaxListImages + 1 {
		fmt.Fprintf(&many, `,"%d":%q`, i, one)
	}
	var endless bytes.Buffer
	require.NoError(t, tar.NewWriter(&endless).WriteHeader(&tar.Header{Name: "big", Size: MaxUnpackedLayerSize + 1}))

	for name, tc := range map[string]struct {
		kind    Kind
		layers  Filesystem
		want    []Ref
		wantErr error
		mention string
	}{
		"platform":                 {layers: Filesystem{base, layer("other", "x")}, want: []Ref{{Digest: one}}},
		"upper layer wins":         {layers: Filesystem{base, layer("./"+platformList, nested(two))}, want: []Ref{{Digest: two}}},
		"tags take precedence":     {layers: Filesystem{layer(tagList, nested("abc-1")), base}, want: []Ref{{Tag: "abc-1"}}},
		"installer":                {kind: Installer, layers: Filesystem{layer(installerList, nested(two))}, want: []Ref{{Digest: two}}},
		"module":                   {kind: Module, layers: Filesystem{layer(moduleList, `{"a": "`+string(one)+`"}`)}, want: []Ref{{Digest: one}}},
		"module without a list":    {kind: Module, layers: Filesystem{base}},
		"zstd":                     {layers: Filesystem{blob(ocispec.MediaTypeImageLayerZstd, encoder.EncodeAll(archive(t, platformList, nested(one)), nil))}, want: []Ref{{Digest: one}}},
		"uncompressed":             {layers: Filesystem{blob(ocispec.MediaTypeImageLayer, archive(t, platformList, nested(one)))}, want: []Ref{{Digest: one}}},
		"byte order mark and CRLF": {layers: Filesystem{layer(platformList, "\ufeff"+nested(one)+"\r\n")}, want: []Ref{{Digest: one}}},
		"link":                     {layers: Filesystem{layer("deckhouse/x", nested(two)), layer(platformList, "->../x")}, want: []Ref{{Digest: two}}},
		"file beside its whiteout": {layers: Filesystem{base, layer("deckhouse/.wh..wh..opq", "", platformList, nested(two))}, want: []Ref{{Digest: two}}},
		"whiteout of a neighbour":  {layers: Filesystem{base, layer("deckhouse/.wh.mod", "")}, want: []Ref{{Digest: one}}},

		"removed file":      {layers: Filesystem{base, layer("deckhouse/modules/.wh.images_digests.json", "")}, wantErr: ErrNoList, mention: platformList},
		"removed directory": {layers: Filesystem{base, layer("deckhouse/.wh.modules", "")}, wantErr: ErrNoList},
		"opaque directory":  {layers: Filesystem{base, layer("deckhouse/.wh..wh..opq", "")}, wantErr: ErrNoList},
		"dangling link":     {kind: Module, layers: Filesystem{layer(moduleList, "->/gone")}, wantErr: ErrMalformedList, mention: "link"},
		"looping link":      {kind: Module, layers: Filesystem{layer(moduleList, "->"+moduleList)}, wantErr: ErrMalformedList, mention: "link"},
		"cut short":         {layers: Filesystem{layer(platformList, `{"m": {`)}, wantErr: ErrMalformedList, mention: platformList},
		"empty":             {layers: Filesystem{layer(platformList, `{}`)}, wantErr: ErrMalformedList, mention: "no image"},
		"wrong nesting":     {kind: Module, layers: Filesystem{layer(moduleList, nested(one))}, wantErr: ErrMalformedList},
		"bad digest":        {layers: Filesystem{layer(platformList, nested("sha256:../x"))}, wantErr: ErrMalformedList, mention: `"m/a"`},
		"too many bytes":    {layers: Filesystem{layer(platformList, strings.Repeat(" ", MaxListSize+1))}, wantErr: ErrListTooLarge},
		"too many images":   {kind: Module, layers: Filesystem{layer(moduleList, "{"+many.String()[1:]+"}")}, wantErr: ErrListTooLarge},
		"not gzip":          {layers: Filesystem{base, blob(ocispec.MediaTypeImageLayerGzip, []byte("no archive at all"))}, wantErr: ErrBadLayer, mention: "layer 2"},
		"endless layer":     {layers: Filesystem{blob(ocispec.MediaTypeImageLayer, endless.Bytes())}, wantErr: ErrBadLayer, mention: "16 GiB"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := List(t.Context(), max(tc.kind, Platform), "", []Filesystem{tc.layers})
			require.ErrorIs(t, err, tc.wantErr)
			assert.Equal(t, tc.want, got)
			if tc.mention != "" {
				assert.ErrorContains(t, err, tc.mention)
			}
		})
	}

	t.Run("all platforms of an index", func(t *testing.T) {
		attestation := Filesystem{blob("application/vnd.in-toto+json", []byte("{}"))}
		got, err := List(t.Context(), Platform, "r", []Filesystem{{base}, {layer(platformList, nested(two))}, attestation})
		require.NoError(t, err)
		assert.ElementsMatch(t, []Ref{{Repository: "r", Digest: one}, {Repository: "r", Digest: two}}, got)
	})
}

func TestParseRef(t *testing.T) {
	sum := digest.FromString("1")
	for text, want := range map[string]Ref{
		"app/web:v1":            {Repository: "app/web", Tag: "v1"},
		" /app:v1\n":            {Repository: "app", Tag: "v1"},
		":v1":                   {Tag: "v1"},
		"@" + string(sum):       {Digest: sum},
		"app:v1@" + string(sum): {Repository: "app", Digest: sum},
	} {
		got, err := ParseRef(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		again, err := ParseRef(got.String())
		require.NoError(t, err)
		assert.Equal(t, want, again)
	}
	for text, cause := range map[string]string{
		"app": "neither", "App:v1": "repository", "../app:v1": "repository", "app:": "tag", "host:5000/app:v1": "tag", "app@sha256:12": "digest",
	} {
		_, err := ParseRef(text)
		assert.ErrorContains(t, err, cause, text)
	}
}
