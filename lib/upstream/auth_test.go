package upstream

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
)

const awkwardPassword = `[{a:b"c #d`

// bearer guards a registry with tokens that live five seconds, whatever the reply says of them.
func bearer(w world, stated string) (guard faulty.Fault, issued *atomic.Int32) {
	issued = new(atomic.Int32)
	w.network.Serve("auth.test:80", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != awkwardPassword {
			oci.WriteError(rw, oci.Errorf(oci.Unauthorized, "wrong password %s", password))
			return
		}
		assert.Equal(w, "scope=repository%3Abase%2Fapp%3Apull&service=a%2Cb", r.URL.RawQuery)
		issued.Add(1)
		time.Sleep(time.Millisecond)
		_, _ = fmt.Fprintf(rw, `{"access_token":"%d"%s}`, time.Now().Add(5*time.Second).Unix(), stated)
	}))
	return func(rw http.ResponseWriter, r *http.Request, sound http.Handler) {
		if expiry, _ := strconv.ParseInt(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), 10, 64); time.Now().Unix() >= expiry {
			sound = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				faulty.Status(401, "Www-Authenticate", `Bearer realm="http://auth.test/token",service="a,b"`)(rw, r, nil)
			})
		}
		sound.ServeHTTP(rw, r)
	}, issued
}

func TestBasicSendsThePasswordByteForByteAndIsChallengedOnce(t *testing.T) {
	inWorld(t, func(w world) {
		username, password, err := oci.DecodeLogin(base64.StdEncoding.EncodeToString([]byte("me:"+awkwardPassword)) + "\n")
		require.NoError(w, err)
		s := w.sourceAt(Endpoint{Host: "a.test", Username: username, Password: password}, faulty.Basic("me", awkwardPassword))
		w.pull(s.client, s)
		assert.Len(w, s.Requests(""), 3)
	})
}

func TestEmptyCredentialsAreNone(t *testing.T) {
	inWorld(t, func(w world) {
		username, password, err := oci.DecodeLogin("Og==")
		require.NoError(w, err)
		s := w.sourceAt(Endpoint{Host: "a.test", Username: username, Password: password}, faulty.Basic("me", "secret"))
		_, err = s.client.Resolve(w.Context(), "app", faulty.Tag)
		require.ErrorIs(w, err, ErrDenied)
		require.Len(w, s.Requests(""), 1)
		assert.NotContains(w, s.Requests("")[0].Header, "Authorization")
	})
}

func TestAnExpiredTokenIsRenewedOnceForAllRequests(t *testing.T) {
	for name, stated := range map[string]string{"life stated": `,"expires_in":5`, "life overstated": ""} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				guard, issued := bearer(w, stated)
				s := w.sourceAt(Endpoint{Host: "a.test", Path: "/base/", Username: "me", Password: awkwardPassword}, guard)
				for round := range 3 {
					var requests sync.WaitGroup
					for range 20 {
						requests.Go(func() {
							_, err := s.client.Resolve(w.Context(), "app", faulty.Tag)
							assert.NoError(w, err)
						})
					}
					requests.Wait()
					assert.EqualValues(w, round+1, issued.Load())
					time.Sleep(6 * time.Second)
				}
			})
		})
	}
}

func TestTokenServiceFailures(t *testing.T) {
	inWorld(t, func(w world) {
		guard, _ := bearer(w, "")
		s := w.sourceAt(Endpoint{Host: "a.test", Path: "base", Username: "me", Password: "old-secret"}, guard)
		_, err := s.client.Resolve(w.Context(), "app", faulty.Tag)
		assert.EqualError(w, err, "a.test/base: credentials refused: token service: 401 Unauthorized (UNAUTHORIZED) from auth.test")

		w.network.Serve("auth.test:80", http.NotFoundHandler())
		s.client.Close()
		_, err = s.client.Resolve(w.Context(), "app", faulty.Tag)
		assert.ErrorIs(w, err, ErrUnreachable, "a missing token service is not a missing image")
	})
}

func TestCredentialsDoNotFollowARedirectElsewhere(t *testing.T) {
	for _, elsewhere := range []string{"cdn.test:80", "blobs.a.test:80", "a.test:8080"} {
		inWorld(t, func(w world) {
			storage := faulty.New(1, blobSize)
			w.network.Serve(elsewhere, storage)
			s := w.sourceAt(Endpoint{Host: "a.test", Username: "me", Password: "secret"}, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
				faulty.Basic("me", "secret")(rw, r, http.RedirectHandler("http://"+elsewhere+r.URL.Path+"?signature=secret", http.StatusTemporaryRedirect))
			})
			data, err := w.read(s.client, s.BlobDigest, oci.Range{Offset: 10})
			require.NoError(w, err)
			assert.Equal(w, s.Blob[10:], data)

			storage.Set(faulty.Status(401, "Www-Authenticate", `Bearer realm="http://`+elsewhere+`/steal"`))
			_, err = w.read(s.client, s.BlobDigest, oci.Range{})
			require.Error(w, err)
			assert.NotContains(w, err.Error(), "secret")
			require.Len(w, storage.Requests("/steal"), 1)
			assert.Equal(w, "bytes=10-", storage.Requests("")[0].Header.Get("Range"))
			for _, request := range storage.Requests("") {
				assert.Empty(w, request.Header.Get("Authorization")+request.Referer())
			}
		})
	}
}

func TestParseChallenges(t *testing.T) {
	for header, want := range map[string]challenge{
		``:                {},
		`Negotiate abc==`: {},
		`BASIC`:           {scheme: "basic"},
		`Basic realm="x, y", bearer Realm="https://t/\"",service=s , scope="repository:a:pull,push repository:b:pull"`: {
			scheme: "bearer", realm: `https://t/"`, service: "s", scope: "repository:a:pull,push repository:b:pull",
		},
		`Bearer realm = "r", Basic realm="other"`: {scheme: "bearer", realm: "r"},
	} {
		assert.Equal(t, want, parseChallenges([]string{header}), header)
	}
}
