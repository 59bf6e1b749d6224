package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
)

// Limits on one listing, over all its pages.
const (
	MaxListingPages = 5000
	MaxListingBytes = 16 << 20
)

// Tags lists all tags of a repository. If any page fails, the listing fails.
func (c *Client) Tags(ctx context.Context, repository string) ([]string, error) {
	var tags []string
	err := c.pages(ctx, oci.Request{Kind: oci.Tags, Repository: repository}, func(data []byte) error {
		var page struct {
			Tags []string `json:"tags"`
		}
		err := json.Unmarshal(data, &page)
		tags = append(tags, page.Tags...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return tags, nil
}

// Referrers lists the manifests whose subject is the given one. A registry without that endpoint gives ErrNotFound.
func (c *Client) Referrers(ctx context.Context, repository string, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var referrers []ocispec.Descriptor
	err := c.pages(ctx, oci.Request{Kind: oci.Referrers, Repository: repository, Digest: subject}, func(data []byte) error {
		var page ocispec.Index
		err := json.Unmarshal(data, &page)
		referrers = append(referrers, page.Manifests...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return referrers, nil
}

func (c *Client) pages(ctx context.Context, object oci.Request, decode func([]byte) error) error {
	req, err := c.address(http.MethodGet, object)
	if err != nil {
		return err
	}
	budget := int64(MaxListingBytes)
	seen := map[string]bool{}
	for !seen[req.url.RequestURI()] && len(seen) < MaxListingPages {
		seen[req.url.RequestURI()] = true
		data, next, err := c.page(ctx, req, budget)
		if errors.Is(err, ErrNotFound) && len(seen) > 1 {
			return c.unreachable(fmt.Errorf("page %d of the listing is missing", len(seen)))
		}
		if err != nil {
			return err
		}
		budget -= int64(len(data))
		if decode(data) != nil {
			return c.unreachable(errors.New("the reply is not a listing"))
		}
		if next == "" {
			return nil
		}
		link, err := req.url.Parse(next)
		if err != nil {
			return c.unreachable(errors.New("the link to the next page is malformed"))
		}
		// The host of a link is ignored: behind a proxy it is often an inner one, and it would get our credentials.
		req.url = c.url(link.Path)
		req.url.RawQuery = link.RawQuery
	}
	return c.unreachable(fmt.Errorf("the listing does not end after %d pages", len(seen)))
}

func (c *Client) page(ctx context.Context, req request, limit int64) (data []byte, next string, err error) {
	resp, err := c.do(ctx, req)
	if err != nil {
		return nil, "", err
	}
	defer closeBody(resp.Body)
	data, err = c.read(resp.Body, limit)
	return data, nextLink(resp.Header.Values("Link")), err
}

// linkPattern matches a link's target and its parameters, in whose quoted text a "<" starts no link.
var linkPattern = regexp.MustCompile(`(?s)<([^<>]*)>((?:"(?:\\.|[^"\\])*"?|[^"<])*)`)

// nextLink returns the target of the link to the next page, if there is one.
func nextLink(headers []string) (next string) {
	for _, link := range linkPattern.FindAllStringSubmatch(strings.Join(headers, ","), -1) {
		for _, param := range splitUnquoted(strings.ToLower(link[2]), ";,") {
			if name, value, _ := strings.Cut(param, "="); strings.TrimSpace(name) == "rel" && strings.Contains(value, "next") {
				next = link[1]
			}
		}
	}
	return next
}
