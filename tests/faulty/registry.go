// Package faulty plays registries that misbehave on request, on real sockets or on a network in
// memory that works under testing/synctest.
package faulty

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
)

// Tag is the one tag that a Registry has.
const Tag = "v1"

// Fault stands in front of a sound registry.
type Fault func(w http.ResponseWriter, r *http.Request, sound http.Handler)

// Registry serves one manifest and one blob in every repository. Registries with the same seed are mirrors.
type Registry struct {
	Manifest, Blob             []byte
	ManifestDigest, BlobDigest digest.Digest

	mu       sync.Mutex
	fault    Fault
	requests []*http.Request
}

// New returns a sound registry whose blob has the given size.
func New(seed byte, size int) *Registry {
	r := &Registry{Blob: make([]byte, size)}
	// Reading from a ChaCha8 cannot fail.
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(r.Blob)
	r.BlobDigest = digest.FromBytes(r.Blob)
	r.Manifest = fmt.Appendf(nil, "{ \"schemaVersion\":2,\n\"layers\": [{\"digest\":%q}] }", r.BlobDigest)
	r.ManifestDigest = digest.FromBytes(r.Manifest)
	return r
}

// Set replaces the fault; nil heals.
func (r *Registry) Set(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// Requests returns the requests so far whose method and URL, as in "GET /v2/", contain part.
func (r *Registry) Requests(part string) []*http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.requests), func(req *http.Request) bool {
		return !strings.Contains(req.Method+" "+req.RequestURI, part)
	})
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, req.Clone(req.Context()))
	fault := r.fault
	r.mu.Unlock()
	if fault == nil {
		r.serve(w, req)
		return
	}
	fault(w, req, http.HandlerFunc(r.serve))
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	switch object, err := oci.ParsePath(req.URL.Path); {
	case err != nil:
		oci.WriteError(w, err)
	case object.Kind == oci.Base:
	case object.Kind == oci.Tags:
		_, _ = io.WriteString(w, `{"tags":["v3","v1","v2"]}`)
	case object.Kind == oci.Referrers:
		_, _ = io.WriteString(w, `{"manifests":[{"artifactType":"sbom"},{"artifactType":"signature"}]}`)
	case object.Kind == oci.Manifest && (object.Tag == Tag || object.Digest == r.ManifestDigest):
		w.Header().Set("Content-Type", ocispec.MediaTypeImageManifest)
		w.Header().Set(oci.DigestHeader, r.ManifestDigest.String())
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(r.Manifest))
	case object.Kind == oci.Blob && object.Digest == r.BlobDigest:
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(r.Blob))
	default:
		oci.WriteError(w, object.NotFound("no such object"))
	}
}
