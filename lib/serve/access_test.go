package serve_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/testca"
)

func TestWhoMayDoWhat(t *testing.T) {
	peer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	r := replica.Start(t, replica.Options{Serve: serve.Options{Peer: peer}})
	r.Config.Token = "token"
	r.Server.Configure(r.Config)
	img := storetest.New("a").Push(t, r.Store, repo, "v1")
	for _, c := range []struct {
		host, method, path string
		// For the read account or the token, the push account and the sync account.
		want [3]int
	}{
		{r.ReadHost, http.MethodGet, "/v2/", [3]int{200, 200, 200}},
		{r.ReadHost, http.MethodGet, base + "/manifests/v1", [3]int{200, 200, 200}},
		{r.ReadHost, http.MethodGet, "/v2/_catalog", [3]int{200, 403, 200}},
		{r.ReadHost, http.MethodGet, serve.PeerPrefix + "inventory", [3]int{403, 403, 204}},
		{r.ReadHost, http.MethodPost, base + "/blobs/uploads/", [3]int{405, 405, 405}},
		{r.ReadHost, http.MethodPut, base + "/manifests/v2", [3]int{405, 405, 405}},
		{r.ReadHost, http.MethodDelete, base + "/manifests/v1", [3]int{405, 405, 405}},
		{r.WriteHost, http.MethodGet, serve.PeerPrefix + "inventory", [3]int{404, 404, 404}},
		{r.WriteHost, http.MethodGet, "/v2/_catalog", [3]int{403, 403, 200}},
		{r.WriteHost, http.MethodPost, base + "/blobs/uploads/", [3]int{403, 202, 202}},
		{r.WriteHost, http.MethodPost, base + "-x/blobs/uploads/", [3]int{403, 403, 403}},
		{r.WriteHost, http.MethodDelete, base + "/blobs/" + string(img.Layer()), [3]int{403, 403, 405}},
		{r.WriteHost, http.MethodDelete, base + "/manifests/v1", [3]int{403, 403, 202}},
	} {
		nobody := client{t, r.Transport, c.host, ""}
		for _, stranger := range []client{nobody, nobody.as(platform.ReadAccount, ""), nobody.as(platform.PushAccount, replica.ReadPassword), {t, r.Transport, c.host, "Bearer "}} {
			refused := stranger.do(c.method, c.path, nil)
			refused.refuses(http.StatusUnauthorized, oci.Unauthorized)
			assert.Equal(t, `Basic realm="registry"`, refused.header.Get("Www-Authenticate"))
		}
		assert.Equal(t, c.want[0], client{t, r.Transport, c.host, "bearer token"}.do(c.method, c.path, nil).status, c)
		for i, account := range []client{nobody.as(platform.ReadAccount, replica.ReadPassword), nobody.as(platform.PushAccount, replica.PushPassword), nobody.asSync()} {
			assert.Equal(t, c.want[i], account.do(c.method, c.path, nil).status, c)
		}
	}
}

func TestWriteListenerWantsOurClientCertificate(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	for _, certificates := range [][]tls.Certificate{nil, {testca.New("other").Client("pusher").TLS()}} {
		c := pusher(t, r)
		c.transport = testca.Transport(r.CA.CertPEM, certificates...)
		resp, err := c.open(http.MethodGet, "/v2/", nil)
		if !assert.Error(t, err) {
			require.NoError(t, resp.Body.Close())
		}
	}
}

func TestCredentialsAndCertificateChangeDuringAPull(t *testing.T) {
	var clock storetest.Clock
	r := replica.Start(t, replica.Options{Store: store.Options{Now: clock.Now}})
	layer := storetest.Bytes("layer", 16<<20)
	img := storetest.New("a", layer).Push(t, r.Store, repo, "v1")
	old := reader(t, r)
	running, err := old.open(http.MethodGet, base+"/blobs/"+string(img.Layer()), nil)
	require.NoError(t, err)

	ca := testca.New("renewed")
	r.Config.ReadPassword, r.Config.Certificate = `[new: "pass#word`, new(ca.Server("127.0.0.1").TLS())
	r.Server.Configure(r.Config)
	transport := testca.Transport(ca.CertPEM)
	defer transport.CloseIdleConnections()
	old.transport = transport
	renewed := old.as(platform.ReadAccount, r.Config.ReadPassword)
	renewed.get("/v2/").is(http.StatusOK)
	clock.Advance(serve.PasswordGrace - 1)
	r.Server.Configure(r.Config)
	old.get("/v2/").is(http.StatusOK)
	clock.Advance(1)
	old.get("/v2/").is(http.StatusUnauthorized)
	renewed.get("/v2/").is(http.StatusOK)

	got, err := io.ReadAll(running.Body)
	require.NoError(t, err)
	require.NoError(t, running.Body.Close())
	assert.True(t, bytes.Equal(layer, got))
}
