package bundle

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imageset"
)

func FuzzTarAgreesWithReadingItThrough(f *testing.F) {
	pack := func(headers ...tar.Header) []byte {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for _, header := range headers {
			require.NoError(f, w.WriteHeader(&header))
			_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
			require.NoError(f, err)
		}
		require.NoError(f, w.Close())
		return packed.Bytes()
	}
	plain := pack(tar.Header{Name: "./a/"}, tar.Header{Name: `..\a/b`, Size: 3}, tar.Header{Name: "c", Typeflag: tar.TypeLink, Linkname: "a/b"})
	f.Add(plain)
	f.Add(plain[:2*blockSize+1])
	f.Add(pack(tar.Header{Name: strings.Repeat("long", 70), Size: 1}))
	// The older sparse format has no version. archive/tar reads these records, but does not write them.
	sparse := pack(tar.Header{Name: "a", Size: 3, PAXRecords: map[string]string{"gnu.sparse.size": "5", "gnu.sparse.numblocks": "1", "gnu.sparse.map": "2,3"}})
	f.Add(bytes.ReplaceAll(sparse, []byte("gnu."), []byte("GNU.")))

	name := filepath.Join(f.TempDir(), "a.tar")
	f.Fuzz(func(t *testing.T, packed []byte) {
		require.NoError(t, os.WriteFile(name, packed, 0o600))
		var b Bundle
		defer b.Close()
		v, err := b.readTar(t.Context(), name, MaxFiles)
		if err != nil {
			return
		}
		archive, contents := tar.NewReader(bytes.NewReader(packed)), map[string][]byte{}
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			want, linked := contents[entryPath(header.Linkname)]
			if header.Typeflag == tar.TypeReg {
				want, err = io.ReadAll(archive)
				require.NoError(t, err)
			} else if header.Typeflag != tar.TypeLink || !linked {
				continue
			}
			require.NotEmpty(t, v.files, "%q is left out", header.Name)
			file := v.files[0]
			v.files, contents[file.Path] = v.files[1:], want
			require.True(t, file.Path == "" || fs.ValidPath(strings.ToValidUTF8(file.Path, "?")), file.Path)
			got, err := file.readAll(t.Context(), int64(len(packed)))
			require.NoError(t, err)
			require.Equal(t, string(want), string(got))
		}
		require.Empty(t, v.files)
	})
}

func FuzzIndexGivesOnlyValidNames(f *testing.F) {
	const config = "{}"
	describe := func(content string) string {
		return fmt.Sprintf(`"digest":%q,"size":%d`, digest.FromString(content), len(content))
	}
	image := `{"schemaVersion":2,"config":{` + describe(config) + `}}`
	for _, annotation := range []string{
		`"` + shortTag + `":"v1"`, `"` + shortTag + `":"../v1"`, `"` + containerdName + `":"r.test/team/app:v1"`,
		`"` + containerdName + `":"other.test/app"`, `"org.opencontainers.image.ref.name":"v1"`, ``,
	} {
		index := `{"schemaVersion":2,"manifests":[{` + describe(image) + `,"annotations":{` + annotation + `}}]}`
		f.Add("", index)
		f.Add("modules/console", "\ufeff"+index)
	}
	f.Fuzz(func(t *testing.T, dir, index string) {
		v := volume{name: "a.tar"}
		add := func(name, content string) {
			v.files = append(v.files, &File{Path: entryPath(dir + "/" + name), Size: int64(len(content)), open: func() (io.ReadCloser, error) {
				return io.NopCloser(strings.NewReader(content)), nil
			}})
		}
		add(indexFile, index)
		for _, content := range []string{config, image} {
			add("blobs/sha256/"+digest.FromString(content).Encoded(), content)
		}
		b := &Bundle{Catalogues: map[string][]string{}}
		if newReader(b, Options{From: "r.test/team", ModulesPath: modulesPath}).read(t.Context(), []volume{v}) != nil {
			return
		}
		require.NotEmpty(t, b.Images)
		for _, found := range b.Images {
			require.Equal(t, image, string(found.Body))
			if b.Unplaced == nil {
				ref, err := imageset.ParseRef(found.Ref().String())
				require.NoError(t, err)
				require.Equal(t, found.Ref(), ref)
			}
		}
		require.NoError(t, b.Verify(t.Context(), 1, func(int64) {}))
	})
}
