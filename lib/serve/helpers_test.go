package serve_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/replica"
)

const (
	repo = platform.InClusterPath
	base = "/v2/" + repo
)

// client is one account at one listener.
type client struct {
	t             *testing.T
	transport     http.RoundTripper
	host          string
	authorization string
}

func reader(t *testing.T, r *replica.Replica) client {
	return client{t, r.Transport, r.ReadHost, ""}.as(platform.ReadAccount, replica.ReadPassword)
}

func pusher(t *testing.T, r *replica.Replica) client {
	return client{t, r.Transport, r.WriteHost, ""}.as(platform.PushAccount, replica.PushPassword)
}

func (c client) as(account, password string) client {
	c.authorization = oci.BasicAuthorization(account, password)
	return c
}

func (c client) asSync() client { return c.as(platform.SyncAccount, replica.SyncPassword) }

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

// open sends a request; headers are pairs of name and value.
func (c client) open(method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.t.Context(), method, "https://"+c.host+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", c.authorization)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return c.transport.RoundTrip(req)
}

func (c client) stream(method, path string, body io.Reader, headers ...string) reply {
	c.t.Helper()
	resp, err := c.open(method, path, body, headers...)
	require.NoError(c.t, err)
	content, err := io.ReadAll(resp.Body)
	require.NoError(c.t, err)
	require.NoError(c.t, resp.Body.Close())
	return reply{c.t, resp.StatusCode, resp.Header, content}
}

func (c client) do(method, path string, body []byte, headers ...string) reply {
	c.t.Helper()
	return c.stream(method, path, bytes.NewReader(body), headers...)
}

func (c client) get(path string, headers ...string) reply {
	c.t.Helper()
	return c.do(http.MethodGet, path, nil, headers...)
}

func (c client) startUpload() string {
	c.t.Helper()
	return c.do(http.MethodPost, base+"/blobs/uploads/", nil).is(http.StatusAccepted).header.Get("Location")
}

func (r reply) is(status int) reply {
	r.t.Helper()
	require.Equal(r.t, status, r.status, "%.300s", r.body)
	return r
}

// refuses returns the message.
func (r reply) refuses(status int, code oci.Code) string {
	r.t.Helper()
	var body oci.ErrorBody
	require.NoError(r.t, json.Unmarshal(r.is(status).body, &body))
	require.Equal(r.t, code, body.Errors[0].Code)
	return body.Errors[0].Message
}
