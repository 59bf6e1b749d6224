package seed_test

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/seed"
)

func sampleRelease(t *testing.T) seed.Release {
	release := seed.Release{Version: "v1.2.3", Images: map[string]v1.ImageIndex{}}
	for _, program := range seed.Programs() {
		index, err := random.Index(64<<10, 1, 2)
		require.NoError(t, err)
		release.Images[program] = index
	}
	return release
}

func archiveOf(t *testing.T, release seed.Release) []byte {
	file := filepath.Join(t.TempDir(), "seed.tar")
	require.NoError(t, release.WriteArchive(file))
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	return content
}

func open(t *testing.T, content []byte) (seed.Release, error) {
	file := filepath.Join(t.TempDir(), "seed.tar")
	require.NoError(t, os.WriteFile(file, content, 0o600))
	return seed.Open(file, t.TempDir())
}

func TestArchiveCarriesAReleaseIntoARegistry(t *testing.T) {
	built := sampleRelease(t)
	content := archiveOf(t, built)
	assert.True(t, bytes.Equal(content, archiveOf(t, built)), "the archive is not reproducible")
	carried, err := open(t, content)
	require.NoError(t, err)

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	target, err := seed.ParseRegistry(server.URL + "/a/b")
	require.NoError(t, err)
	target.Username = "user"
	require.NoError(t, carried.Push(t.Context(), target))

	for program, index := range built.Images {
		tag, err := target.Tag(program, "v1.2.3")
		require.NoError(t, err)
		pushed, err := remote.Head(tag, target.PullOptions(t.Context())...)
		require.NoError(t, err)
		digest, err := index.Digest()
		require.NoError(t, err)
		assert.Equal(t, digest, pushed.Digest)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	whole := archiveOf(t, sampleRelease(t))
	flipped := bytes.Clone(whole)
	flipped[bytes.Index(whole, []byte("\x1f\x8b\x08"))+4096] ^= 1
	headerOnly := func(name string, size int64) []byte {
		var out bytes.Buffer
		require.NoError(t, tar.NewWriter(&out).WriteHeader(&tar.Header{Name: name, Size: size}))
		return out.Bytes()
	}
	for cause, content := range map[string][]byte{
		"unexpected EOF":      whole[:len(whole)/2+1],
		"is damaged":          flipped,
		"no index.json":       nil,
		"invalid tar header":  bytes.Repeat([]byte("text"), 1024),
		"more than 2 GiB":     headerOnly("blob", 3<<30),
		"path escapes":        headerOnly("../blob", 0),
		"does not belong":     bytes.ReplaceAll(whole, []byte("agent:v1.2.3"), []byte("agent:v1.2.4")),
		"lacks " + seed.Agent: bytes.ReplaceAll(whole, []byte(seed.Agent), []byte("registry-other")),
	} {
		_, err := open(t, content)
		assert.ErrorContains(t, err, "is not a whole seed archive")
		assert.ErrorContains(t, err, cause)
	}
}

func TestParseRegistry(t *testing.T) {
	for typed, want := range map[string]seed.Registry{
		"example.com":                    {Address: "example.com"},
		" HTTPS://Example.COM/Team/A/\n": {Address: "example.com/team/a"},
		"http://10.0.0.1:5000/":          {Address: "10.0.0.1:5000", PlainHTTP: true},
		"[fd00::1]:5000/a":               {Address: "[fd00::1]:5000/a"},
		"docker.io/team":                 {Address: "docker.io/team"},
	} {
		got, err := seed.ParseRegistry(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, got)
	}
	for _, typed := range []string{"", "team/images", "example.com/a:v1", "example.com/a b", "ftp://example.com", "user:hunter2@example.com"} {
		_, err := seed.ParseRegistry(typed)
		require.Error(t, err, typed)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
