package push

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// A push takes one request to look for a blob, one to send it and one for each manifest. The store links a blob
// into every repository whose manifest names it, so one that repositories share is sent once.

func (p *pusher) has(ctx context.Context, blob *bundle.Blob) (bool, error) {
	err := p.send(ctx, http.MethodHead, oci.Request{Kind: oci.Blob, Repository: blob.Repository, Digest: blob.Digest}, func(*http.Request) {})
	if refusal, ok := errors.AsType[*oci.Error](err); ok {
		// The answer to a HEAD has no words. If it is more than "not here", the upload is refused with them.
		if refusal.Status != http.StatusServiceUnavailable {
			return false, nil
		}
	}
	return err == nil, err
}

func (p *pusher) upload(ctx context.Context, blob *bundle.Blob, progress func(int64)) error {
	content, err := blob.Copies[0].Open(ctx, progress)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return p.send(ctx, http.MethodPost, oci.Request{Kind: oci.UploadStart, Repository: blob.Repository}, func(request *http.Request) {
		request.URL.RawQuery = "digest=" + string(blob.Digest)
		request.Header.Set("Content-Type", "application/octet-stream")
		if blob.Size > 0 {
			request.Body, request.ContentLength = io.NopCloser(content), blob.Size
		}
	})
}

func (p *pusher) put(ctx context.Context, ref imageset.Ref, m *bundle.Manifest) error {
	return p.send(ctx, http.MethodPut, oci.Request{Kind: oci.Manifest, Repository: ref.Repository, Tag: ref.Tag, Digest: ref.Digest}, func(request *http.Request) {
		request.Header.Set("Content-Type", m.MediaType)
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(m.Body)), int64(len(m.Body))
	})
}

func (p *pusher) send(ctx context.Context, method string, object oci.Request, fill func(*http.Request)) error {
	object.Repository = oci.JoinPath(platform.InClusterPath, object.Repository)
	request, err := http.NewRequestWithContext(ctx, method, p.URL+object.Path(), nil)
	if err != nil {
		return err
	}
	request.SetBasicAuth(p.Username, p.Password)
	fill(request)
	response, err := p.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return oci.ReadError(response)
	}
	return nil
}
