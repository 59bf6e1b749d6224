package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/bundle"
	"example.com/registry/tests/fixture"
)

const refName = "org.opencontainers.image.ref.name"

// inspect opens a bundle and checks all of it.
func inspect(t *testing.T, options bundle.Options, paths ...string) (*bundle.Bundle, error) {
	b, err := bundle.Open(t.Context(), paths, options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b, b.Verify(t.Context(), 2, func(int64) {})
}

func named(b *bundle.Bundle) (names []string) {
	for _, image := range b.Images {
		if image.Named() {
			names = append(names, image.Ref().String())
		}
	}
	return names
}

func write(t *testing.T, name string, content []byte) string {
	require.NoError(t, os.WriteFile(name, content, 0o644))
	return name
}

func read(t *testing.T, name string) []byte {
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

// tarOf packs a directory as tar does, with an entry for each directory.
func tarOf(t *testing.T, dir string) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	require.NoError(t, archive.AddFS(os.DirFS(dir)))
	require.NoError(t, archive.Close())
	return packed.Bytes()
}

func mirror(t *testing.T) (fixture.Bundle, string) {
	components := fixture.Components{Images: 2, ImageSize: 3000}
	content, dir := slices.Concat(fixture.Release("v1.78.0", components), fixture.Module("console", "v1.2.3", components)), filepath.Join(t.TempDir(), "my bundle [1]")
	require.NoError(t, content.WriteMirror(dir))
	return content, dir
}

func TestMirrorBundleInEveryFormIsTheSame(t *testing.T) {
	want := []string{
		":v1.78.0", "install:v1.78.0", "modules/console:v1.2.3", "modules/console/release:stable", "modules/console/release:v1.2.3",
		"release-channel:stable", "release-channel:v1.78.0",
	}
	for name, form := range map[string]func(platform, module, dir string) []string{
		"directory": func(_, _, dir string) []string { return []string{dir + "/"} },
		"files":     func(platform, module, dir string) []string { return []string{module, platform, dir} },
		"chunks": func(platform, _, dir string) []string {
			require.NoError(t, fixture.SplitTar(platform, 777))
			return []string{dir}
		},
		"one chunk named": func(platform, module, _ string) []string {
			require.NoError(t, fixture.SplitTar(platform, 5000))
			require.NoError(t, fixture.SplitTar(module, 5000))
			return []string{platform + ".0001.chunk", module}
		},
		"litter": func(platform, _, dir string) []string {
			for _, name := range []string{"platform.tar.gostsum", "._platform.tar", "x.tar.tmp", "deckhousereleases.yaml", "Thumbs.db", "platform.tar:Zone.Identifier"} {
				write(t, filepath.Join(dir, name), []byte("no tar"))
			}
			require.NoError(t, os.Rename(platform, filepath.Join(dir, "PLATFORM.TAR")))
			return []string{dir}
		},
		"the same tar twice": func(platform, _, dir string) []string {
			write(t, filepath.Join(dir, "platform (1).tar"), read(t, platform))
			return []string{dir}
		},
		"a module without its path": func(_, module, dir string) []string {
			old, unpacked := fixture.Module("console", "v1.2.3", fixture.Components{Images: 2, ImageSize: 3000}), t.TempDir()
			for i := range old {
				old[i].Repository = strings.Trim(strings.TrimPrefix(old[i].Repository, "modules/console"), "/")
			}
			require.NoError(t, old.WriteMirror(unpacked))
			write(t, module, read(t, filepath.Join(unpacked, "platform.tar")))
			return []string{dir}
		},
	} {
		t.Run(name, func(t *testing.T) {
			content, dir := mirror(t)
			b, err := inspect(t, bundle.Options{}, form(filepath.Join(dir, "platform.tar"), filepath.Join(dir, "module-console.tar"), dir)...)
			require.NoError(t, err)
			assert.NoError(t, b.Unplaced)
			assert.Equal(t, want, named(b))
			assert.Equal(t, len(content.Digests()), b.Summary().ExpectedDigests)
			assert.Equal(t, map[string][]string{"modules": {"console"}}, b.Catalogues)
		})
	}
}

func TestModulesOfAnotherSource(t *testing.T) {
	_, dir := mirror(t)
	b, err := inspect(t, bundle.Options{ModulesPath: " /module-sources/vendor/ "}, filepath.Join(dir, "module-console.tar"))
	require.NoError(t, err)
	assert.Contains(t, named(b), "module-sources/vendor/console:v1.2.3")
	assert.Equal(t, map[string][]string{"module-sources/vendor": {"console"}}, b.Catalogues)
}

func TestEveryCutThatShowsIsCalledTruncated(t *testing.T) {
	_, dir := mirror(t)
	name := filepath.Join(dir, "module-console.tar")
	whole := read(t, name)
	sound, err := inspect(t, bundle.Options{}, name)
	require.NoError(t, err)

	// A cut does not show between an entry and the next header, if each layout so far has its index.
	hidden, unindexed, indexed := map[int]bool{}, map[string]bool{}, map[string]bool{}
	var sizes []int
	stream, last := bytes.NewReader(whole), 0
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		require.NoError(t, err)
		layout, _, isBlob := strings.Cut(header.Name, "/blobs/")
		if !isBlob {
			layout = path.Dir(header.Name)
		}
		if indexed[layout] = indexed[layout] || path.Base(header.Name) == "index.json"; indexed[layout] {
			delete(unindexed, layout)
		} else {
			unindexed[layout] = true
		}
		last = len(whole) - stream.Len() + int(header.Size)
		for size := last; size <= (last+511)/512*512; size++ {
			hidden[size] = len(unindexed) == 0
		}
		sizes = append(sizes, last-1, last)
	}
	// Each boundary of a block, where archive/tar may see nothing wrong, and a byte within each.
	for size := 0; size < len(whole); size += 256 {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		b, err := inspect(t, bundle.Options{}, write(t, name, whole[:size]))
		switch {
		case size >= last:
			require.NoError(t, err, "only the padding and the end mark are cut, at %d", size)
			require.Equal(t, sound.Summary(), b.Summary())
		case hidden[size]:
			require.NoError(t, err, "cut after a whole layout, at %d", size)
			require.Subset(t, named(sound), named(b))
		default:
			require.ErrorIs(t, err, bundle.ErrTruncated, "cut to %d of %d bytes", size, len(whole))
			require.ErrorContains(t, err, "module-console.tar")
		}
	}
}

func TestALayoutThatLacksAPartIsTruncated(t *testing.T) {
	begun, holed := plainLayout(t, "v1"), plainLayout(t, "v1")
	require.NoError(t, os.Mkdir(filepath.Join(begun, "release"), 0o755))
	write(t, filepath.Join(begun, "release", "oci-layout"), []byte(`{"imageLayoutVersion": "1.0.0"}`))
	blobs, err := filepath.Glob(filepath.Join(holed, "blobs", "sha256", "*"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(blobs[0]))
	for dir, cause := range map[string]string{begun: `no "release/index.json"`, holed: "which is not there"} {
		packed := tarOf(t, dir)
		_, err := inspect(t, bundle.Options{}, write(t, filepath.Join(t.TempDir(), "a.tar"), packed[:len(packed)-1024]))
		assert.ErrorIs(t, err, bundle.ErrTruncated)
		assert.ErrorContains(t, err, cause)
	}
}

// Padding and bytes that no digest covers may change unnoticed, but never what would be pushed.
func TestFlippedByteIsCaughtOrHarmless(t *testing.T) {
	_, dir := mirror(t)
	name := filepath.Join(dir, "module-console.tar")
	whole := read(t, name)
	sound, err := inspect(t, bundle.Options{}, name)
	require.NoError(t, err)
	random, caught := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		damaged, at := bytes.Clone(whole), random.IntN(len(whole))
		damaged[at] ^= 0xff
		if b, err := inspect(t, bundle.Options{}, write(t, name, damaged)); err != nil {
			caught++
		} else {
			require.Equal(t, sound.Summary(), b.Summary(), "byte %d", at)
		}
	}
	assert.Greater(t, caught, 100)
}

func TestFaultsAreNamed(t *testing.T) {
	chunked := func(lose string) func(string) {
		return func(tar string) {
			require.NoError(t, fixture.SplitTar(tar, len(read(t, tar))/3+1))
			require.NoError(t, os.Remove(tar+lose))
		}
	}
	zipped := func(tar string) []byte {
		var packed bytes.Buffer
		zipper := gzip.NewWriter(&packed)
		_, err := zipper.Write(read(t, tar))
		require.NoError(t, err)
		require.NoError(t, zipper.Close())
		return packed.Bytes()
	}
	for cause, spoil := range map[string]func(tar string){
		"platform.tar.0000.chunk is missing": chunked(".0000.chunk"),
		"platform.tar.0001.chunk is missing": chunked(".0001.chunk"),
		"the bundle is truncated":            chunked(".0002.chunk"),
		"if it is compressed":                func(tar string) { write(t, tar, zipped(tar)) },
		"platform.tar.gz is neither":         func(tar string) { write(t, tar+".gz", zipped(tar)) },
		"platform.tar.part is neither":       func(tar string) { require.NoError(t, os.Rename(tar, tar+".part")) },
		"has zeros where a header should be": func(tar string) { write(t, tar, slices.Concat(make([]byte, 1024), read(t, tar)[1024:])) },
		"unpack it or name that directory":   func(tar string) { write(t, tar, tarOf(t, filepath.Dir(tar))) },
	} {
		_, dir := mirror(t)
		spoil(filepath.Join(dir, "platform.tar"))
		_, err := inspect(t, bundle.Options{}, dir)
		assert.ErrorContains(t, err, cause)
	}
	_, err := inspect(t, bundle.Options{}, t.TempDir())
	assert.ErrorContains(t, err, "holds no images")
}

func plainLayout(t *testing.T, names ...string) string {
	dir := filepath.Join(t.TempDir(), "layout")
	for _, name := range names {
		require.NoError(t, fixture.Artifact{Content: fixture.MultiPlatform(name, 100)}.WriteLayout(dir, map[string]string{refName: name}))
	}
	return dir
}

func TestPlainLayoutsArePlacedOnlyAsTold(t *testing.T) {
	for _, test := range []struct {
		names    []string
		options  bundle.Options
		want     []string
		unplaced string
	}{
		{[]string{"v1", "v2"}, bundle.Options{Repository: "/team/app/\r\n"}, []string{"team/app:v1", "team/app:v2"}, ""},
		{[]string{"v1"}, bundle.Options{Repository: "registry.d8-system.svc:5001/system/deckhouse/app"}, []string{"app:v1"}, ""},
		{[]string{"nginx:1.27"}, bundle.Options{Repository: "web"}, []string{"web:1.27"}, ""},
		{[]string{"r.test/p/a:1", "r.test/p/b/c:1"}, bundle.Options{From: "https://R.test/p/"}, []string{"a:1", "b/c:1"}, ""},
		{[]string{"registry.d8-system.svc:5001/system/deckhouse/a:1"}, bundle.Options{}, []string{"a:1"}, ""},
		{[]string{""}, bundle.Options{Repository: "app"}, nil, ""},
		{[]string{"v1"}, bundle.Options{}, nil, "give it with --repository"},
		{[]string{"r.test/p/a:1"}, bundle.Options{From: "r.test/other"}, nil, "names r.test/p/a"},
		{[]string{"r.test/a:1", "r.test/b:1"}, bundle.Options{Repository: "app"}, nil, "would both go to app"},
	} {
		dir := plainLayout(t, test.names...)
		// As a directory, as its tar, and as a tar of the directory above.
		for _, path := range []string{dir, filepath.Join(dir, "index.json"), write(t, filepath.Join(t.TempDir(), "a.tar"), tarOf(t, dir)), write(t, filepath.Join(t.TempDir(), "b"), tarOf(t, filepath.Dir(dir)))} {
			b, err := inspect(t, test.options, path)
			require.NoError(t, err)
			assert.Equal(t, len(test.names), b.Summary().ListedDigests)
			assert.Equal(t, 3*len(test.names), b.Summary().ExpectedDigests, "each is an index of two platforms")
			if test.unplaced != "" {
				assert.ErrorContains(t, b.Unplaced, test.unplaced)
			} else if assert.NoError(t, b.Unplaced) {
				assert.Equal(t, test.want, named(b))
			}
		}
	}
	for _, typed := range []string{"Team/App", "app:v1", "../app"} {
		_, err := inspect(t, bundle.Options{Repository: typed}, plainLayout(t, "v1"))
		assert.ErrorContains(t, err, "--repository")
	}
}

func TestIndexRules(t *testing.T) {
	dir := t.TempDir()
	images := make([]fixture.Artifact, 3)
	for i, tag := range []string{"v1", "v1", ""} {
		images[i].Content = fixture.Image(strings.Repeat("x", i), 10)
		require.NoError(t, images[i].WriteLayout(dir, map[string]string{"io.deckhouse.image.short_tag": tag}))
	}
	index := filepath.Join(dir, "index.json")
	sound := string(read(t, index))
	write(t, index, []byte("\ufeff"+strings.ReplaceAll(sound, "\n", "\r\n")))
	b, err := inspect(t, bundle.Options{}, dir)
	require.NoError(t, err)
	require.Len(t, b.Images, 1)
	assert.Equal(t, images[1].Digest().String(), b.Images[0].Digest.String(), "the last of two with a tag wins")
	assert.Len(t, b.Blobs, 2)
	assert.Len(t, b.Warnings, 2)

	for cause, content := range map[string]string{
		"invalid digest":   strings.Replace(sound, "sha256:", "sha256:../", 1),
		"is not a tag":     strings.Replace(sound, `"v1"`, `"v1/../x"`, 1),
		"is not an index":  sound[:len(sound)/2],
		"and the limit is": sound + strings.Repeat(" ", bundle.MaxIndexSize),
		"holds no images":  `{"schemaVersion": 2, "manifests": null}`,
	} {
		write(t, index, []byte(content))
		_, err := inspect(t, bundle.Options{}, dir)
		assert.ErrorContains(t, err, cause)
	}
}
