//go:build integration

package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

const repo = platform.InClusterPath

// client pushes and pulls with no retries, so that a test sees every failure.
type client struct {
	replica.Access
	// before is called ahead of each request.
	before func()
}

// refused is a reply with a status that was not the one wanted.
type refused struct {
	status int
	body   string
}

func (r *refused) Error() string { return fmt.Sprintf("%d: %.300s", r.status, r.body) }

func (c client) do(method, host, path string, body []byte, want int) ([]byte, http.Header, error) {
	if c.before != nil {
		c.before()
	}
	req, err := http.NewRequest(method, "https://"+host+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.SetBasicAuth(platform.PushAccount, replica.PushPassword)
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	content, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != want {
		err = &refused{resp.StatusCode, string(content)}
	}
	return content, resp.Header, err
}

func (c client) push(img storetest.Image, tag string) error {
	for _, blob := range img.Blobs {
		_, header, err := c.do(http.MethodPost, c.WriteHost, "/v2/"+repo+"/blobs/uploads/", nil, http.StatusAccepted)
		if err != nil {
			return err
		}
		upload := header.Get("Location")
		if _, _, err := c.do(http.MethodPatch, c.WriteHost, upload, blob, http.StatusAccepted); err != nil {
			return err
		}
		if _, _, err := c.do(http.MethodPut, c.WriteHost, upload+"?digest="+string(digest.FromBytes(blob)), nil, http.StatusCreated); err != nil {
			return err
		}
	}
	_, _, err := c.do(http.MethodPut, c.WriteHost, "/v2/"+repo+"/manifests/"+tag, img.Body, http.StatusCreated)
	return err
}

// pull returns an error unless the tag leads to every byte of the image.
func (c client) pull(img storetest.Image, tag string) error {
	paths, contents := []string{"/manifests/" + tag}, append([][]byte{img.Body}, img.Blobs...)
	for _, blob := range img.Blobs {
		paths = append(paths, "/blobs/"+string(digest.FromBytes(blob)))
	}
	for i, path := range paths {
		got, _, err := c.do(http.MethodGet, c.ReadHost, "/v2/"+repo+path, nil, http.StatusOK)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if !bytes.Equal(got, contents[i]) {
			return fmt.Errorf("%s has other bytes", path)
		}
	}
	return nil
}

func image(seed string, size int) storetest.Image {
	return storetest.New(seed, storetest.Bytes(seed, size))
}
