package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/upstream"
)

const blobType = "application/octet-stream"

// answer serves the request from source. If it fails before the answer has begun, it has set no header.
func (p *Proxy) answer(ctx context.Context, x *exchange, source upstream.Source) error {
	head := x.r.Method == http.MethodHead
	switch {
	case x.req.Kind == oci.Tags:
		return x.tags(ctx, source)
	case x.req.Kind == oci.Referrers:
		return x.referrers(ctx, source)
	case x.req.Kind == oci.Manifest && head:
		described, err := source.Resolve(ctx, x.Repository, x.req.Reference())
		if err == nil {
			x.w.Header().Set(oci.DigestHeader, described.Digest.String())
			x.begin(http.StatusOK, described.MediaType, described.Size)
		}
		return err
	case x.req.Kind == oci.Manifest:
		manifest, err := source.Manifest(ctx, x.Repository, x.req.Reference())
		if err != nil {
			return err
		}
		x.w.Header().Set(oci.DigestHeader, manifest.Digest.String())
		return x.send(manifest.MediaType, manifest.Body)
	case head:
		size, err := source.StatBlob(ctx, x.Repository, x.req.Digest)
		if err == nil {
			x.beginBlob(http.StatusOK, size)
		}
		return err
	}
	return p.blob(ctx, x, source)
}

func (p *Proxy) blob(ctx context.Context, x *exchange, source upstream.Source) error {
	part, ranged := oci.ParseRange(x.r.Header.Get("Range"))
	blob, err := source.Blob(ctx, x.Repository, x.req.Digest, part)
	if err == nil && blob.Size < 0 && part != (oci.Range{}) {
		// A 206 must name its bytes, which takes the size. Clients accept the whole blob instead.
		_ = blob.Close()
		blob, err = source.Blob(ctx, x.Repository, x.req.Digest, oci.Range{})
		ranged = false
	}
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	status := http.StatusOK
	if ranged && blob.Length > 0 {
		status = http.StatusPartialContent
		x.w.Header().Set("Content-Range", oci.ContentRange(blob.Offset, blob.Length, blob.Size))
	}
	x.beginBlob(status, blob.Length)
	sent, err := p.stream(x, blob)
	p.sent(x.Way, sent)
	return err
}

func (x *exchange) tags(ctx context.Context, source upstream.Source) error {
	query := x.r.URL.Query()
	limit, err := strconv.Atoi(query.Get("n"))
	if query.Has("n") && (err != nil || limit < 0) {
		return oci.Errorf(oci.PaginationInvalid, "n must be a number that is not negative")
	}
	tags, err := source.Tags(ctx, x.Repository)
	if err != nil {
		return err
	}
	last := query.Get("last")
	tags = slices.DeleteFunc(append([]string{}, tags...), func(tag string) bool { return tag <= last })
	slices.Sort(tags)
	if query.Has("n") && limit < len(tags) {
		if tags = tags[:limit]; limit > 0 {
			query.Set("last", tags[limit-1])
			next := url.URL{Path: x.req.Path(), RawQuery: query.Encode()}
			x.w.Header().Set("Link", "<"+next.String()+`>; rel="next"`)
		}
	}
	body, err := json.Marshal(struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}{x.req.Repository, tags})
	return errors.Join(err, x.send("application/json", body))
}

func (x *exchange) referrers(ctx context.Context, source upstream.Source) error {
	referrers, err := source.Referrers(ctx, x.Repository, x.req.Digest)
	if err != nil {
		return err
	}
	if wanted := x.r.URL.Query().Get("artifactType"); wanted != "" {
		referrers = slices.DeleteFunc(referrers, func(d ocispec.Descriptor) bool { return d.ArtifactType != wanted })
		x.w.Header().Set("OCI-Filters-Applied", "artifactType")
	}
	body, err := json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: append([]ocispec.Descriptor{}, referrers...),
	})
	return errors.Join(err, x.send(ocispec.MediaTypeImageIndex, body))
}

// begin sends the header of the answer. A negative length is one that is not known.
func (x *exchange) begin(status int, mediaType string, length int64) {
	x.w.Header().Set("Content-Type", mediaType)
	if length >= 0 {
		x.w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	}
	x.status = status
	x.w.WriteHeader(status)
}

func (x *exchange) beginBlob(status int, length int64) {
	x.w.Header().Set(oci.DigestHeader, x.req.Digest.String())
	x.w.Header().Set("Accept-Ranges", "bytes")
	x.begin(status, blobType, length)
}

func (x *exchange) send(mediaType string, body []byte) error {
	x.begin(http.StatusOK, mediaType, int64(len(body)))
	_, err := x.w.Write(body)
	return err
}
