package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
)

const (
	acceptManifests = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest +
		", application/vnd.docker.distribution.manifest.list.v2+json" +
		", application/vnd.docker.distribution.manifest.v2+json, */*"
	// The digest of a signed schema 1 manifest is not that of its bytes.
	signedManifest = "application/vnd.docker.distribution.manifest.v1+prettyjws"
)

// Manifest is a manifest or an index, byte for byte, checked against its digest.
type Manifest struct {
	ocispec.Descriptor
	Body []byte
}

// Ping checks that a registry answers at the endpoint: /v2/ gives 200, or 401 with a Basic or
// Bearer challenge. It sends no credentials, and saves the next request from being challenged.
func (c *Client) Ping(ctx context.Context) error {
	resp, err := c.exchange(ctx, http.MethodGet, c.url("/v2/"), c.options.Header)
	if err != nil {
		return err
	}
	defer closeBody(resp.Body)
	failure := c.refusal(resp)
	challenged := resp.StatusCode == http.StatusUnauthorized && parseChallenges(resp.Header.Values("Www-Authenticate")).scheme != ""
	switch {
	case challenged && c.own(resp.Request.URL) && !c.endpoint.Relay:
		c.auth.challenged(resp.Header, "", "")
	case !challenged && resp.StatusCode != http.StatusOK:
		failure.Kind = ErrUnreachable
		return failure
	}
	return nil
}

// Get fetches a path, with its query, that is outside the protocol. The body must be closed.
func (c *Client) Get(ctx context.Context, path string) (*http.Response, error) {
	path, query, _ := strings.Cut(path, "?")
	target := c.url(path)
	target.RawQuery = query
	return c.do(ctx, request{method: http.MethodGet, url: target})
}

// address turns a relative repository into a request. A name that cannot exist here is not found.
func (c *Client) address(method string, object oci.Request) (request, error) {
	object.Repository = oci.JoinPath(c.endpoint.Path, object.Repository)
	path := object.Path()
	if parsed, err := oci.ParsePath(path); err != nil || parsed != object {
		return request{}, &Error{Source: c.String(), Kind: ErrNotFound, Cause: fmt.Errorf("invalid name %.400q", path)}
	}
	return request{method: method, url: c.url(path), scope: "repository:" + object.Repository + ":pull"}, nil
}

func (c *Client) open(ctx context.Context, method string, object oci.Request, header http.Header) (*http.Response, error) {
	req, err := c.address(method, object)
	if err != nil {
		return nil, err
	}
	req.header = header
	return c.do(ctx, req)
}

func manifestRequest(repository, reference string) oci.Request {
	if strings.Contains(reference, ":") {
		return oci.Request{Kind: oci.Manifest, Repository: repository, Digest: digest.Digest(reference)}
	}
	return oci.Request{Kind: oci.Manifest, Repository: repository, Tag: reference}
}

// Resolve describes the manifest with a tag or digest. It fetches the body only from a registry
// that does not allow HEAD, or whose answer to it leaves something out.
func (c *Client) Resolve(ctx context.Context, repository, reference string) (ocispec.Descriptor, error) {
	object := manifestRequest(repository, reference)
	resp, err := c.open(ctx, http.MethodHead, object, http.Header{"Accept": {acceptManifests}}) //nolint:bodyclose // closeBody does
	if err == nil {
		closeBody(resp.Body)
		stated, err := oci.ParseDigest(resp.Header.Get(oci.DigestHeader))
		if err == nil && resp.ContentLength > 0 && mediaTypeOf(resp) != "" && stated == cmp.Or(object.Digest, stated) {
			return ocispec.Descriptor{MediaType: mediaTypeOf(resp), Digest: stated, Size: resp.ContentLength}, nil
		}
	} else if failure, ok := errors.AsType[*Error](err); !ok || failure.Status != http.StatusMethodNotAllowed {
		return ocispec.Descriptor{}, err
	}
	manifest, err := c.Manifest(ctx, repository, reference)
	return manifest.Descriptor, err
}

// Manifest fetches the manifest with a tag or digest, of at most oci.MaxManifestSize.
func (c *Client) Manifest(ctx context.Context, repository, reference string) (Manifest, error) {
	object := manifestRequest(repository, reference)
	resp, err := c.open(ctx, http.MethodGet, object, http.Header{"Accept": {acceptManifests}})
	if err != nil {
		return Manifest{}, err
	}
	defer closeBody(resp.Body)
	body, err := c.read(resp.Body, oci.MaxManifestSize)
	if err != nil {
		return Manifest{}, err
	}
	var fields struct {
		SchemaVersion int        `json:"schemaVersion"`
		MediaType     string     `json:"mediaType"`
		Manifests     []struct{} `json:"manifests"`
	}
	if json.Unmarshal(body, &fields) != nil || object.Digest == "" && fields.SchemaVersion == 0 && fields.MediaType == "" {
		return Manifest{}, c.unreachable(errors.New("the reply is not a manifest"))
	}
	guess := ocispec.MediaTypeImageManifest
	if fields.Manifests != nil {
		guess = ocispec.MediaTypeImageIndex
	}
	mediaType := cmp.Or(mediaTypeOf(resp), fields.MediaType, guess)
	// A missing or malformed header leaves stated empty.
	stated, _ := oci.ParseDigest(resp.Header.Get(oci.DigestHeader))
	want := cmp.Or(object.Digest, stated)
	if want == "" {
		want = digest.FromBytes(body)
	} else if mediaType != signedManifest && want.Algorithm().FromBytes(body) != want {
		return Manifest{}, c.unreachable(fmt.Errorf("the manifest does not match its digest %s", want))
	}
	return Manifest{Descriptor: ocispec.Descriptor{MediaType: mediaType, Digest: want, Size: int64(len(body))}, Body: body}, nil
}

// mediaTypeOf returns a reply's media type, unless it is one that web servers put on anything.
func mediaTypeOf(resp *http.Response) string {
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	if !strings.HasPrefix(mediaType, "application/vnd.") {
		return ""
	}
	return strings.TrimSpace(mediaType)
}
