package oci

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"
)

func FuzzAcceptedPathsRoundTripAndNeedNoEscaping(f *testing.F) {
	sum := digest.FromString("x").String()
	for _, seed := range []string{
		"/v2", "/v2/_catalog", "/v2/a/b/manifests/V1.0_x", "/v2/a/manifests/" + sum, "/v2/manifests/blobs/" + sum,
		"/v2/a/blobs/uploads/manifests/list", "/v2/a/tags/list", "/v2/a/referrers/" + sum, "/v2/a/blobs/uploads",
		"/v2/a/blobs/uploads/0a-1b", "/v2/a/../b/manifests/v1", "/v2/a/manifests/..", "/v2/a/blobs/uploads/..",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		req, err := ParsePath(text)
		if err != nil {
			var reply *Error
			require.ErrorAs(t, err, &reply)
			return
		}
		bare := strings.TrimSuffix(text, "/")
		require.Equal(t, bare, strings.TrimSuffix(req.Path(), "/"))
		require.Equal(t, bare, path.Clean(text))
		require.Equal(t, text, (&url.URL{Path: text}).EscapedPath())
		again, err := ParsePath(req.Path())
		require.NoError(t, err)
		require.Equal(t, req, again)
	})
}

func FuzzNamesAgreeWithTheSpecification(f *testing.F) {
	const component = `[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*`
	repository := regexp.MustCompile(`^` + component + `(/` + component + `)*$`)
	tag := regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$`)
	hex := strings.Repeat("0f", 32)
	for _, seed := range []string{"", "a/b__c--d.e", "a/../b", "V1.0_x", "sha256:" + hex, "sha512:" + hex + hex, "md5:" + hex[:32], hex + hex + "0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		require.Equal(t, repository.MatchString(name) && len(name) <= MaxRepositoryLength, ValidRepository(name))
		require.Equal(t, tag.MatchString(name), ValidTag(name))
		_, want := digest.Parse(name)
		_, got := ParseDigest(name)
		require.Equal(t, want == nil, got == nil)
	})
}

func FuzzRangesAgreeWithNetHTTP(f *testing.F) {
	for _, seed := range []string{"bytes=0-", "bytes=2-4", "bytes=8-99", "bytes=-3", "bytes=-30", "bytes=10-", "bytes=-0", "bytes=0-1,3-4", "bytes=0-4611686018427387903"} {
		f.Add(seed, uint8(9))
	}
	f.Fuzz(func(t *testing.T, header string, last uint8) {
		r, ok := ParseRange(header)
		if !ok {
			return
		}
		again, ok := ParseRange(r.Header())
		require.True(t, ok)
		require.Equal(t, r, again)

		size := int(last) + 1
		req, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		// net/http knows fewer kinds of white space.
		req.Header.Set("Range", strings.Join(strings.Fields(header), ""))
		http.ServeContent(reply, req, "", time.Time{}, strings.NewReader(strings.Repeat("x", size)))
		offset, length, ok := r.Within(int64(size))
		require.Equal(t, reply.Code == http.StatusPartialContent, ok)
		if ok {
			require.Equal(t, reply.Header().Get("Content-Range"), ContentRange(offset, length, int64(size)))
		}
	})
}
