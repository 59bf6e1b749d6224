package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects = 10
	userAgent    = "deckhouse-registry"
)

// request is one call to the endpoint.
type request struct {
	method string
	url    *url.URL
	// scope is what a token must allow.
	scope  string
	header http.Header
}

func (c *Client) url(path string) *url.URL {
	target := c.origin
	target.Path = path
	return &target
}

// do sends a request, answering challenges. It returns a reply of 2xx, whose body must be closed.
func (c *Client) do(ctx context.Context, req request) (*http.Response, error) {
	header := http.Header{}
	maps.Copy(header, c.options.Header)
	if extra, ok := ctx.Value(headerKey{}).(http.Header); ok {
		maps.Copy(header, extra)
	}
	maps.Copy(header, req.header)

	// One round learns the challenge, and one replaces a token that the registry no longer takes.
	const rounds = 3
	for round := 1; ; round++ {
		authorization, err := c.auth.authorization(ctx, req.scope)
		if err != nil {
			return nil, err
		}
		if authorization != "" {
			header.Set("Authorization", authorization)
		}
		resp, err := c.exchange(ctx, req.method, req.url, header)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			return resp, nil
		}
		failure := c.refusal(resp)
		switch {
		case resp.StatusCode != http.StatusUnauthorized:
			return nil, failure
		case !c.own(resp.Request.URL):
			return c.asGuest(ctx, req, resp, failure)
		case c.endpoint.Relay || round == rounds || !c.auth.challenged(resp.Header, req.scope, authorization):
			return nil, failure
		}
	}
}

// exchange sends one request and follows its redirects, with every wait bounded.
func (c *Client) exchange(parent context.Context, method string, target *url.URL, header http.Header) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(parent)
	waiting, answered := context.WithCancel(ctx)
	watchdog := time.AfterFunc(c.options.HeaderTimeout/2, func() {
		if err := c.awaitWhileAlive(waiting, c.own(target)); err != nil {
			cancel(err)
		}
	})
	resp, err := c.follow(ctx, method, target, header)
	watchdog.Stop()
	answered()
	body := &guardedBody{client: c, parent: parent, ctx: ctx, cancel: cancel}
	if err != nil {
		defer cancel(nil)
		return nil, body.failure(err)
	}
	body.own = c.own(resp.Request.URL) && resp.StatusCode < http.StatusInternalServerError
	body.body, resp.Body = resp.Body, body
	return resp, nil
}

// awaitWhileAlive takes over half-way through HeaderTimeout. It returns nil when ctx ends, and an
// error when the source has been busy for too long, or neither answers pings nor sends anything else.
// A ping alone would not do: it needs a connection of its own, and a crowded source is slow to make one.
func (c *Client) awaitWhileAlive(ctx context.Context, pingable bool) error {
	half := c.options.HeaderTimeout / 2
	for waited := 2 * half; ; waited += half {
		round, cancel := context.WithTimeout(ctx, half)
		heard := c.heard.Load()
		alive := pingable && c.answers(round)
		<-round.Done()
		alive = alive || pingable && c.heard.Load() != heard
		cancel()
		if ctx.Err() != nil {
			return nil
		}
		if !alive || waited >= c.options.BusyTimeout {
			return fmt.Errorf("no reply in %v", waited)
		}
	}
}

func (c *Client) answers(ctx context.Context) bool {
	resp, err := c.follow(ctx, http.MethodGet, c.url("/v2/"), http.Header{}) //nolint:bodyclose // readAndClose does
	if err != nil {
		return false
	}
	_, err = readAndClose(resp.Body, 16<<10)
	return err == nil && resp.StatusCode < 500
}

// follow does its own redirects: http.Client would send credentials on to a subdomain or another
// port, and would put signed URLs in errors and in a Referer.
func (c *Client) follow(ctx context.Context, method string, first *url.URL, header http.Header) (*http.Response, error) {
	target := first
	for range maxRedirects {
		req := &http.Request{Method: method, URL: target, Header: http.Header{"User-Agent": {userAgent}}}
		for name, values := range header {
			if sameOrigin(first, target) || followsRedirects(name) {
				req.Header[name] = values
			}
		}
		resp, err := c.connect().RoundTrip(req.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		location := resp.Header.Get("Location")
		if resp.StatusCode/100 != 3 || location == "" {
			return resp, nil
		}
		// Reading to the end keeps the connection; failing to only costs the connection.
		_, _ = readAndClose(resp.Body, 16<<10)
		if target, err = target.Parse(location); err != nil {
			return nil, errors.New("redirect to a malformed URL")
		}
	}
	return nil, fmt.Errorf("more than %d redirects", maxRedirects)
}

func followsRedirects(header string) bool { return header == "Range" || header == "Accept" }

func (c *Client) own(target *url.URL) bool { return sameOrigin(&c.origin, target) }

func sameOrigin(a, b *url.URL) bool {
	defaultPort := ":443"
	if a.Scheme == "http" {
		defaultPort = ":80"
	}
	return a.Scheme == b.Scheme && strings.EqualFold(strings.TrimSuffix(a.Host, defaultPort), strings.TrimSuffix(b.Host, defaultPort))
}

// guardedBody fails a Read that gets no byte for StallTimeout. Time between Reads is the
// consumer's, and does not count.
type guardedBody struct {
	client      *Client
	body        io.ReadCloser
	parent, ctx context.Context
	cancel      context.CancelCauseFunc
	watchdog    *time.Timer
	// own says that its bytes show the endpoint itself at work.
	own bool
}

func (b *guardedBody) Read(p []byte) (int, error) {
	timeout := b.client.options.StallTimeout
	if b.watchdog == nil {
		b.watchdog = time.AfterFunc(timeout, func() { b.cancel(fmt.Errorf("no data for %v", timeout)) })
	} else {
		b.watchdog.Reset(timeout)
	}
	n, err := b.body.Read(p)
	b.watchdog.Stop()
	if n > 0 && b.own {
		b.client.heard.Add(1)
	}
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a broken connection
		err = b.failure(err)
	}
	return n, err
}

func (b *guardedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// failure tells the caller's giving up from the source's fault.
func (b *guardedBody) failure(err error) error {
	if b.parent.Err() != nil {
		return b.parent.Err()
	}
	if b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return b.client.unreachable(err)
}

var errTooLarge = errors.New("reply is too large")

func readAndClose(body io.ReadCloser, limit int64) ([]byte, error) {
	defer closeBody(body)
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = fmt.Errorf("%w: the limit is %d bytes", errTooLarge, limit)
	}
	return data, err
}

// read returns a whole body of at most limit bytes, and closes it.
func (c *Client) read(body io.ReadCloser, limit int64) ([]byte, error) {
	data, err := readAndClose(body, limit)
	if errors.Is(err, errTooLarge) {
		return nil, c.unreachable(err)
	}
	return data, err
}

// closeBody closes something that was only read from, which has nothing to report.
func closeBody(body io.Closer) { _ = body.Close() }
