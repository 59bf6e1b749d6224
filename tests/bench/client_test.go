//go:build bench

package bench_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/storetest"
)

// profilesVariable names a directory in which the rows of reads and pushes leave a CPU profile of the store and of distribution.
const profilesVariable = "BENCH_PROFILES"

// puller reads from one registry over HTTP/1.1.
type puller struct {
	transport     *http.Transport
	base          string
	authorization string
	buffers       oci.Buffers
	// protocol is the major version of HTTP in the last reply.
	protocol atomic.Int32
}

func newPuller(t *testing.T, target fixture.Target) *puller {
	transport := target.Transport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.ForceAttemptHTTP2 = 256, false
	transport.TLSNextProto, transport.TLSClientConfig.NextProtos = map[string]func(string, *tls.Conn) http.RoundTripper{}, nil
	t.Cleanup(transport.CloseIdleConnections)
	p := &puller{transport: transport, base: "https://" + strings.Replace(target.Address, "/", "/v2/", 1)}
	if target.Username != "" {
		p.authorization = oci.BasicAuthorization(target.Username, target.Password)
	}
	return p
}

// offerHTTP2 leaves the choice of protocol to the server.
func (p *puller) offerHTTP2() *puller {
	p.transport.TLSNextProto, p.transport.ForceAttemptHTTP2 = nil, true
	return p
}

// get reads a whole reply of the given size, and returns when its first byte came.
func (p *puller) get(path string, size int) (firstByte time.Time, err error) {
	req, err := http.NewRequest(http.MethodGet, p.base+path, nil)
	if err != nil {
		return firstByte, err
	}
	req.Header.Set("Accept", manifest.OCIImage+", "+string(types.DockerManifestSchema2))
	if p.authorization != "" {
		req.Header.Set("Authorization", p.authorization)
	}
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return firstByte, err
	}
	defer func() { _ = resp.Body.Close() }()
	p.protocol.Store(int32(resp.ProtoMajor))
	if resp.StatusCode != http.StatusOK {
		complaint, err := io.ReadAll(io.LimitReader(resp.Body, 2<<10))
		return firstByte, errors.Join(fmt.Errorf("%s: %s: %s", path, resp.Status, complaint), err)
	}
	if _, err := io.ReadFull(resp.Body, make([]byte, 1)); err != nil {
		return firstByte, err
	}
	firstByte = time.Now()
	rest, err := p.buffers.Copy(io.Discard, resp.Body)
	if err == nil && rest+1 != int64(size) {
		err = fmt.Errorf("%s: %d bytes, not %d", path, rest+1, size)
	}
	return firstByte, err
}

// object is something to pull.
type object struct {
	path string
	size int
}

func manifestOf(img storetest.Image, repository, tag string) object {
	return object{repository + "/manifests/" + tag, len(img.Body)}
}

func layerOf(img storetest.Image, repository string) object {
	return object{repository + "/blobs/" + string(img.Layer()), len(img.Blobs[len(img.Blobs)-1])}
}

// profile takes a CPU profile of the next few seconds, if asked to, and returns a function that waits for it.
func profile(t *testing.T, name, host string, seconds int) (wait func()) {
	dir, done := os.Getenv(profilesVariable), make(chan error, 1)
	if dir == "" || host == "" {
		return func() {}
	}
	go func() {
		resp, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", host, seconds))
		if err == nil {
			defer func() { _ = resp.Body.Close() }()
			var data []byte
			if data, err = io.ReadAll(resp.Body); err == nil {
				err = os.WriteFile(filepath.Join(dir, name+".pprof"), data, 0o644)
			}
		}
		done <- err
	}()
	return func() { require.NoError(t, <-done) }
}
