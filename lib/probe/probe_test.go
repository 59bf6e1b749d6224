package probe_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/settings"
)

// serve answers like a registry with one image and release channel under /ee, and an empty one under /bare.
func serve(t *testing.T, bearer bool) v1alpha1.Registry {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch path := r.URL.Path; {
		case path == "/token" && password == "right-secret":
			_, _ = fmt.Fprint(w, `{"access_token": "t"}`)
		case bearer && r.Header.Get("Authorization") != "Bearer t":
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !bearer && password != "right-secret":
			w.Header().Set("WWW-Authenticate", `Basic realm="r"`)
			w.WriteHeader(http.StatusUnauthorized)
		case path == "/v2/":
		case path == "/v2/ee/release-channel/tags/list":
			_, _ = fmt.Fprint(w, `{"tags": ["stable"]}`)
		case path == "/v2/bare/release-channel/tags/list":
			_, _ = fmt.Fprint(w, `{"tags": null}`)
		case path == "/v2/ee/app/manifests/1":
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Docker-Content-Digest", digest.FromString("{}").String())
			_, _ = fmt.Fprint(w, "{}")
		case strings.HasPrefix(path, "/v2/broken/"):
			w.WriteHeader(http.StatusBadGateway)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return v1alpha1.Registry{Address: v1alpha1.Address{Host: server.Listener.Addr().String(), Scheme: v1alpha1.SchemeHTTPS, CA: string(ca)}}
}

func TestATrialGoesThroughTheGivenProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "registry.invalid" || r.Header.Get("Proxy-Authorization") != "Basic dTpyaWdodA==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
	}))
	defer proxy.Close()
	reach := func(password string) string {
		registry := v1alpha1.Registry{Address: v1alpha1.Address{Host: "registry.invalid", Scheme: v1alpha1.SchemeHTTP}}
		run := probe.Through(settings.Proxy{HTTPProxy: "http://u:" + password + "@" + proxy.Listener.Addr().String()})
		return probe.ProxyTrial{Asked: &registry}.Try(t.Context(), nil, run, nil)
	}
	require.Empty(t, reach("right"))
	failure := reach("wrong-secret")
	require.Contains(t, failure, "407")
	require.NotContains(t, failure, "-secret")
}

func TestRun(t *testing.T) {
	channel, images := probe.Sentinel{ReleaseChannel: true}, probe.Sentinel{Images: []string{"gone:1", "app:1"}}
	onlyPushed := probe.Sentinel{Images: []string{"gone:1"}, PathKnown: true}
	for _, bearer := range []bool{false, true} {
		registry := serve(t, bearer)
		for _, test := range []struct {
			path, password string
			sentinel       probe.Sentinel
			want           string
		}{
			{"/ee", "right-secret", channel, v1alpha1.ReasonProbed},
			{"/ee", "right-secret", images, v1alpha1.ReasonProbed},
			{"/ee", "right-secret", onlyPushed, v1alpha1.ReasonProbed},
			{"/any", "right-secret", probe.Sentinel{}, v1alpha1.ReasonProbed},
			{"/ee", "wrong-secret", channel, v1alpha1.ReasonAuthFailed},
			{"/ee", "wrong-secret", images, v1alpha1.ReasonAuthFailed},
			{"/ee", "wrong-secret", onlyPushed, v1alpha1.ReasonAuthFailed},
			{"/ee", "wrong-secret", probe.Sentinel{}, v1alpha1.ReasonAuthFailed},
			{"/ee", "", probe.Sentinel{}, v1alpha1.ReasonAuthFailed},
			{"/ee", "", probe.Sentinel{Anonymous: true}, v1alpha1.ReasonProbed},
			{"/ee", "", probe.Sentinel{Anonymous: true, Images: images.Images}, v1alpha1.ReasonAuthFailed},
			{"/ce", "right-secret", channel, v1alpha1.ReasonSentinelMissing},
			{"/bare", "right-secret", channel, v1alpha1.ReasonSentinelMissing},
			{"/ce", "right-secret", images, v1alpha1.ReasonSentinelMissing},
			{"/broken", "right-secret", channel, v1alpha1.ReasonUnreachable},
		} {
			registry.Path, registry.Auth = test.path, nil
			if test.password != "" {
				registry.Auth = &v1alpha1.Credentials{Username: "u", Password: test.password}
			}
			reason, message := probe.Run(t.Context(), registry, test.sentinel)
			require.Equal(t, test.want, reason, "bearer %t, %+v: %s", bearer, test, message)
			require.NotContains(t, message, "-secret")
		}

		registry.CA = ""
		reason, message := probe.Run(t.Context(), registry, channel)
		require.Equal(t, v1alpha1.ReasonUnreachable, reason)
		require.Contains(t, message, "certificate")
	}
}
