package watch

import (
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

func TestARenewedIdentityIsUsedAndAnOutageMakesNoNewClients(t *testing.T) {
	ca, base := testca.New("cluster"), filepath.Join(t.TempDir(), "kubelet")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.PeerCertificates[0].Subject.CommonName != "renewed" || r.Header.Get("Authorization") != "Bearer renewed" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server("127.0.0.1").TLS()}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	require.NoError(t, ca.Client("expired").Write(base))
	token := "expired"
	api := NewAPI(func() (*rest.Config, error) {
		return &rest.Config{Host: server.URL, BearerToken: token, Proxy: noProxy,
			TLSClientConfig: rest.TLSClientConfig{CAData: ca.CertPEM, CertFile: base + ".crt", KeyFile: base + ".key"}}, nil
	})
	patch := func() error { return api.Patch(t.Context(), "/x", types.MergePatchType, nil) }

	require.Error(t, patch())
	first := api.client
	require.Error(t, patch())
	assert.Same(t, first, api.client, "each client would leave goroutines behind")
	token = "renewed"
	require.Error(t, patch())
	require.NoError(t, ca.Client("renewed").Write(base))
	require.Eventually(t, func() bool { return patch() == nil }, time.Minute, 50*time.Millisecond)
}

func TestANewCAInTheSameFileIsTrusted(t *testing.T) {
	ca, file := testca.New("new"), filepath.Join(t.TempDir(), "ca.crt")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server("127.0.0.1").TLS()}}
	server.StartTLS()
	t.Cleanup(server.Close)
	api := NewAPI(func() (*rest.Config, error) {
		return &rest.Config{Host: server.URL, Proxy: noProxy, TLSClientConfig: rest.TLSClientConfig{CAFile: file}}, nil
	})

	require.NoError(t, os.WriteFile(file, testca.New("old").CertPEM, 0o600))
	require.ErrorContains(t, api.Patch(t.Context(), "/x", types.MergePatchType, nil), "unknown authority")
	require.NoError(t, os.WriteFile(file, ca.CertPEM, 0o600))
	assert.NoError(t, api.Patch(t.Context(), "/x", types.MergePatchType, nil))
}

func TestAThrottledWatchWaitsAsToldAndListsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, asked := faulty.NewNetwork(t), make(chan string)
		network.Serve("api.test:80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked <- r.URL.Query().Get("resourceVersion")
			if !r.URL.Query().Has("watch") {
				_, _ = io.WriteString(w, `{"metadata":{"resourceVersion":"5"}}`)
				return
			}
			w.Header().Set("Retry-After", "20")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		}))
		transport := &http.Transport{DialContext: network.Dial}
		api := NewAPI(func() (*rest.Config, error) { return &rest.Config{Host: "http://api.test", Transport: transport}, nil })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go Object[Secret]{API: api, Path: SecretsPath("ns"), Name: "one"}.Run(ctx, func(e Event[Secret]) { assert.NoError(t, e.Err) })

		assert.Equal(t, []string{"", "5"}, []string{<-asked, <-asked})
		refused := time.Now()
		assert.Equal(t, "5", <-asked)
		assert.Greater(t, time.Since(refused), 20*time.Second)
	})
}

func TestNodesDoNotComeBackTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 200
		started, tries := time.Now(), make(chan time.Duration, 100*nodes)
		ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
		defer stop()
		var running sync.WaitGroup
		for range nodes {
			api := NewAPI(func() (*rest.Config, error) { return nil, io.EOF })
			running.Go(func() { Object[Secret]{API: api}.Run(ctx, func(Event[Secret]) { tries <- time.Since(started) }) })
		}
		running.Wait()
		close(tries)
		perSecond := map[time.Duration]int{}
		for at := range tries {
			if at > time.Minute {
				perSecond[at.Truncate(time.Second)]++
			}
		}
		require.NotEmpty(t, perSecond)
		assert.Less(t, slices.Max(slices.Collect(maps.Values(perSecond))), nodes/2)
	})
}
