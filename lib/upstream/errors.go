package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/registry/lib/oci"
)

// The kinds of failure, for errors.Is. The end of the caller's context is returned as it is.
var (
	ErrNotFound    = errors.New("not found")
	ErrDenied      = errors.New("credentials refused")
	ErrRateLimited = errors.New("rate limited")
	// ErrUnreachable covers no answer, a server error and an answer that makes no sense.
	ErrUnreachable = errors.New("unreachable")
	// ErrRange says that a range starts past the end of its blob.
	ErrRange = errors.New("range not satisfiable")
)

// MaxRetryAfter caps the wait that a source can ask for.
const MaxRetryAfter = 10 * time.Minute

// Error is the failure of one source.
type Error struct {
	Source string
	// Kind is one of the Err values.
	Kind error
	// Status is that of the reply, or zero if there was none.
	Status int
	// RetryAfter is the wait that the source asked for, if any.
	RetryAfter time.Duration
	// Challenges are the WWW-Authenticate headers of a Relay endpoint's 401.
	Challenges []string
	Cause      error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v: %v", e.Source, e.Kind, e.Cause) }

// Unwrap exposes the kind and the cause.
func (e *Error) Unwrap() []error { return []error{e.Kind, e.Cause} }

// restarting reports whether the source's host is up while nothing serves its port.
func (e *Error) restarting() bool {
	return errors.Is(e.Cause, syscall.ECONNREFUSED) || errors.Is(e.Cause, syscall.ECONNRESET) || errors.Is(e.Cause, io.EOF)
}

// GroupError is the failure of every source of a Group.
type GroupError struct {
	Failures []*Error
}

func (e *GroupError) Error() string {
	if len(e.Failures) == 0 {
		return "no source is configured"
	}
	causes := make([]string, len(e.Failures))
	for i, failure := range e.Failures {
		causes[i] = failure.Error()
	}
	return strings.Join(causes, "; ")
}

// Unwrap returns the one kind that sums up the failures. It is ErrNotFound only if every source
// said so, since one that gave no verdict may be the one that has the object.
func (e *GroupError) Unwrap() error {
	for _, kind := range []error{ErrRange, ErrRateLimited, ErrUnreachable, ErrDenied} {
		if e.any(kind) {
			return kind
		}
	}
	return ErrNotFound
}

func (e *GroupError) any(kind error) bool {
	return slices.ContainsFunc(e.Failures, func(failure *Error) bool { return errors.Is(failure.Kind, kind) })
}

// Failures returns the failure of each source that err tells of.
func Failures(err error) []*Error {
	if group, ok := errors.AsType[*GroupError](err); ok {
		return group.Failures
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return []*Error{failure}
	}
	return nil
}

// RetryAfter returns the longest wait that a source in err asked for, or zero.
func RetryAfter(err error) time.Duration {
	var wait time.Duration
	for _, failure := range Failures(err) {
		wait = max(wait, failure.RetryAfter)
	}
	return wait
}

// Reply turns an error of this package into the answer to a client that made req. A refusal of our
// own credentials becomes a 502, because a 401 would ask the client for its own.
func Reply(req oci.Request, err error) *oci.Error {
	switch {
	case errors.Is(err, ErrNotFound):
		return req.NotFound(err.Error())
	case errors.Is(err, ErrRange):
		return oci.Errorf(oci.RangeInvalid, "%v", err)
	case errors.Is(err, ErrRateLimited):
		reply := oci.Errorf(oci.TooManyRequests, "%v", err)
		reply.RetryAfter = RetryAfter(err)
		return reply
	}
	return oci.Errorf(oci.UpstreamFailed, "%v", err)
}

func (c *Client) unreachable(cause error) *Error {
	return &Error{Source: c.String(), Kind: ErrUnreachable, Cause: cause}
}

// refusal reads and closes a reply whose status is not the one wanted.
func (c *Client) refusal(resp *http.Response) *Error {
	failure := c.unreachable(fmt.Errorf("%d %s%s", resp.StatusCode, http.StatusText(resp.StatusCode), c.explanation(resp)))
	failure.Status = resp.StatusCode
	failure.RetryAfter = parseRetryAfter(resp.Header.Get("Retry-After"), time.Now())
	redirected := !c.own(resp.Request.URL)
	switch resp.StatusCode {
	case http.StatusTooManyRequests:
		failure.Kind = ErrRateLimited
	case http.StatusRequestedRangeNotSatisfiable:
		failure.Kind = ErrRange
	case http.StatusNotFound:
		failure.Kind = ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		failure.Kind = ErrDenied
		if c.endpoint.Relay && !redirected {
			failure.Challenges = resp.Header.Values("Www-Authenticate")
		}
	}
	if redirected {
		failure.Cause = fmt.Errorf("%w from %s", failure.Cause, resp.Request.URL.Host)
	}
	return failure
}

// explanation returns what is safe to repeat of an error body. A foreign registry may echo
// credentials or signed URLs in its message, so only a code that the protocol defines is kept.
func (c *Client) explanation(resp *http.Response) string {
	var body oci.ErrorBody
	data, err := readAndClose(resp.Body, 16<<10)
	if err != nil || json.Unmarshal(data, &body) != nil || len(body.Errors) == 0 || body.Errors[0] == nil {
		return ""
	}
	switch first := body.Errors[0]; {
	case c.endpoint.Direct:
		return fmt.Sprintf(" (%.1000s)", first.Message)
	case first.Code.Status() != http.StatusInternalServerError:
		return fmt.Sprintf(" (%s)", first.Code)
	}
	return ""
}

func parseRetryAfter(header string, now time.Time) time.Duration {
	var wait time.Duration
	// For a number out of range, ParseInt returns the nearest one within it.
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		wait = at.Sub(now)
	}
	return min(max(wait, 0), MaxRetryAfter)
}
