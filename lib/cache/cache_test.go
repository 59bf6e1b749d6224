package cache_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

const (
	repo = platform.InClusterPath
	mib  = 1 << 20
)

// origin is an upstream that counts requests and can be made to misbehave.
type origin struct {
	*replica.Replica
	endpoint upstream.Endpoint
	requests atomic.Int32
	blobGets atomic.Int32
	// isReplica says that it stands in for a leader.
	isReplica atomic.Bool
	fault     atomic.Pointer[fault]
}

type fault func(w http.ResponseWriter, r *http.Request, normal http.Handler)

func newOrigin(t *testing.T) *origin {
	o := &origin{Replica: replica.Start(t, replica.Options{})}
	normal := o.Server.Handler(serve.Read)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			o.blobGets.Add(1)
		}
		assert.True(t, o.isReplica.Load() || r.Header.Get(cache.ReachHeader) == "", "our header is for replicas only")
		r.SetBasicAuth(platform.ReadAccount, replica.ReadPassword)
		if misbehave := o.fault.Load(); misbehave != nil {
			(*misbehave)(w, r, normal)
			return
		}
		normal.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	o.endpoint = upstream.Endpoint{Scheme: "http", Host: server.Listener.Addr().String(), Path: repo}
	return o
}

func (o *origin) misbehave(f fault) { o.fault.Store(&f) }

func (o *origin) answer(status int) {
	o.misbehave(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) })
}

// filter passes each write of a reply through a function.
type filter struct {
	http.ResponseWriter
	write func([]byte) []byte
}

func (f filter) Write(p []byte) (int, error) { return f.ResponseWriter.Write(f.write(p)) }

func (f filter) Unwrap() http.ResponseWriter { return f.ResponseWriter }

// node is a replica with a client of its read listener.
type node struct {
	*replica.Replica
	t      *testing.T
	client *upstream.Client
}

func newNode(t *testing.T, opts store.Options, from ...upstream.Endpoint) node {
	n := node{Replica: replica.Start(t, replica.Options{Store: opts}), t: t}
	if len(from) > 0 {
		n.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, from...)})
	}
	var err error
	n.client, err = upstream.New(n.Endpoint(), upstream.Options{HeaderTimeout: time.Minute, StallTimeout: time.Minute})
	require.NoError(t, err)
	t.Cleanup(n.client.Close)
	return n
}

func (n node) resolve(tag string) digest.Digest {
	n.t.Helper()
	got, err := n.client.Resolve(n.t.Context(), "", tag)
	require.NoError(n.t, err)
	return got.Digest
}

func (n node) blob(repository string, dgst digest.Digest) ([]byte, error) {
	blob, err := n.client.Blob(n.t.Context(), repository, dgst, oci.Range{})
	if err != nil {
		return nil, err
	}
	defer func() { assert.NoError(n.t, blob.Close()) }()
	return io.ReadAll(blob)
}

func (n node) pull(img storetest.Image, repository, reference string) {
	n.t.Helper()
	got, err := n.client.Manifest(n.t.Context(), repository, reference)
	require.NoError(n.t, err)
	require.Equal(n.t, string(img.Body), string(got.Body))
	require.Equal(n.t, img.MediaType, got.MediaType)
	for _, child := range img.Children {
		n.pull(child, repository, string(child.Digest))
	}
	for _, want := range img.Blobs {
		got, err := n.blob(repository, digest.FromBytes(want))
		require.NoError(n.t, err)
		require.True(n.t, bytes.Equal(want, got))
	}
}

func TestCachedImageOutlivesItsUpstream(t *testing.T) {
	var clock storetest.Clock
	o, spaced := newOrigin(t), storetest.New("spaced")
	spaced.MediaType = manifest.DockerImage
	spaced.Body = bytes.ReplaceAll(bytes.Replace(spaced.Body, []byte(manifest.OCIImage), []byte(manifest.DockerImage), 1), []byte(","), []byte(" ,\r\n\t"))
	spaced.Digest = digest.FromBytes(spaced.Body)
	img := storetest.Index(spaced, storetest.New("other platform")).Push(t, o.Store, repo, "v1")
	n := newNode(t, store.Options{Now: clock.Now}, o.endpoint)
	n.pull(img, "", "v1")
	require.NoError(t, n.Store.Whole(repo, img.Digest))

	for status, kind := range map[int]error{503: upstream.ErrUnreachable, 429: upstream.ErrRateLimited, 403: upstream.ErrUnreachable} {
		o.answer(status)
		n.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, o.endpoint)})
		before := o.requests.Load()
		n.pull(img, "", string(img.Digest))
		assert.Equal(t, before, o.requests.Load(), "a digest needs no upstream")
		n.pull(img, "", "v1")
		tags, err := n.client.Tags(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, []string{"v1"}, tags)
		_, err = n.client.Manifest(t.Context(), "", "uncached")
		assert.ErrorIs(t, err, kind)
		assert.ErrorContains(t, err, http.StatusText(status), "the error names the upstream's failure")
	}

	n.Stop()
	clock.Advance(30 * 24 * time.Hour)
	gone := upstream.Endpoint{Scheme: "http", Host: n.ReadHost}
	n = newNode(t, store.Options{Path: n.Path, Now: clock.Now}, gone)
	require.NoError(t, n.Store.Maintain())
	n.pull(img, "", "v1")
}

func TestColdCrowdCostsTheClusterOneDownload(t *testing.T) {
	o, layer := newOrigin(t), storetest.Bytes("layer", 4*mib)
	img := storetest.New("a", layer).Push(t, o.Store, repo, "v1")
	nodes := cluster(t, o, nil)
	const clients = 30
	var streaming, crowd sync.WaitGroup
	streaming.Add(clients)
	o.misbehave(func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		sent := 0
		normal.ServeHTTP(filter{w, func(p []byte) []byte {
			// The second half comes only once every client has some of the first.
			if sent += len(p); sent > 2*mib {
				streaming.Wait()
			}
			return p
		}}, r)
	})
	for i := range clients {
		crowd.Go(func() {
			blob, err := nodes[i%3].client.Blob(t.Context(), "", img.Layer(), oci.Range{})
			streaming.Done()
			if assert.NoError(t, err) {
				got, err := io.ReadAll(blob)
				assert.NoError(t, err)
				assert.NoError(t, blob.Close())
				assert.True(t, bytes.Equal(layer, got))
			}
		})
	}
	crowd.Wait()
	assert.EqualValues(t, 1, o.blobGets.Load())
	for _, n := range nodes {
		assert.Len(t, n.Store.Blobs(), 1)
	}
}

func TestBrokenTransferResumes(t *testing.T) {
	o := newOrigin(t)
	img := storetest.New("a", storetest.Bytes("layer", 8*mib)).Push(t, o.Store, repo, "v1")
	o.misbehave(breakAfter(mib))
	newNode(t, store.Options{}, o.endpoint).pull(img, "", "v1")
	assert.GreaterOrEqual(t, o.blobGets.Load(), int32(8))
}

func breakAfter(limit int) fault {
	return func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		sent := 0
		normal.ServeHTTP(filter{w, func(p []byte) []byte {
			if sent += len(p); sent > limit {
				panic(http.ErrAbortHandler)
			}
			return p
		}}, r)
	}
}

func TestWrongBytesAreNotKeptAndTheMirrorIsTriedNext(t *testing.T) {
	bad, mirror := newOrigin(t), newOrigin(t)
	img := storetest.New("a", storetest.Bytes("layer", mib)).Push(t, bad.Store, repo, "v1").Push(t, mirror.Store, repo+"/copy", "v1")
	mirror.endpoint.Path += "/copy"
	bad.misbehave(func(w http.ResponseWriter, r *http.Request, normal http.Handler) {
		normal.ServeHTTP(filter{w, bytes.ToUpper}, r)
	})
	n := newNode(t, store.Options{}, bad.endpoint, mirror.endpoint)
	_, err := n.blob("", img.Layer())
	require.Error(t, err)
	assert.Empty(t, n.Store.Blobs())
	n.pull(img, "", "v1")
}

func TestFullStoreStreamsWhatItCannotKeep(t *testing.T) {
	o := newOrigin(t)
	img := storetest.New("a", storetest.Bytes("layer", mib)).Push(t, o.Store, repo, "v1")
	n := newNode(t, store.Options{Limits: store.Limits{Budget: 1}}, o.endpoint)
	n.pull(img, "", "v1")
	assert.Empty(t, n.Store.Blobs())
}

func TestLayerOfAnotherRepositoryIsNotFetchedAgain(t *testing.T) {
	o := newOrigin(t)
	img := storetest.New("a").Push(t, o.Store, repo+"/one", "v1").Push(t, o.Store, repo+"/two", "v1")
	n := newNode(t, store.Options{}, o.endpoint)
	n.pull(img, "one", "v1")
	n.pull(img, "two", "v1")
	assert.EqualValues(t, len(img.Blobs), o.blobGets.Load())
}

func TestModuleSourceHasItsOwnUpstream(t *testing.T) {
	primary, vendor, n := newOrigin(t), newOrigin(t), newNode(t, store.Options{})
	img := storetest.New("a").Push(t, vendor.Store, repo+"/console", "v1").Push(t, vendor.Store, repo, "console")
	n.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, primary.endpoint), ModuleSources: map[string]upstream.Source{"vendor": replica.Group(t, vendor.endpoint)}})
	n.pull(img, "module-sources/vendor/console", "v1")
	n.pull(img, "module-sources/vendor", "console")
	_, err := n.client.Manifest(t.Context(), "module-sources/unknown/console", "v1")
	assert.ErrorIs(t, err, upstream.ErrNotFound)
	assert.Zero(t, primary.requests.Load())
}

func TestListingsJoinTheStoresAndTheUpstreams(t *testing.T) {
	o := newOrigin(t)
	img := storetest.New("a").Push(t, o.Store, repo, "theirs").Push(t, o.Store, repo, "both")
	storetest.Referrer("theirs", img).Push(t, o.Store, repo, "")
	n := newNode(t, store.Options{}, o.endpoint)
	img.Push(t, n.Store, repo, "ours").Push(t, n.Store, repo, "both")
	storetest.Referrer("ours", img).Push(t, n.Store, repo, "")
	tags, err := n.client.Tags(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"both", "ours", "theirs"}, tags)
	referrers, err := n.client.Referrers(t.Context(), "", img.Digest)
	require.NoError(t, err)
	assert.Len(t, referrers, 2)
}

func TestHeadOfAnotherRepositorysLayerNeedsNoSource(t *testing.T) {
	o := newOrigin(t)
	n := newNode(t, store.Options{}, o.endpoint)
	img := storetest.New("a", storetest.Bytes("layer", 1000)).Copy(t, n.Store, repo+"/one", "v1")
	o.answer(http.StatusServiceUnavailable)
	size, err := n.client.StatBlob(t.Context(), "two", img.Layer())
	require.NoError(t, err)
	assert.EqualValues(t, 1000, size)
	assert.Zero(t, o.requests.Load())
	_, err = n.Cache.BlobSize(t.Context(), cache.Held, repo+"/two", img.Layer())
	assert.ErrorIs(t, err, store.ErrNotFound, "as a GET has it")
}
