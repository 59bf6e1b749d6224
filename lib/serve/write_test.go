package serve_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

func TestChunkedUploadResumes(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c, blob := pusher(t, r), storetest.Bytes("a", 300)
	dgst, upload := string(digest.FromBytes(blob)), c.startUpload()
	assert.Equal(t, "0-99", c.do(http.MethodPatch, upload, blob[:100], "Content-Range", "0-99").is(http.StatusAccepted).header.Get("Range"))
	assert.Equal(t, "0-99", c.do(http.MethodPatch, upload, blob[200:], "Content-Range", "200-299").is(http.StatusRequestedRangeNotSatisfiable).header.Get("Range"))
	c.do(http.MethodPatch, upload, blob[100:150], "Content-Range", "100-199").is(http.StatusRequestedRangeNotSatisfiable)
	assert.Equal(t, "0-99", c.get(upload).is(http.StatusNoContent).header.Get("Range"))
	c.get(strings.Replace(upload, repo, repo+"/other", 1)).refuses(http.StatusNotFound, oci.BlobUploadUnknown)
	c.do(http.MethodPatch, upload, blob[100:200], "Content-Range", "bytes 100-199/300").is(http.StatusAccepted)
	c.do(http.MethodPut, upload, blob[200:]).refuses(http.StatusBadRequest, oci.DigestInvalid)
	stored := c.do(http.MethodPut, upload+"?digest="+dgst, blob[200:]).is(http.StatusCreated).header.Get("Location")
	assert.Equal(t, blob, reader(t, r).get(stored).is(http.StatusOK).body)
}

func TestWrongBytesAndCancelledUploadsLeaveNothing(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c := pusher(t, r)
	c.do(http.MethodPost, base+"/blobs/uploads/?digest="+string(digest.FromString("right")), []byte("wrong")).refuses(http.StatusBadRequest, oci.DigestInvalid)
	c.do(http.MethodPost, base+"/blobs/uploads/?digest=nonsense", []byte("wrong")).refuses(http.StatusBadRequest, oci.DigestInvalid)
	upload := c.startUpload()
	c.do(http.MethodPatch, upload, []byte("some")).is(http.StatusAccepted)
	c.do(http.MethodDelete, upload, nil).is(http.StatusNoContent)
	c.get(upload).refuses(http.StatusNotFound, oci.BlobUploadUnknown)
	usage, err := r.Store.Usage()
	require.NoError(t, err)
	assert.Zero(t, usage.Used)
}

func TestMountFallsBackToAnUpload(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c, layer := pusher(t, r), string(storetest.New("a").Push(t, r.Store, repo+"/has", "").Layer())
	storetest.New("b").Push(t, r.Store, repo+"/lacks", "")
	storetest.New("a").Push(t, r.Store, "adopted/elsewhere", "")
	for _, query := range []string{
		layer + "&from=" + repo + "/lacks", layer + "&from=" + repo + "/none", layer + "&from=" + repo + "/../UPPER",
		layer + "&from=adopted/elsewhere", layer, "nonsense&from=" + repo + "/has",
	} {
		assert.NotEmpty(t, c.do(http.MethodPost, base+"/blobs/uploads/?mount="+query, nil).is(http.StatusAccepted).header.Get("Location"))
	}
	c.do(http.MethodHead, base+"/blobs/"+layer, nil).is(http.StatusNotFound)
	c.do(http.MethodPost, base+"/blobs/uploads/?mount="+layer+"&from="+repo+"/has", nil).is(http.StatusCreated)
	c.do(http.MethodHead, base+"/blobs/"+layer, nil).is(http.StatusOK)
}

func TestBadManifestsAreRefusedByName(t *testing.T) {
	r := replica.Start(t, replica.Options{})
	c, img := pusher(t, r), storetest.New("a").Push(t, r.Store, repo, "")
	put := func(reference string, body []byte, headers ...string) reply {
		return c.do(http.MethodPut, base+"/manifests/"+reference, body, headers...)
	}
	put("v1", storetest.New("absent").Body).refuses(http.StatusBadRequest, oci.ManifestBlobUnknown)
	put(string(digest.FromString("other")), img.Body).refuses(http.StatusBadRequest, oci.DigestInvalid)
	put("v1", img.Body, "Content-Type", manifest.DockerIndex).refuses(http.StatusBadRequest, oci.ManifestInvalid)
	assert.Contains(t, put("v1", bytes.Replace(img.Body, []byte(`"size":100`), []byte(`"size":99`), 1)).refuses(http.StatusBadRequest, oci.ManifestInvalid), "a size of 99")
	huge := make([]byte, oci.MaxManifestSize+1)
	put("v1", huge).refuses(http.StatusRequestEntityTooLarge, oci.ManifestInvalid)
	c.stream(http.MethodPut, base+"/manifests/v1", io.MultiReader(bytes.NewReader(huge))).is(http.StatusRequestEntityTooLarge)
	assert.NoError(t, img.Read(t.Context(), r.Store, repo, ""))
}

func TestFullStoreTellsThePusherWhy(t *testing.T) {
	r := replica.Start(t, replica.Options{Store: store.Options{Limits: store.Limits{Budget: 1 << 20}}})
	c, blob := pusher(t, r), storetest.Bytes("a", 32<<20)
	for _, body := range []io.Reader{bytes.NewReader(blob), io.MultiReader(bytes.NewReader(blob))} {
		message := c.stream(http.MethodPatch, c.startUpload(), body).refuses(http.StatusInsufficientStorage, oci.InsufficientStorage)
		assert.Contains(t, message, "BudgetExhausted: the store is out of space")
	}
}

func TestWriteListenerNeverAsksTheUpstream(t *testing.T) {
	origin, r := replica.Start(t, replica.Options{}), replica.Start(t, replica.Options{})
	r.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, origin.Endpoint())})
	img := storetest.New("a").Push(t, origin.Store, repo, "v1")
	for _, path := range []string{base + "/manifests/v1", base + "/blobs/" + string(img.Layer())} {
		pusher(t, r).do(http.MethodHead, path, nil).is(http.StatusNotFound)
		pusher(t, r).get(path).is(http.StatusNotFound)
		reader(t, r).get(path, cache.ReachHeader, string(cache.Held)).is(http.StatusNotFound)
		reader(t, r).get(path).is(http.StatusOK)
	}
	pusher(t, r).do(http.MethodHead, base+"/manifests/v1", nil).is(http.StatusNotFound)
}

// The proxy ends TLS on another port, as an Ingress does, and leads to whichever replica has the lease.
func TestPushThroughAProxyWhileTheLeaderChanges(t *testing.T) {
	var leader atomic.Int32
	var replicas []*replica.Replica
	for i := range int32(2) {
		replicas = append(replicas, replica.Start(t, replica.Options{Serve: serve.Options{Admit: func() error {
			if leader.Load() != i {
				return errors.New("this replica is not the leader")
			}
			return nil
		}}}))
	}
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		to := replicas[leader.Load()]
		(&httputil.ReverseProxy{Transport: to.Transport, Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(&url.URL{Scheme: "https", Host: to.WriteHost})
		}}).ServeHTTP(w, req)
	}))
	defer proxy.Close()
	c := pusher(t, replicas[0])
	c.host, c.transport = proxy.Listener.Addr().String(), proxy.Client().Transport

	upload := c.startUpload()
	assert.True(t, strings.HasPrefix(upload, "/v2/"), "a path leads back through the proxy")
	c.do(http.MethodPatch, upload, []byte("first")).is(http.StatusAccepted)
	leader.Store(1)
	assert.Contains(t, c.do(http.MethodPatch, upload, []byte("second")).refuses(http.StatusNotFound, oci.BlobUploadUnknown), "push again")
	assert.Contains(t, pusher(t, replicas[0]).do(http.MethodPatch, upload, nil).refuses(http.StatusServiceUnavailable, oci.Unavailable), "not the leader")
	reader(t, replicas[0]).get("/v2/").is(http.StatusOK)

	target := replicas[1].Pusher()
	target.Address, target.Transport = c.host+"/"+repo, c.transport
	release := fixture.Release("v1.78.0", fixture.Components{Images: 3, ImageSize: 1000})
	require.NoError(t, release.MirrorPush(t.Context(), target))
	assert.NoError(t, release.Verify(t.Context(), replicas[1].Reader()))
}

func TestPushIsNotTakenIfTheLeaseIsLostWhileItArrives(t *testing.T) {
	var asked atomic.Int32
	r := replica.Start(t, replica.Options{Serve: serve.Options{Admit: func() error {
		if asked.Add(1)%2 == 0 {
			return errors.New("this replica is not the leader")
		}
		return nil
	}}})
	img := storetest.New("a").Push(t, r.Store, repo, "")
	pusher(t, r).do(http.MethodPut, base+"/manifests/v1", img.Body).is(http.StatusServiceUnavailable)
	pusher(t, r).do(http.MethodPost, base+"/blobs/uploads/?digest="+string(digest.FromString("x")), []byte("x")).is(http.StatusServiceUnavailable)
	assert.Empty(t, r.Store.Inventory().Repositories[0].Tags)
	assert.Len(t, r.Store.Blobs(), 3)
}
