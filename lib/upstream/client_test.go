package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

func TestNewNamesWhatIsWrongWithAnEndpoint(t *testing.T) {
	for want, endpoint := range map[string]Endpoint{
		"host must be":   {Host: "https://me:secret@a.test"},
		"neither HTTP":   {Host: "a.test", Scheme: "ftp"},
		"ca holds no PE": {Host: "a.test", CA: "text"},
	} {
		_, err := New(endpoint, Options{})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.Equal(t, "https://registry-1.docker.io", Endpoint{Host: "Docker.io"}.URL())
}

func TestRepliesBecomeKinds(t *testing.T) {
	for name, c := range map[string]struct {
		fault faulty.Fault
		want  error
		wait  time.Duration
	}{
		"404":           {faulty.Status(404), ErrNotFound, 0},
		"403":           {faulty.Status(403), ErrDenied, 0},
		"503":           {faulty.Status(503), ErrUnreachable, 0},
		"429":           {faulty.Status(429), ErrRateLimited, 0},
		"429 seconds":   {faulty.Status(429, "Retry-After", "7"), ErrRateLimited, 7 * time.Second},
		"429 date":      {faulty.Status(429, "Retry-After", "Sat, 01 Jan 2000 00:00:09 GMT"), ErrRateLimited, 9 * time.Second},
		"429 for ever":  {faulty.Status(429, "Retry-After", "99999999"), ErrRateLimited, MaxRetryAfter},
		"web page":      {faulty.Portal, ErrUnreachable, 0},
		"redirect loop": {faulty.Status(302, "Location", "/again"), ErrUnreachable, 0},
		"too large": {func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = io.WriteString(w, `{"schemaVersion":2}`+strings.Repeat(" ", oci.MaxManifestSize))
		}, ErrUnreachable, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				_, err := w.source("a.test", c.fault).client.Resolve(w.Context(), "app", faulty.Tag)
				assert.ErrorIs(w, err, c.want)
				assert.Equal(w, c.wait, RetryAfter(err))
			})
		})
	}
}

func TestManifestIsCheckedAgainstItsDigest(t *testing.T) {
	inWorld(t, func(w world) {
		s := w.source("a.test", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			_, _ = io.WriteString(rw, `{"schemaVersion":2,"mediaType":"application/vnd.example"}`)
		})
		_, err := s.client.Manifest(w.Context(), "app", s.ManifestDigest.String())
		assert.ErrorContains(w, err, "does not match its digest")

		described, err := s.client.Resolve(w.Context(), "app", faulty.Tag)
		require.NoError(w, err, "a registry that sends no headers still works")
		assert.Equal(w, "application/vnd.example", described.MediaType)
		assert.Equal(w, digest.FromString(`{"schemaVersion":2,"mediaType":"application/vnd.example"}`), described.Digest)

		before := len(s.Requests(""))
		_, err = s.client.Manifest(w.Context(), "../other", faulty.Tag)
		assert.ErrorIs(w, err, ErrNotFound)
		assert.Len(w, s.Requests(""), before)
	})
}

func TestPing(t *testing.T) {
	inWorld(t, func(w world) {
		assert.NoError(w, w.source("open.test", nil).client.Ping(w.Context()))
		assert.NoError(w, w.source("closed.test", faulty.Basic("a", "b")).client.Ping(w.Context()))
		assert.ErrorIs(w, w.source("mute.test", faulty.Status(401)).client.Ping(w.Context()), ErrUnreachable)
		assert.ErrorIs(w, w.source("web.test", faulty.Status(404)).client.Ping(w.Context()), ErrUnreachable)
	})
}

func TestTheWaitForAReplyDependsOnSignsOfLife(t *testing.T) {
	for name, c := range map[string]struct {
		fault faulty.Fault
		took  time.Duration
		want  error
	}{
		"silent":        {faulty.Silent, DefaultHeaderTimeout, ErrUnreachable},
		"busy":          {faulty.Busy(time.Minute), time.Minute, nil},
		"busy for ever": {faulty.Busy(time.Hour), DefaultBusyTimeout, ErrUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				started := time.Now()
				_, err := w.source("a.test", c.fault).client.Resolve(w.Context(), "app", faulty.Tag)
				assert.ErrorIs(w, err, c.want)
				assert.Equal(w, c.took, time.Since(started))
			})
		})
	}
}

func TestTagsFollowEveryPageOrFail(t *testing.T) {
	inWorld(t, func(w world) {
		var missingFrom, step atomic.Int32
		missingFrom.Store(999)
		step.Store(50)
		s := w.source("a.test", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
			from, _ := strconv.Atoi(r.URL.Query().Get("last"))
			if from >= int(missingFrom.Load()) {
				rw.WriteHeader(404)
				return
			}
			if from < 200 {
				rw.Header().Set("Link", fmt.Sprintf(`<http://inner.test%s?last=%d>; rel="next"`, r.URL.Path, from+int(step.Load())))
			}
			var page struct{ Tags []string }
			for i := range 50 {
				page.Tags = append(page.Tags, strconv.Itoa(from+i))
			}
			assert.NoError(w, json.NewEncoder(rw).Encode(page))
		})
		tags, err := s.client.Tags(w.Context(), "app")
		require.NoError(w, err)
		assert.Len(w, tags, 250)

		missingFrom.Store(100)
		tags, err = s.client.Tags(w.Context(), "app")
		assert.ErrorIs(w, err, ErrUnreachable)
		assert.Nil(w, tags)

		step.Store(0)
		_, err = s.client.Tags(w.Context(), "app")
		assert.ErrorContains(w, err, "does not end")
	})
}

func TestRangesAreExactWhateverTheSourceDoes(t *testing.T) {
	fromTheStart := func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		r.Header.Set("Range", "bytes=0-")
		sound.ServeHTTP(w, r)
	}
	for _, fault := range []faulty.Fault{nil, faulty.IgnoreRange, fromTheStart} {
		inWorld(t, func(w world) {
			s := w.source("a.test", fault)
			for part, want := range map[oci.Range][]byte{
				{Offset: 7}: s.Blob[7:], {Offset: 7, Length: 3}: s.Blob[7:10], {Length: 1}: s.Blob[:1], {Offset: -5}: s.Blob[blobSize-5:],
			} {
				data, err := w.read(s.client, s.BlobDigest, part)
				require.NoError(w, err)
				assert.Equal(w, want, data, part)
			}
			_, err := w.read(s.client, s.BlobDigest, oci.Range{Offset: blobSize})
			assert.ErrorIs(w, err, ErrRange)

			s.Set(faulty.Status(206, "Content-Range", "bytes 9-99999/100000"))
			_, err = w.read(s.client, s.BlobDigest, oci.Range{Offset: 7})
			assert.ErrorContains(w, err, "starts at byte 9")
		})
	}
}

func TestPrivateCAAndConnectionReuse(t *testing.T) {
	ca, other := testca.New("upstream"), testca.New("other")
	registry := faulty.New(1, blobSize)
	host := faulty.ServeTLS(t, ca, registry)
	client, err := New(Endpoint{Host: host, CA: string(other.CertPEM) + string(ca.CertPEM)}, Options{})
	require.NoError(t, err)
	for range 3 {
		world{T: t}.pull(client, source{Registry: registry})
	}
	connections := map[string]bool{}
	for _, request := range registry.Requests("") {
		connections[request.RemoteAddr] = true
		assert.Equal(t, "HTTP/1.1", request.Proto)
	}
	assert.Len(t, connections, 1)

	client, err = New(Endpoint{Host: host}, Options{})
	require.NoError(t, err)
	assert.ErrorContains(t, client.Ping(t.Context()), "unknown authority")
}

func TestCredentialsStayOffAPlainTokenService(t *testing.T) {
	ca, registry, tokens := testca.New("upstream"), faulty.New(1, 1), faulty.New(1, 1)
	plain := httptest.NewServer(tokens)
	t.Cleanup(plain.Close)
	registry.Set(faulty.Status(401, "Www-Authenticate", `Bearer realm="`+plain.URL+`"`))
	client, err := New(Endpoint{Host: faulty.ServeTLS(t, ca, registry), CA: string(ca.CertPEM), Username: "me", Password: "secret"}, Options{})
	require.NoError(t, err)
	_, err = client.Tags(t.Context(), "app")
	assert.ErrorContains(t, err, "is not HTTPS")
	assert.Empty(t, tokens.Requests(""))
}

func TestOnlyOutsideRegistriesGoThroughTheProxy(t *testing.T) {
	ca := testca.New("upstream")
	host := faulty.ServeTLS(t, ca, faulty.New(1, 1), "behind.test")
	forward := httptest.NewServer(faulty.Tunnel(map[string]string{"behind.test:443": host}))
	t.Cleanup(forward.Close)
	options := Options{
		Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(forward.URL) },
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != forward.Listener.Addr().String() {
				return nil, errors.New("dialled directly")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	client, err := New(Endpoint{Host: "behind.test", CA: string(ca.CertPEM)}, options)
	require.NoError(t, err)
	assert.NoError(t, client.Ping(t.Context()))
	client.Close()
	replica, err := New(Endpoint{Host: "behind.test", CA: string(ca.CertPEM), Direct: true}, options)
	require.NoError(t, err)
	assert.ErrorContains(t, replica.Ping(t.Context()), "dialled directly")
}
