package oci

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParsePathRoundTrips(t *testing.T) {
	sum := digest.FromString("x")
	for path, want := range map[string]Request{
		"/v2/":                                {Kind: Base},
		"/v2/_catalog":                        {Kind: Catalog},
		"/v2/a/b/manifests/V1.0_x":            {Kind: Manifest, Repository: "a/b", Tag: "V1.0_x"},
		"/v2/a/manifests/" + sum.String():     {Kind: Manifest, Repository: "a", Digest: sum},
		"/v2/manifests/blobs/" + sum.String(): {Kind: Blob, Repository: "manifests", Digest: sum},
		"/v2/a/blobs/uploads/manifests/list":  {Kind: Manifest, Repository: "a/blobs/uploads", Tag: "list"},
		"/v2/a/tags/list":                     {Kind: Tags, Repository: "a"},
		"/v2/a/referrers/" + sum.String():     {Kind: Referrers, Repository: "a", Digest: sum},
		"/v2/a/blobs/uploads/":                {Kind: UploadStart, Repository: "a"},
		"/v2/a/blobs/uploads/0a-1b":           {Kind: Upload, Repository: "a", UploadID: "0a-1b"},
	} {
		got, err := ParsePath(path)
		require.NoError(t, err, path)
		assert.Equal(t, want, got)
		assert.Equal(t, path, got.Path())
		assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = ParsePath(path) }), path)
	}
}

func TestParsePathNamesWhatIsWrong(t *testing.T) {
	for path, want := range map[string]Code{
		"/":                       NoEndpoint,
		"/v2/a":                   NoEndpoint,
		"/v2/a/tags/other":        NoEndpoint,
		"/v2/manifests/latest":    NameInvalid,
		"/v2/a/../b/manifests/v1": NameInvalid,
		"/v2/A/tags/list":         NameInvalid,
		"/v2/a/manifests/..":      ManifestUnknown,
		"/v2/a/blobs/sha256:../x": NoEndpoint,
		"/v2/a/blobs/sha256:abc":  DigestInvalid,
		"/v2/a/blobs/uploads/..":  BlobUploadUnknown,
		"/v2/" + strings.Repeat("a", MaxRepositoryLength+1) + "/tags/list": NameInvalid,
		"/v2/a/manifests/" + strings.Repeat("a", MaxTagLength+1):           ManifestUnknown,
	} {
		_, err := ParsePath(path)
		var got *Error
		require.ErrorAs(t, err, &got, path)
		assert.Equal(t, want, got.Code, path)
	}
}

func TestNameRulesAgreeWithTheSpecification(t *testing.T) {
	const component = `[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*`
	repository := regexp.MustCompile(`^` + component + `(/` + component + `)*$`)
	tag := regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$`)
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = "aaz09./_-A:\n"
	for range 50_000 {
		name := make([]byte, random.IntN(8))
		for i := range name {
			name[i] = alphabet[random.IntN(len(alphabet))]
		}
		require.Equal(t, repository.Match(name), ValidRepository(string(name)), "%q", name)
		require.Equal(t, tag.Match(name), ValidTag(string(name)), "%q", name)
	}
}

func TestParseDigestAgreesWithGoDigest(t *testing.T) {
	hex := strings.Repeat("0f", 32)
	for _, s := range []string{"", ":", hex, "sha256:" + hex, "sha512:" + hex + hex, "sha512:" + hex, "md5:" + hex[:32], "sha256:" + strings.ToUpper(hex)} {
		_, want := digest.Parse(s)
		_, got := ParseDigest(s)
		assert.Equal(t, want == nil, got == nil, s)
	}
}

func TestCutPathComparesWholeComponents(t *testing.T) {
	for _, c := range []struct {
		repository, prefix, want string
		ok                       bool
	}{{"a/b", "/a/b/", "", true}, {"a/b/c", "a", "b/c", true}, {"a/b", "", "a/b", true}, {"a/b-x", "a/b", "", false}, {"a", "a/b", "", false}} {
		got, ok := CutPath(c.repository, c.prefix)
		assert.Equal(t, c.want, got, c)
		require.Equal(t, c.ok, ok, c)
		if ok {
			assert.Equal(t, c.repository, JoinPath(c.prefix, got))
		}
	}
}

func TestRanges(t *testing.T) {
	for header, want := range map[string]string{
		"bytes=0-": "bytes 0-9/10", "bytes=2-4": "bytes 2-4/10", "bytes=8-99": "bytes 8-9/10",
		"bytes=-3": "bytes 7-9/10", "bytes=-30": "bytes 0-9/10", "bytes=10-": "",
	} {
		r, ok := ParseRange(header)
		require.True(t, ok, header)
		assert.Equal(t, header, r.Header())
		offset, length, ok := r.Within(10)
		require.Equal(t, want != "", ok, header)
		if ok {
			assert.Equal(t, want, ContentRange(offset, length, 10))
		}
	}
	for _, header := range []string{"", "bytes=", "bytes=-", "bytes=-0", "bytes=4-2", "bytes=0-1,3-4", "items=0-", "bytes=0-9223372036854775807"} {
		_, ok := ParseRange(header)
		assert.False(t, ok, header)
	}
}

func TestWriteError(t *testing.T) {
	limited := Errorf(TooManyRequests, "wait %q", "a bit")
	limited.RetryAfter = 1500 * time.Millisecond
	w := httptest.NewRecorder()
	assert.Equal(t, 429, WriteError(w, fmt.Errorf("wrapped: %w", limited)))
	assert.Equal(t, "2", w.Header().Get("Retry-After"))
	assert.JSONEq(t, `{"errors":[{"code":"TOOMANYREQUESTS","message":"wait \"a bit\""}]}`, w.Body.String())
	assert.Equal(t, 500, WriteError(httptest.NewRecorder(), errors.New("disk")))
}

func TestBuffersCopy(t *testing.T) {
	var out bytes.Buffer
	n, err := (&Buffers{Size: 3}).Copy(&out, strings.NewReader("0123456789"))
	require.NoError(t, err)
	assert.EqualValues(t, 10, n)
	assert.Equal(t, "0123456789", out.String())
}
