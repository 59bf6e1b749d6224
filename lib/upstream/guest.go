package upstream

import (
	"context"
	"net/http"
)

// asGuest answers a Bearer challenge from the far end of a redirect, as when a project's own
// domain leads to Docker Hub. That registry is not the endpoint, so the token is an anonymous one.
func (c *Client) asGuest(ctx context.Context, req request, refused *http.Response, failure error) (*http.Response, error) {
	offered := parseChallenges(refused.Header.Values("Www-Authenticate"))
	if offered.scheme != "bearer" {
		return nil, failure
	}
	target := refused.Request.URL
	guest, err := c.fetchToken(ctx, target, offered, offered.scope, "")
	if err != nil {
		return nil, err
	}
	header := http.Header{"Authorization": {guest.authorization}}
	for name, values := range req.header {
		if followsRedirects(name) {
			header[name] = values
		}
	}
	resp, err := c.exchange(ctx, req.method, target, header)
	if err == nil && resp.StatusCode/100 != 2 {
		return nil, c.refusal(resp)
	}
	return resp, err
}
