package upstream

import (
	"io"
	"net/http"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

// These are registries that containerd pulls from by itself, and so must work through the agent.

func TestARegistryThatDoesNotAllowHead(t *testing.T) {
	inWorld(t, func(w world) {
		s := w.source("a.test", func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
			if r.Method == http.MethodHead {
				rw.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			sound.ServeHTTP(rw, r)
		})
		described, err := s.client.Resolve(w.Context(), "app", faulty.Tag)
		require.NoError(w, err)
		assert.Equal(w, s.ManifestDigest, described.Digest)
	})
}

func TestAnIndexThatStatesNoMediaType(t *testing.T) {
	inWorld(t, func(w world) {
		const index = `{"schemaVersion":2,"manifests":[]}`
		s := w.source("a.test", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(rw, index) })
		described, err := s.client.Resolve(w.Context(), "app", faulty.Tag)
		require.NoError(w, err)
		assert.Equal(w, ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: digest.FromString(index), Size: int64(len(index))}, described)
	})
}

func TestARedirectToARegistryThatWantsAnAnonymousToken(t *testing.T) {
	inWorld(t, func(w world) {
		hub := w.source("hub.test", func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
			switch {
			case r.URL.Path == "/token":
				assert.Empty(w, r.Header.Get("Authorization"))
				assert.Equal(w, "repository:project/app:pull", r.URL.Query().Get("scope"))
				_, _ = io.WriteString(rw, `{"token":"guest","expires_in":99999999999}`)
			case r.Header.Get("Authorization") == "Bearer guest":
				sound.ServeHTTP(rw, r)
			default:
				faulty.Status(401, "Www-Authenticate", `Bearer realm="/token",scope="repository:project/app:pull"`)(rw, r, sound)
			}
		})
		front := w.sourceAt(Endpoint{Host: "project.test", Username: "me", Password: "secret"}, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
			faulty.Basic("me", "secret")(rw, r, http.RedirectHandler("http://hub.test"+r.URL.Path, http.StatusTemporaryRedirect))
		})
		w.pull(front.client, hub)
	})
}

func TestATokenServiceUnderTheEndpointsPrivateCA(t *testing.T) {
	ca, registry := testca.New("upstream"), faulty.New(1, 1)
	tokens := faulty.ServeTLS(t, ca, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"token":"t"}`) }))
	registry.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if r.Header.Get("Authorization") != "Bearer t" {
			faulty.Status(401, "Www-Authenticate", `Bearer realm="https://`+tokens+`"`)(w, r, sound)
			return
		}
		sound.ServeHTTP(w, r)
	})
	client, err := New(Endpoint{Host: faulty.ServeTLS(t, ca, registry), CA: string(testca.New("other").CertPEM) + string(ca.CertPEM)}, Options{})
	require.NoError(t, err)
	world{T: t}.pull(client, source{Registry: registry})
}
