//go:build bench

package bench_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/storetest"
	"example.com/registry/tests/testca"
)

const (
	distantDelay   = 30 * time.Millisecond
	distantVersion = "v1.78.0"
	// 460 images of this size, on four shared bases, make 1.5 GB.
	distantLayerSize = 3_200_000
	distantBases     = 4
)

// distant is a read-only registry that adds distantDelay to each request, and costs little else: all its
// layers are one buffer in memory with a short ending of their own. It has a release in the repository
// "one", with a tag for each image, and the same images in the repositories "many/image-N".
type distant struct {
	host   string
	ca     *testca.Authority
	images int
	// objects are manifests and blobs, as pieces to send.
	objects map[digest.Digest][][]byte
	// tags are by "repository:tag".
	tags map[string]digest.Digest
	// byDigest counts the requests for a manifest or blob by its digest, and sent the bytes of their replies.
	byDigest, sent atomic.Int64
}

func storedGzip(t *testing.T, content []byte) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	require.NoError(t, err)
	_, err = w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func startDistant(t *testing.T, images int) *distant {
	d := &distant{ca: testca.New("distant"), images: images, objects: map[digest.Digest][][]byte{}, tags: map[string]digest.Digest{}}
	body, hashed := storedGzip(t, storetest.Bytes("layer", distantLayerSize)), sha256.New()
	hashed.Write(body)
	layer := func(seed string) v1.Descriptor {
		ending := storedGzip(t, []byte(seed))
		sum, err := hashed.(hash.Cloner).Clone()
		require.NoError(t, err)
		sum.Write(ending)
		dgst := digest.NewDigest(digest.SHA256, sum)
		d.objects[dgst] = [][]byte{body, ending}
		return v1.Descriptor{MediaType: v1.MediaTypeImageLayerGzip, Digest: dgst, Size: int64(len(body) + len(ending))}
	}
	list := map[string]digest.Digest{}
	for i := range images {
		name := fmt.Sprint("image-", i)
		list[name] = d.image(t, layer(fmt.Sprint("base-", i%distantBases)), layer(name))
		d.tags["one:"+name], d.tags["many/"+name+":v1"] = list[name], list[name]
	}
	encoded, err := json.Marshal(map[string]map[string]digest.Digest{"module": list})
	require.NoError(t, err)
	packed, err := fixture.FilesLayer(map[string][]byte{"deckhouse/modules/images_digests.json": encoded}).Compressed()
	require.NoError(t, err)
	listLayer, err := io.ReadAll(packed)
	require.NoError(t, err)
	d.tags["one:"+distantVersion] = d.image(t, d.add(v1.MediaTypeImageLayerGzip, listLayer))

	server := httptest.NewUnstartedServer(d)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{d.ca.Server("127.0.0.1").TLS()}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	d.host = server.Listener.Addr().String()
	return d
}

func (d *distant) add(mediaType string, content []byte) v1.Descriptor {
	dgst := digest.FromBytes(content)
	d.objects[dgst] = [][]byte{content}
	return v1.Descriptor{MediaType: mediaType, Digest: dgst, Size: int64(len(content))}
}

func (d *distant) image(t *testing.T, layers ...v1.Descriptor) digest.Digest {
	config := v1.Image{Platform: v1.Platform{OS: "linux", Architecture: "amd64"}, RootFS: v1.RootFS{Type: "layers"}}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	encoded, err := json.Marshal(config)
	require.NoError(t, err)
	encoded, err = json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
		Config: d.add(v1.MediaTypeImageConfig, encoded), Layers: layers,
	})
	require.NoError(t, err)
	return d.add(v1.MediaTypeImageManifest, encoded).Digest
}

func (d *distant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(distantDelay)
	request, err := oci.ParsePath(r.URL.Path)
	switch {
	case err != nil:
		oci.WriteError(w, err)
	case request.Kind == oci.Tags:
		var listing struct {
			Tags []string `json:"tags"`
		}
		for name := range d.tags {
			if tag, ok := strings.CutPrefix(name, request.Repository+":"); ok {
				listing.Tags = append(listing.Tags, tag)
			}
		}
		_ = json.NewEncoder(w).Encode(listing)
	case request.Kind != oci.Base:
		d.send(w, r, request)
	}
}

func (d *distant) send(w http.ResponseWriter, r *http.Request, request oci.Request) {
	dgst := request.Digest
	if request.Tag != "" {
		dgst = d.tags[request.Repository+":"+request.Tag]
	} else {
		d.byDigest.Add(1)
	}
	pieces, size := d.objects[dgst], 0
	if pieces == nil {
		oci.WriteError(w, request.NotFound("not found"))
		return
	}
	for _, piece := range pieces {
		size += len(piece)
	}
	w.Header().Set("Content-Type", v1.MediaTypeImageManifest)
	w.Header().Set("Content-Length", strconv.Itoa(size))
	w.Header().Set(oci.DigestHeader, string(dgst))
	if r.Method == http.MethodGet {
		for _, piece := range pieces {
			n, _ := w.Write(piece)
			d.sent.Add(int64(n))
		}
	}
}
