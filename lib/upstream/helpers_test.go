package upstream

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
)

const blobSize = 100_000

// world is a network in memory under virtual time, so tests run with the production timeouts.
type world struct {
	*testing.T
	network *faulty.Network
}

func inWorld(t *testing.T, test func(w world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(world{t, faulty.NewNetwork(t)}) })
}

type source struct {
	*faulty.Registry
	client *Client
	stop   func()
}

func (w world) source(host string, fault faulty.Fault) source {
	return w.sourceAt(Endpoint{Host: host}, fault)
}

func (w world) sourceAt(endpoint Endpoint, fault faulty.Fault) source {
	registry := faulty.New(1, blobSize)
	registry.Set(fault)
	endpoint.Scheme = "HTTP"
	client, err := New(endpoint, Options{Dial: w.network.Dial})
	require.NoError(w, err)
	return source{registry, client, w.network.Serve(endpoint.Host+":80", registry)}
}

// inOrder gives each source a tier of its own.
func inOrder(options GroupOptions, sources ...source) *Group {
	var tiers [][]*Client
	for _, s := range sources {
		tiers = append(tiers, []*Client{s.client})
	}
	return NewGroup(tiers, options)
}

func (w world) read(from Source, dgst digest.Digest, part oci.Range) ([]byte, error) {
	blob, err := from.Blob(w.Context(), "app", dgst, part)
	if err != nil {
		return nil, err
	}
	defer closeBody(blob)
	return io.ReadAll(blob)
}

// pull fetches the manifest and the blob, and returns the virtual time that it took.
func (w world) pull(from Source, like source) time.Duration {
	w.Helper()
	started := time.Now()
	manifest, err := from.Manifest(w.Context(), "app", faulty.Tag)
	require.NoError(w, err)
	require.Equal(w, like.Manifest, manifest.Body)
	data, err := w.read(from, like.BlobDigest, oci.Range{})
	require.NoError(w, err)
	require.Equal(w, like.BlobDigest, digest.FromBytes(data))
	return time.Since(started)
}
