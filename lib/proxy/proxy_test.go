package proxy

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/nodemetrics"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/faulty"
)

const layout = `{"backends":[
 {"name":"Storage","scheme":"HTTP","host":"store.test","path":"/system/deckhouse","auth":{"username":"ro","password":"store-secret"},
  "mirrors":[{"scheme":"HTTP","host":"old.test","path":"/d8"}]},
 {"name":"Upstream","scheme":"HTTP","host":"up.test","path":"/ee","auth":{"username":"u","password":"up-secret"}}],
 "additionalRoutes":[
 {"match":"vendor.test","scheme":"HTTP","host":"a.test","path":"/virt","auth":{"username":"u","password":"a-secret"},"mirrors":[{"scheme":"HTTP","host":"a2.test"}]},
 {"match":"vendor.test:8443","scheme":"HTTP","host":"b.test"}]}`

func tableOf(t testing.TB, spec string) *route.Table {
	t.Helper()
	parsed, err := route.Resolve([]byte(spec), nil)
	require.NoError(t, err)
	table, err := route.Compile(parsed, "")
	require.NoError(t, err)
	return table
}

// node is a proxy among registries in memory, under virtual time.
type node struct {
	*testing.T
	proxy                    *Proxy
	log                      *bytes.Buffer
	network                  *faulty.Network
	store, up, old, a, a2, b *faulty.Registry
}

func onNode(t *testing.T, test func(n node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := node{T: t, log: new(bytes.Buffer), network: faulty.NewNetwork(t)}
		serve := func(host string, seed byte, fault faulty.Fault) *faulty.Registry {
			registry := faulty.New(seed, 300_000)
			registry.Set(fault)
			n.network.Serve(host+":80", registry)
			return registry
		}
		n.store, n.up = serve("store.test", 1, faulty.Basic("ro", "store-secret")), serve("up.test", 1, faulty.Basic("u", "up-secret"))
		n.old, n.b = serve("old.test", 2, nil), serve("b.test", 4, nil)
		n.a, n.a2 = serve("a.test", 3, faulty.Basic("u", "a-secret")), serve("a2.test", 3, nil)
		n.proxy = New(Options{Logger: slog.New(slog.NewTextHandler(n.log, nil)), Client: upstream.Options{Dial: n.network.Dial}})
		require.NoError(t, n.proxy.Apply(tableOf(t, layout)))
		test(n)
	})
}

func (n node) ask(method, target string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(n.Context(), method, target, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer := httptest.NewRecorder()
	n.proxy.ServeHTTP(answer, request)
	return answer
}

func TestEachNameReachesItsOwnSource(t *testing.T) {
	onNode(t, func(n node) {
		for target, c := range map[string]struct {
			from *faulty.Registry
			path string
		}{
			"/v2/system/deckhouse/manifests/v1":                                  {n.store, "/v2/system/deckhouse/manifests/v1"},
			"/v2/system/deckhouse/a/manifests/v1?ns=registry.d8-system.svc:5001": {n.store, "/v2/system/deckhouse/a/manifests/v1"},
			"/v2/ee/b/manifests/v1?ns=up.test":                                   {n.store, "/v2/system/deckhouse/b/manifests/v1"},
			"/v2/d8/c/manifests/v1?ns=old.test":                                  {n.store, "/v2/system/deckhouse/c/manifests/v1"},
			"/v2/plugins/manifests/v1?ns=up.test":                                {n.up, "/v2/plugins/manifests/v1"},
			"/v2/installer/manifests/v1":                                         {n.up, "/v2/installer/manifests/v1"},
			"/v2/app/manifests/v1?ns=vendor.test":                                {n.a, "/v2/virt/app/manifests/v1"},
			"/v2/app/manifests/v1?ns=vendor.test%3A8443":                         {n.b, "/v2/app/manifests/v1"},
		} {
			assert.Equal(n, c.from.Manifest, n.ask("GET", target).Body.Bytes(), target)
			assert.NotEmpty(n, c.from.Requests("GET "+c.path), target)
			head := n.ask("HEAD", target).Header()
			assert.Equal(n, c.from.ManifestDigest.String(), head.Get(oci.DigestHeader))
			assert.Equal(n, []string{"application/vnd.oci.image.manifest.v1+json", strconv.Itoa(len(c.from.Manifest))}, []string{head.Get("Content-Type"), head.Get("Content-Length")})
		}
		assert.Empty(n, n.old.Requests(""), "a name that is only recognised is never dialled for a primary image")
	})
}

func TestItIsNotAnOpenProxy(t *testing.T) {
	onNode(t, func(n node) {
		for request, want := range map[string]int{
			"GET /v2/": 200, "GET /healthz": 200,
			"GET /v2/virt/app/manifests/v1?ns=a.test":         404,
			"GET /v2/app/../../x/manifests/v1?ns=vendor.test": 400,
			"GET /v2/_catalog":                                405,
			"PUT /v2/system/deckhouse/manifests/v1":           405,
			"POST /v2/system/deckhouse/blobs/uploads/":        405,
			"GET /v2/system/deckhouse/tags/list?n=-1":         400,
		} {
			method, target, _ := strings.Cut(request, " ")
			assert.Equal(n, want, n.ask(method, target).Code, request)
		}
		assert.Empty(n, append(n.a.Requests(""), n.store.Requests("")...))
		n.proxy = New(Options{})
		assert.Equal(n, 503, n.ask("GET", "/v2/system/deckhouse/manifests/v1").Code)
	})
}

func TestAPodsOwnSecretStillOpensOtherRepositoriesOfTheUpstreamsHost(t *testing.T) {
	onNode(t, func(n node) {
		const target = "/v2/team/app/manifests/v1?ns=up.test"
		n.up.Set(faulty.Basic("team", "theirs"))
		refused := n.ask("HEAD", target)
		assert.Equal(n, 401, refused.Code)
		assert.Equal(n, `Basic realm="test"`, refused.Header().Get("Www-Authenticate"))
		theirs := oci.BasicAuthorization("team", "theirs")
		assert.Equal(n, 200, n.ask("HEAD", target, "Authorization", theirs).Code)
		assert.Equal(n, 401, n.ask("HEAD", target).Code, "one pod's secret is not kept for the next")

		n.ask("GET", "/v2/app/manifests/v1?ns=vendor.test:8443", "Authorization", theirs)
		assert.Empty(n, n.b.Requests("")[0].Header.Get("Authorization"))
	})
}

func TestWhenAllFailTheReplyAndTheLogNameEachCause(t *testing.T) {
	onNode(t, func(n node) {
		const target = "/v2/system/deckhouse/manifests/v1"
		n.store.Set(faulty.Status(404))
		n.up.Set(faulty.Basic("u", "rotated"))
		answer := n.ask("GET", target)
		assert.Equal(n, 502, answer.Code)
		assert.Empty(n, answer.Header().Get("Www-Authenticate"))
		for _, text := range []string{answer.Body.String(), n.ask("HEAD", target).Header().Get(CauseHeader), n.log.String()} {
			assert.Contains(n, text, "store.test/system/deckhouse: not found")
			assert.Contains(n, text, "up.test/ee: credentials refused")
			assert.NotContains(n, text, "secret")
		}
		n.up.Set(faulty.Status(404))
		assert.Equal(n, 404, n.ask("GET", target).Code)
	})
}

func TestBlobs(t *testing.T) {
	onNode(t, func(n node) {
		target := "/v2/app/blobs/" + n.a.BlobDigest.String() + "?ns=vendor.test"
		assert.Equal(n, "300000", n.ask("HEAD", target).Header().Get("Content-Length"))
		n.a.Set(faulty.Stall(100_000))
		n.a2.Set(faulty.IgnoreRange)
		assert.Equal(n, n.a.Blob, n.ask("GET", target).Body.Bytes())

		part := n.ask("GET", target, "Range", "bytes=299990-")
		assert.Equal(n, 206, part.Code)
		assert.Equal(n, "bytes 299990-299999/300000", part.Header().Get("Content-Range"))
		assert.Equal(n, n.a.Blob[299990:], part.Body.Bytes())
		assert.Equal(n, 416, n.ask("GET", target, "Range", "bytes=300000-").Code)

		n.a.Set(faulty.Status(503))
		n.a2.Set(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write(n.a.Blob) })
		unsized := n.ask("GET", target, "Range", "bytes=5-")
		assert.Equal(n, 200, unsized.Code)
		assert.Equal(n, n.a.Blob, unsized.Body.Bytes())
	})
}

func TestATransferThatNoSourceCanFinishIsAborted(t *testing.T) {
	onNode(t, func(n node) {
		n.b.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
			n.b.Set(faulty.Status(503))
			faulty.Cut(100_000)(w, r, sound)
		})
		n.network.Serve("agent.test:80", n.proxy)
		client := http.Client{Transport: &http.Transport{DialContext: n.network.Dial}}
		resp, err := client.Get("http://agent.test/v2/app/blobs/" + n.b.BlobDigest.String() + "?ns=vendor.test:8443")
		require.NoError(n, err)
		data, err := io.ReadAll(resp.Body)
		require.NoError(n, resp.Body.Close())
		assert.ErrorIs(n, err, io.ErrUnexpectedEOF)
		assert.Equal(n, n.b.Blob[:100_000], data)
		assert.Contains(n, n.log.String(), "b.test: unreachable: 503")
	})
}

func TestListings(t *testing.T) {
	onNode(t, func(n node) {
		page := n.ask("GET", "/v2/app/tags/list?n=2&ns=vendor.test")
		assert.JSONEq(n, `{"name":"app","tags":["v1","v2"]}`, page.Body.String())
		assert.Equal(n, `</v2/app/tags/list?last=v2&n=2&ns=vendor.test>; rel="next"`, page.Header().Get("Link"))
		page = n.ask("GET", "/v2/app/tags/list?last=v2&n=2&ns=vendor.test")
		assert.JSONEq(n, `{"name":"app","tags":["v3"]}`, page.Body.String())
		assert.Empty(n, page.Header().Get("Link"))

		referrers := n.ask("GET", "/v2/system/deckhouse/referrers/"+n.store.ManifestDigest.String()+"?artifactType=sbom").Body.String()
		assert.Contains(n, referrers, "sbom")
		assert.NotContains(n, referrers, "signature")
	})
}

func TestApplyKeepsWhatIsUnchangedAndRefusesWhatIsBroken(t *testing.T) {
	onNode(t, func(n node) {
		const target = "/v2/system/deckhouse/manifests/v1"
		n.store.Set(faulty.Silent)
		require.Equal(n, 200, n.ask("GET", target).Code)
		require.NoError(n, n.proxy.Apply(tableOf(n, strings.Replace(layout, "vendor.test:8443", "new.test", 1))))
		require.ErrorContains(n, n.proxy.Apply(tableOf(n, `{"backends":[{"name":"Upstream","host":"up.test","ca":"text"}]}`)), "no PEM")

		assert.Equal(n, 200, n.ask("GET", target).Code)
		assert.Len(n, n.store.Requests("manifests"), 1, "the silent store is still avoided")
		assert.Len(n, n.up.Requests(""), 3, "the upstream's challenge is still known")
		assert.Equal(n, 200, n.ask("GET", "/v2/app/manifests/v1?ns=new.test").Code)
		assert.Equal(n, 404, n.ask("GET", "/v2/app/manifests/v1?ns=vendor.test:8443").Code)
	})
}

func TestARequestThatOutlivesItsSourcesUsesTheNewOnes(t *testing.T) {
	onNode(t, func(n node) {
		n.store.Set(faulty.Status(503))
		n.up.Set(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			assert.NoError(n, n.proxy.Apply(tableOf(n, `{"backends":[{"name":"Upstream","scheme":"HTTP","host":"b.test"}]}`)))
			w.WriteHeader(http.StatusForbidden)
		})
		assert.Equal(n, n.b.Manifest, n.ask("GET", "/v2/system/deckhouse/app/manifests/v1").Body.Bytes())
	})
}

func TestMetricLabelsDoNotGrowWithRequests(t *testing.T) {
	onNode(t, func(n node) {
		for _, name := range []string{"a", "b", "c"} {
			n.ask("GET", "/v2/"+name+"/manifests/"+name+"?ns="+name+".example")
		}
		text := string(nodemetrics.Text(n.proxy.Metrics()...))
		assert.Equal(n, 1, strings.Count(text, "requests_total{"))
		assert.Contains(n, text, `requests_total{kind="manifest",result="not_found",way="none"} 3`)
	})
}
