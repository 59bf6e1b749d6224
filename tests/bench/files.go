package bench

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/storetest"
)

// link is a name that a repository has for a blob.
type link struct {
	repository, tag string
	manifest        bool
	digest          digest.Digest
}

// linksOf reads the tree under a store's path.
func linksOf(t testing.TB, store string) (links []link) {
	tree := os.DirFS(filepath.Join(storetest.Tree(store), "repositories"))
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "link" {
			return err
		}
		target, err := fs.ReadFile(tree, name)
		repository, rest, _ := strings.Cut(name, "/_")
		found := link{repository: repository, manifest: strings.HasPrefix(rest, "manifests/"), digest: digest.Digest(target)}
		if tagged, ok := strings.CutPrefix(rest, "manifests/tags/"); ok {
			found.tag, _, _ = strings.Cut(tagged, "/")
		}
		links = append(links, found)
		return err
	}))
	return links
}

func hardLink(t testing.TB, from, to string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o755))
	if err := os.Link(from, to); !errors.Is(err, fs.ErrExist) {
		require.NoError(t, err)
	}
}

// BareFiles returns a directory from which the bare server serves the very files of a store.
func BareFiles(t testing.TB, store string) string {
	dir := t.TempDir()
	for _, l := range linksOf(t, store) {
		for _, name := range []string{string(l.digest), l.tag} {
			if name != "" {
				hardLink(t, storetest.BlobFile(store, l.digest), filepath.Join(dir, name))
			}
		}
	}
	return dir
}

// ZotFiles returns a directory from which zot serves the very files of a store.
func ZotFiles(t testing.TB, store string) string {
	dir, links, tagged, indexes := t.TempDir(), linksOf(t, store), map[link]bool{}, map[string][]v1.Descriptor{}
	for _, l := range links {
		if l.tag != "" {
			l.tag = ""
			tagged[l] = true
		}
	}
	for _, l := range links {
		file := storetest.BlobFile(store, l.digest)
		hardLink(t, file, filepath.Join(dir, l.repository, "blobs/sha256", l.digest.Encoded()))
		if !l.manifest || tagged[l] {
			continue
		}
		body, err := os.ReadFile(file)
		require.NoError(t, err)
		var typed struct{ MediaType string }
		require.NoError(t, json.Unmarshal(body, &typed))
		entry := v1.Descriptor{MediaType: typed.MediaType, Digest: l.digest, Size: int64(len(body))}
		if l.tag != "" {
			entry.Annotations = map[string]string{v1.AnnotationRefName: l.tag}
		}
		indexes[l.repository] = append(indexes[l.repository], entry)
	}
	for repository, entries := range indexes {
		index, err := json.Marshal(v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: entries})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, repository, v1.ImageIndexFile), index, 0o644))
		require.NoError(t, os.WriteFile(filepath.Join(dir, repository, v1.ImageLayoutFile), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644))
	}
	return dir
}
