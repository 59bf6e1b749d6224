package proxy

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
)

func TestAPodsSecretGoesOnlyToTheRegistryThatItsImageNames(t *testing.T) {
	const target = "/v2/app/manifests/v1?ns=b.test"
	theirs := oci.BasicAuthorization("team", "theirs")
	for name, route := range map[string]string{
		"the registry": `"host":"b.test","mirrors":[{"scheme":"HTTP","host":"a2.test"}]`,
		"a mirror":     `"host":"a2.test","mirrors":[{"scheme":"HTTP","host":"b.test:80"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(n node) {
				require.NoError(n, n.proxy.Apply(tableOf(n, `{"additionalRoutes":[{"match":"b.test","scheme":"HTTP",`+route+`}]}`)))
				n.b.Set(faulty.Basic("team", "theirs"))
				n.a2.Set(faulty.Status(401, "Www-Authenticate", `Basic realm="not yours"`))
				refused := n.ask("HEAD", target)
				assert.Equal(n, 401, refused.Code)
				assert.Equal(n, []string{`Basic realm="test"`}, refused.Header().Values("Www-Authenticate"))
				assert.Equal(n, n.b.Manifest, n.ask("GET", target, "Authorization", theirs).Body.Bytes())
				assert.Equal(n, n.b.Blob, n.ask("GET", "/v2/app/blobs/"+n.b.BlobDigest.String()+"?ns=b.test", "Authorization", theirs).Body.Bytes())
				assert.Equal(n, 401, n.ask("HEAD", target).Code, "one pod's secret is not kept for the next")
				assert.Equal(n, 401, n.ask("HEAD", target, "Authorization", oci.BasicAuthorization("team", "guess")).Code)
				assert.NotContains(n, n.log.String(), "avoided", "a private repository is no outage")

				n.b.Set(faulty.Status(503))
				assert.Equal(n, 502, n.ask("HEAD", target, "Authorization", theirs).Code)
				require.NotEmpty(n, n.a2.Requests(""))
				for _, request := range n.a2.Requests("") {
					assert.NotContains(n, request.Header, "Authorization")
				}

				n.a2.Set(nil)
				assert.Equal(n, 200, n.ask("HEAD", target).Code, "what is public still fails over")
				n.b.Set(faulty.Status(404))
				n.a2.Set(faulty.Status(503))
				assert.Equal(n, 502, n.ask("HEAD", target).Code, "a 404 must be unanimous")
			})
		})
	}
}

func TestARouteWithALoginOrToAnotherHostAsksForNoSecret(t *testing.T) {
	for _, route := range []string{`"match":"vendor.test"`, `"match":"vendor.test","auth":{"username":"u","password":"old"}`, `"match":"b.test","auth":{"username":"u","password":"old"}`} {
		onNode(t, func(n node) {
			table := tableOf(n, `{"additionalRoutes":[{"scheme":"HTTP","host":"b.test",`+route+`}]}`)
			require.NoError(n, n.proxy.Apply(table))
			n.b.Set(faulty.Basic("team", "theirs"))
			for ns := range table.Hosts {
				answer := n.ask("HEAD", "/v2/app/manifests/v1?ns="+ns, "Authorization", oci.BasicAuthorization("team", "theirs"))
				assert.Equal(n, 502, answer.Code, route)
				assert.Empty(n, answer.Header().Get("Www-Authenticate"))
			}
		})
	}
}

func TestASecretForTheHTTPSPortIsNotSentToTheHTTPOne(t *testing.T) {
	onNode(t, func(n node) {
		const target = "/v2/app/manifests/v1?ns=b.test:443"
		require.NoError(n, n.proxy.Apply(tableOf(n, `{"additionalRoutes":[{"match":"b.test","scheme":"HTTP","host":"b.test"}]}`)))
		assert.Equal(n, 200, n.ask("HEAD", target).Code)
		n.b.Set(faulty.Basic("team", "theirs"))
		answer := n.ask("HEAD", target, "Authorization", oci.BasicAuthorization("team", "theirs"))
		assert.Equal(n, 502, answer.Code)
		assert.Empty(n, answer.Header().Get("Www-Authenticate"))
	})
}

func TestARequestThatOutlivesItsRouteUsesTheNewOne(t *testing.T) {
	onNode(t, func(n node) {
		n.b.Set(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			assert.NoError(n, n.proxy.Apply(tableOf(n, `{"additionalRoutes":[{"match":"vendor.test:8443","scheme":"HTTP","host":"a2.test"}]}`)))
			w.WriteHeader(http.StatusForbidden)
		})
		assert.Equal(n, n.a2.Manifest, n.ask("GET", "/v2/app/manifests/v1?ns=vendor.test:8443").Body.Bytes())
	})
}
