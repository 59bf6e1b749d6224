package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

const (
	// inlineBody fits, with its headers, the buffer from which net/http sends a reply in one write.
	inlineBody = 3 << 10
	// drainTime is how long a refused body is still read, so that its sender sees the refusal and not a reset.
	drainTime = 2 * time.Second
)

// exchange is one request on its way to an answer.
type exchange struct {
	*Server
	w http.ResponseWriter
	r *http.Request
	// req is as the client put it; repository is the store's name for req.Repository.
	req        oci.Request
	repository string
	rights     rights
	reach      cache.Reach
	event      Event
}

// Handler returns a listener's handler without its TLS, and so without the demand for a client certificate.
func (s *Server) Handler(which Listener) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{Server: s, w: w, r: r, event: Event{Listener: which}}
		if r.ContentLength != 0 {
			// Even a body that nobody reads is waited for, by net/http.
			x.awaitBody(s.opts.StallTimeout)
		}
		if err := x.answer(); err != nil {
			x.fail(err)
		}
		if s.opts.Observe != nil {
			s.opts.Observe(x.event)
		}
		if x.event.Broken {
			panic(http.ErrAbortHandler)
		}
	})
}

func (x *exchange) answer() (err error) {
	settings := x.settings.Load()
	if x.rights = settings.authenticate(x.header("Authorization"), x.opts.Now); x.rights == 0 {
		x.set("Www-Authenticate", `Basic realm="registry"`)
		return oci.Errorf(oci.Unauthorized, "authentication is required")
	}
	if x.event.Listener == Read && x.opts.Peer != nil && strings.HasPrefix(x.r.URL.Path, PeerPrefix) {
		if err := x.require(maySync, "use the peer endpoints"); err != nil {
			return err
		}
		x.event.Status = http.StatusOK
		x.opts.Peer.ServeHTTP(x.w, x.r)
		return nil
	}
	if x.req, err = oci.ParsePath(x.r.URL.Path); err != nil {
		return err
	}
	x.event.Kind = x.req.Kind
	if x.event.Listener == Write {
		return x.answerPusher()
	}
	if !x.reading() {
		x.set("Allow", "GET, HEAD")
		return oci.Errorf(oci.Unsupported, "this listener only serves reads; push to the published endpoint")
	}
	switch x.reach = cache.Reach(x.header(cache.ReachHeader)); x.reach {
	case cache.Anywhere, cache.Forwarded, cache.Confirming, cache.Held, cache.Pullable:
	default:
		return oci.Errorf(oci.Unsupported, "unknown %s %.40q", cache.ReachHeader, x.reach).WithStatus(http.StatusBadRequest)
	}
	if x.req.Repository != "" {
		var known bool
		if x.repository, known = settings.resolve(x.query(oci.NamespaceParam), x.req.Repository); !known {
			return oci.Errorf(oci.NameUnknown, "this registry does not serve %s under that name", x.req.Repository)
		}
	}
	return x.read()
}

func (x *exchange) reading() bool { return x.r.Method == http.MethodGet || x.head() }

func (x *exchange) head() bool { return x.r.Method == http.MethodHead }

func (x *exchange) require(needed rights, action string) error {
	if x.rights&needed == 0 {
		return oci.Errorf(oci.Denied, "this account may not %s", action)
	}
	return nil
}

// header and set take canonical names, and spare the cost of making them so.
func (x *exchange) header(name string) string {
	if values := x.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (x *exchange) set(name, value string) { x.w.Header()[name] = []string{value} }

func (x *exchange) query(name string) string {
	if x.r.URL.RawQuery == "" {
		return ""
	}
	return x.r.URL.Query().Get(name)
}

func (x *exchange) status(status int) error {
	x.event.Status = status
	x.w.WriteHeader(status)
	return nil
}

// send answers with a body that is in memory.
func (x *exchange) send(mediaType string, body []byte) error {
	x.set("Content-Type", mediaType)
	x.set("Content-Length", strconv.Itoa(len(body)))
	if x.head() {
		return x.status(http.StatusOK)
	}
	_, err := (&bodyWriter{exchange: x, status: http.StatusOK, length: int64(len(body))}).Write(body)
	return err
}

func (x *exchange) sendJSON(mediaType string, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return x.send(mediaType, body)
}

// bodyWriter sends the status with the first byte, so that a failure before then is still an error
// reply. Each write goes out at once, in one system call.
type bodyWriter struct {
	*exchange
	status int
	length int64
}

func (b *bodyWriter) Write(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if b.event.Status == 0 {
		b.event.Status = b.status
		b.w.WriteHeader(b.status)
	}
	b.event.Sent += int64(len(p))
	if int64(len(p)) == b.length && len(p) <= inlineBody {
		return b.w.Write(p)
	}
	write := func() error {
		if n, err = b.w.Write(p); err != nil {
			return err
		}
		return http.NewResponseController(b.w).Flush()
	}
	if c, ok := b.r.Context().Value(connKey{}).(*conn); ok {
		err = c.gather(len(p), write)
	} else {
		err = write()
	}
	return n, err
}

// Read reads the request's body, for as long as it keeps coming.
func (x *exchange) Read(p []byte) (int, error) {
	if x.r.ContentLength != 0 {
		x.awaitBody(x.opts.StallTimeout)
	}
	return x.r.Body.Read(p)
}

func (x *exchange) awaitBody(patience time.Duration) {
	// It fails only on a closed connection, which the next read reports.
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(patience))
}

func (x *exchange) fail(err error) {
	reply := x.reply(err)
	gone := x.r.Context().Err() != nil
	if !gone && (reply.Status >= http.StatusInternalServerError || x.event.Status != 0) {
		x.failures.Do(func() {
			x.opts.Log.Warn("request failed", "listener", x.event.Listener, "method", x.r.Method, "path", x.req.Path(), "error", err)
		})
	}
	if x.event.Status != 0 {
		x.event.Broken = true
		return
	}
	for _, name := range []string{oci.DigestHeader, "Etag", "Cache-Control"} {
		delete(x.w.Header(), name)
	}
	x.set(oci.APIVersionHeader, oci.APIVersion)
	control := http.NewResponseController(x.w)
	drain := x.r.ContentLength != 0 && x.rights != 0 && x.header("Expect") == "" && control.EnableFullDuplex() == nil
	if drain {
		x.set("Connection", "close")
	}
	x.event.Status = oci.WriteError(x.w, reply)
	if drain && control.Flush() == nil {
		x.awaitBody(drainTime)
		// It ends when the client has read the refusal and hung up, which is an error.
		_, _ = io.Copy(io.Discard, x.r.Body)
	}
}

func (x *exchange) reply(err error) *oci.Error {
	if reply, ok := errors.AsType[*oci.Error](err); ok {
		return reply
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		if reference := x.req.Reference(); reference != "" {
			return x.req.NotFound(reference + " of " + x.req.Repository + ": " + err.Error())
		}
		return x.req.NotFound(x.req.Repository + ": " + err.Error())
	case upstream.Failures(err) != nil:
		return upstream.Reply(x.req, err)
	case errors.Is(err, upstream.ErrNotFound):
		return x.req.NotFound(err.Error())
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return oci.Errorf(oci.Unavailable, "the request was given up: %v", err)
	}
	return oci.Errorf(oci.Unknown, "%v", err)
}
