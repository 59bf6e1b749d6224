package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

type served struct {
	address string
	stop    context.CancelFunc
	done    chan error
}

func serve(t *testing.T, ca *testca.Authority, address, source string, drain time.Duration) served {
	t.Helper()
	p := New(Options{})
	require.NoError(t, p.Apply(tableOf(t, fmt.Sprintf(`{"backends":[{"name":"Upstream","host":%q,"path":"/ee","ca":%q}]}`, source, ca.CertPEM))))
	ctx, stop := context.WithCancel(t.Context())
	listener, err := Listen(ctx, address)
	require.NoError(t, err)
	certificate := ca.Server("127.0.0.1").TLS()
	s := served{listener.Addr().String(), stop, make(chan error, 1)}
	go func() { s.done <- p.Serve(ctx, listener, func() *tls.Certificate { return &certificate }, drain) }()
	return s
}

// heldAt makes a registry wait for release after the first bytes of a blob.
func heldAt(registry *faulty.Registry, offset int) (release func()) {
	gate := make(chan struct{})
	registry.Set(faulty.Pace(offset, func(r *http.Request) bool {
		select {
		case <-gate:
			return true
		case <-r.Context().Done():
			return false
		}
	}))
	return func() { close(gate) }
}

func TestASuccessorTakesThePortWhileTransfersDrain(t *testing.T) {
	ca, registry := testca.New("test"), faulty.New(1, 3<<20)
	source := faulty.ServeTLS(t, ca, registry)
	release := heldAt(registry, 1001)
	old := serve(t, ca, "127.0.0.1:0", source, time.Hour)
	client := &http.Client{Transport: testca.Transport(ca.CertPEM)}
	base := "https://" + old.address + "/v2/system/deckhouse/"

	resp, err := client.Get(base + "blobs/" + registry.BlobDigest.String())
	require.NoError(t, err)
	defer func() { assert.NoError(t, resp.Body.Close()) }()
	head := make([]byte, 1001)
	_, err = io.ReadFull(resp.Body, head)
	require.NoError(t, err, "bytes are passed on without waiting for a batch to fill")

	serve(t, ca, old.address, source, time.Hour)
	old.stop()
	require.Eventually(t, func() bool {
		other, err := client.Head(base + "manifests/v1")
		return err == nil && other.Body.Close() == nil && other.StatusCode == 200 && !other.Close
	}, time.Minute, time.Millisecond)
	assert.Empty(t, old.done)

	release()
	rest, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, registry.BlobDigest, registry.BlobDigest.Algorithm().FromBytes(append(head, rest...)))
	assert.NoError(t, <-old.done)
}

func TestDrainingHasALimit(t *testing.T) {
	ca, registry := testca.New("test"), faulty.New(1, 1<<20)
	heldAt(registry, 1000)
	s := serve(t, ca, "127.0.0.1:0", faulty.ServeTLS(t, ca, registry), time.Millisecond)
	resp, err := (&http.Client{Transport: testca.Transport(ca.CertPEM)}).Get("https://" + s.address + "/v2/system/deckhouse/blobs/" + registry.BlobDigest.String())
	require.NoError(t, err)
	s.stop()
	require.NoError(t, <-s.done)
	_, err = io.ReadAll(resp.Body)
	assert.Error(t, err)
	assert.NoError(t, resp.Body.Close())
	_, err = net.Dial("tcp", s.address)
	assert.Error(t, err)
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	ca := testca.New("test")
	s := serve(t, ca, "127.0.0.1:0", faulty.ServeTLS(t, ca, faulty.New(1, 1)), 0)
	resp, err := (&http.Client{Transport: testca.Transport(ca.CertPEM)}).Get("https://" + s.address + "/v2/?" + strings.Repeat("a", maxHeaderBytes+8<<10))
	require.NoError(t, err)
	assert.NoError(t, resp.Body.Close())
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, resp.StatusCode)
}
