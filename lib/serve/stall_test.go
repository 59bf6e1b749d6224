package serve_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/testca"
)

// pipes is a listener of connections in memory, on which virtual time can pass.
type pipes struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.accepted:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

// inMemory serves the write listener, which also serves reads, and reports each request's end.
func inMemory(t *testing.T) (client, *store.Store, <-chan serve.Event) {
	s, ca := storetest.Open(t, store.Options{}), testca.New("store")
	events := make(chan serve.Event, 10)
	server := serve.New(serve.Options{Store: s, Cache: cache.New(s, cache.Options{}), Observe: func(e serve.Event) { events <- e }})
	server.Configure(replica.Config(ca.Server("store").TLS(), ca.CertPEM))
	listener := &pipes{accepted: make(chan net.Conn), closed: make(chan struct{})}
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, server.Serve(t.Context(), serve.Write, listener)) })
	transport := testca.Transport(ca.CertPEM, ca.Client("pusher").TLS())
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener.accepted <- far
		return near, nil
	}
	t.Cleanup(func() {
		serving.Wait()
		transport.CloseIdleConnections()
		// The goodbyes of TLS wait for a reader on a pipe.
		time.Sleep(time.Hour)
	})
	return client{t, transport, "store", ""}.asSync(), s, events
}

// trickle reads a little at a time, with long pauses.
type trickle struct{ io.Reader }

func (r trickle) Read(p []byte) (int, error) {
	time.Sleep(serve.DefaultStallTimeout / 12)
	return r.Reader.Read(p[:min(len(p), 16<<10)])
}

func TestSlowTransfersFinishHoweverLongTheyTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := inMemory(t)
		blob, began := storetest.Bytes("a", 1<<20), time.Now()
		path := c.stream(http.MethodPost, base+"/blobs/uploads/?digest="+string(digest.FromBytes(blob)), trickle{bytes.NewReader(blob)}).
			is(http.StatusCreated).header.Get("Location")
		resp, err := c.open(http.MethodGet, path, nil)
		require.NoError(t, err)
		got, err := io.ReadAll(trickle{resp.Body})
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.True(t, bytes.Equal(blob, got))
		assert.Greater(t, time.Since(began), 10*time.Minute)
	})
}

func TestStalledTransfersAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, s, events := inMemory(t)
		img := storetest.New("a", storetest.Bytes("a", 1<<20)).Push(t, s, repo, "")
		resp, err := c.open(http.MethodGet, base+"/blobs/"+string(img.Layer()), nil)
		require.NoError(t, err)
		began := time.Now()
		assert.True(t, (<-events).Broken)
		assert.LessOrEqual(t, time.Since(began), 2*serve.DefaultStallTimeout)
		require.NoError(t, resp.Body.Close())

		silent, sender := io.Pipe()
		time.AfterFunc(time.Hour, func() { assert.NoError(t, sender.Close()) })
		upload := c.startUpload()
		began = time.Now()
		c.stream(http.MethodPatch, upload, silent).refuses(http.StatusBadRequest, oci.BlobUploadInvalid)
		assert.LessOrEqual(t, time.Since(began), 2*serve.DefaultStallTimeout)
	})
}
