//go:build integration

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/local"
	"example.com/registry/tests/testca"
)

// hiddenHost is a name that only the test's proxy knows. Loopback addresses never go through a proxy.
const hiddenHost = "behind.invalid"

// hideUpstream serves the scene's upstream as hiddenHost, and returns that one's CA and the URL of the proxy to it.
func (s *scene) hideUpstream(t *testing.T) (ca, proxyURL string) {
	front := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: s.upstream.Host})
	front.Transport = testca.Transport([]byte(s.upstream.CA))
	authority := testca.New("hidden")
	tunnel := faulty.Tunnel(map[string]string{hiddenHost + ":443": faulty.ServeTLS(t, authority, front, hiddenHost)})

	secret := rand.Text()
	s.secrets = append(s.secrets, secret)
	password := "$(HOME)#" + secret
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("u:"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnel.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return string(authority.CertPEM), (&url.URL{Scheme: "http", User: url.UserPassword("u", password), Host: proxy.Listener.Addr().String()}).String()
}

func (s *scene) everyProgramUsesTheProxy(t *testing.T) {
	ctx := t.Context()
	ca, proxyURL := s.hideUpstream(t)
	wanted := local.Cached(local.RegistryOf(s.upstream))
	wanted.Proxy.HTTPSProxy = proxyURL
	require.NoError(t, s.Configure(ctx, wanted))
	eventually(t, func(t *assert.CollectT) {
		pods := s.get(ctx, t, "/api/v1/pods")
		for workload, count := range map[string]int{platform.ControllerWorkload: 1, platform.StoreWorkload: len(s.Nodes), "registry-agent-installer": 1} {
			replaced := pods.Get(`items.#(metadata.labels.app=="` + workload + `")#|#(spec.containers.0.env.#(name=="PROXY_REVISION"))#|#(status.conditions.#(type=="Ready").status=="True")#`)
			require.Len(t, replaced.Array(), count, workload)
		}
	})

	t.Log("the probe and the fill")
	listed := s.newImage(t, s.upstream)
	wanted.Primary.Upstream.Host, wanted.Primary.Upstream.CA = hiddenHost, string(testca.New("unrelated").CertPEM)+ca
	wanted.Storage.Source = &v1alpha1.Source{Images: []string{listed.Repository + ":" + listed.Tag}}
	s.configure(t, wanted)
	eventually(t, func(t *assert.CollectT) {
		storage := s.storage(ctx, t)
		require.True(t, storage.Status.AllReplicasFull)
		require.False(t, storage.Spec.NeedSync)
		require.Positive(t, storage.Status.Fill.Total)
		for _, replica := range storage.Status.Replicas {
			require.Equal(t, *storage.Status.Fill, v1alpha1.Fill{Filled: replica.VerifiedDigests, Total: replica.DeclaredDigests})
			require.Equal(t, replica.DeclaredDigests, replica.VerifiedDigests)
		}
	})

	t.Log("the cache")
	require.True(t, s.stored(t, s.requireFreshPull(t)))

	t.Log("the agent")
	route := routeTo("hidden", "hidden.test", s.upstream)
	route.Spec.Upstream.Host, route.Spec.Upstream.CA = hiddenHost, ca
	require.NoError(t, s.Client.Create(ctx, route))
	s.awaitRoutes(t, route.Spec.Match)
	s.requirePull(t, route.Spec.Match, s.newImage(t, s.upstream))
}
