package serve_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

func TestRangesAndConditions(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c := reader(t, r)
	// One size for each way that a body takes.
	for _, size := range []int{100, 20 << 10, 1<<20 + 1} {
		layer := storetest.Bytes("layer", size)
		img := storetest.New("a", layer).Push(t, r.Store, repo, "v1")
		path, etag := base+"/blobs/"+string(img.Layer()), `"`+string(img.Layer())+`"`
		whole := c.get(path).is(http.StatusOK)
		assert.True(t, bytes.Equal(layer, whole.body))
		assert.Equal(t, etag, whole.header.Get("Etag"))
		assert.Equal(t, fmt.Sprint(size), c.do(http.MethodHead, path, nil).is(http.StatusOK).header.Get("Content-Length"))
		for asked, want := range map[string][2]int{"10-19": {10, 20}, "90-": {90, size}, "-7": {size - 7, size}, "0-99999999": {0, size}} {
			part := c.get(path, "Range", "bytes="+asked, "If-Range", etag).is(http.StatusPartialContent)
			assert.True(t, bytes.Equal(layer[want[0]:want[1]], part.body), asked)
			assert.Equal(t, fmt.Sprintf("bytes %d-%d/%d", want[0], want[1]-1, size), part.header.Get("Content-Range"))
		}
		past := c.get(path, "Range", fmt.Sprintf("bytes=%d-", size))
		past.refuses(http.StatusRequestedRangeNotSatisfiable, oci.RangeInvalid)
		assert.Equal(t, fmt.Sprint("bytes */", size), past.header.Get("Content-Range"))
		assert.Len(t, c.get(path, "Range", "bytes=0-1", "If-Range", `"other"`).is(http.StatusOK).body, size)
		assert.Len(t, c.get(path, "Range", "bytes=0-1,5-6").is(http.StatusOK).body, size)
		c.get(path, "If-None-Match", `"other", W/`+etag).is(http.StatusNotModified)
		c.get(path, "If-Match", `"other"`).is(http.StatusPreconditionFailed)
		c.get(base+"/manifests/v1", "If-None-Match", string(img.Digest)).is(http.StatusNotModified)
		assert.Equal(t, img.Body, c.get(base+"/manifests/v1", "If-None-Match", etag).is(http.StatusOK).body)
	}
	empty := storetest.New("empty", []byte{}).Push(t, r.Store, repo, "")
	assert.Empty(t, c.get(base+"/blobs/"+string(empty.Layer()), "Range", "bytes=0-").is(http.StatusOK).body)
}

func TestMissesAndMalformedRequests(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c, img := reader(t, r), storetest.New("a").Push(t, r.Store, repo+"/app", "v1")
	storetest.New("b").Push(t, r.Store, "adopted/elsewhere", "v1")
	c.get(base+"/app/manifests/v2").refuses(http.StatusNotFound, oci.ManifestUnknown)
	c.get(base+"/blobs/"+string(img.Layer())).refuses(http.StatusNotFound, oci.BlobUnknown)
	c.get(base+"/app/blobs/"+string(digest.SHA512.FromString("x"))).refuses(http.StatusNotFound, oci.BlobUnknown)
	c.get(base+"/none/tags/list").refuses(http.StatusNotFound, oci.NameUnknown)
	c.get("/v2/adopted/elsewhere/manifests/v1").refuses(http.StatusNotFound, oci.NameUnknown)
	c.get(base+"/%2e%2e/%2e%2e/adopted/elsewhere/manifests/v1").refuses(http.StatusBadRequest, oci.NameInvalid)
	c.get(base+"/app/blobs/sha256:..").refuses(http.StatusBadRequest, oci.DigestInvalid)
	c.get(base+"/app/tags/list?n=-1").refuses(http.StatusBadRequest, oci.PaginationInvalid)
	c.get("/v2/", "Padding", strings.Repeat("x", 2*serve.MaxHeaderBytes)).is(http.StatusRequestHeaderFieldsTooLarge)
	assert.JSONEq(t, `{"repositories":["system/deckhouse/app"]}`, string(c.get("/v2/_catalog").body))
}

func TestPagesAndAliases(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	r.Config.Aliases = []serve.Alias{{Host: "registry.example.com", Path: "/deckhouse"}, {Host: "Registry.Example.com", Path: "/deckhouse/ee"}, {Host: "mirror.example.com:5000"}}
	r.Server.Configure(r.Config)
	c, img := reader(t, r), storetest.New("a")
	for _, tag := range []string{"c", "a", "b"} {
		img.Push(t, r.Store, repo+"/app", tag)
	}
	first := c.get("/v2/deckhouse/ee/app/tags/list?n=2&ns=registry.example.com").is(http.StatusOK)
	assert.JSONEq(t, `{"name":"deckhouse/ee/app","tags":["a","b"]}`, string(first.body))
	next, _, _ := strings.Cut(first.header.Get("Link")[1:], ">")
	second := c.get(next).is(http.StatusOK)
	assert.JSONEq(t, `{"name":"deckhouse/ee/app","tags":["c"]}`, string(second.body))
	assert.Empty(t, second.header.Get("Link"))
	assert.JSONEq(t, `{"name":"system/deckhouse/app","tags":[]}`, string(c.get(base+"/app/tags/list?n=0").body))

	for path, status := range map[string]int{
		"/v2/deckhouse/ee/app/manifests/a?ns=registry.example.com:443": http.StatusOK,
		"/v2/app/manifests/a?ns=mirror.example.com:5000":               http.StatusOK,
		base + "/app/manifests/a?ns=" + platform.InClusterHost:         http.StatusOK,
		"/v2/app/manifests/a?ns=mirror.example.com":                    http.StatusNotFound,
		"/v2/deckhouse/ee/app/manifests/a":                             http.StatusNotFound,
		base + "/app/manifests/a?ns=other.example.com":                 http.StatusNotFound,
	} {
		assert.Equal(t, status, c.get(path).status, path)
	}
}

func TestReferrers(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	img := storetest.New("a").Push(t, r.Store, repo, "v1")
	signature := storetest.Referrer("signature", img).Push(t, r.Store, repo, "")
	c, path := reader(t, r), base+"/referrers/"+string(img.Digest)
	assert.Contains(t, string(c.get(path).is(http.StatusOK).body), signature.Digest)
	filtered := c.get(path + "?artifactType=other").is(http.StatusOK)
	assert.Contains(t, string(filtered.body), `"manifests":[]`)
	assert.Equal(t, "artifactType", filtered.header.Get("OCI-Filters-Applied"))
}
