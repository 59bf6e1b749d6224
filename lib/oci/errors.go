package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Code is the error code in a registry's reply.
type Code string

// Codes of the distribution specification, then those that it leaves to the registry.
const (
	BlobUnknown         Code = "BLOB_UNKNOWN"
	BlobUploadInvalid   Code = "BLOB_UPLOAD_INVALID"
	BlobUploadUnknown   Code = "BLOB_UPLOAD_UNKNOWN"
	DigestInvalid       Code = "DIGEST_INVALID"
	ManifestBlobUnknown Code = "MANIFEST_BLOB_UNKNOWN"
	ManifestInvalid     Code = "MANIFEST_INVALID"
	ManifestUnknown     Code = "MANIFEST_UNKNOWN"
	NameInvalid         Code = "NAME_INVALID"
	NameUnknown         Code = "NAME_UNKNOWN"
	SizeInvalid         Code = "SIZE_INVALID"
	Unauthorized        Code = "UNAUTHORIZED"
	Denied              Code = "DENIED"
	Unsupported         Code = "UNSUPPORTED"
	TooManyRequests     Code = "TOOMANYREQUESTS"

	NoEndpoint          Code = "NOT_FOUND"
	RangeInvalid        Code = "RANGE_INVALID"
	PaginationInvalid   Code = "PAGINATION_NUMBER_INVALID"
	InsufficientStorage Code = "INSUFFICIENT_STORAGE"
	// Unavailable is this server's own passing trouble; UpstreamFailed is that of its sources.
	Unavailable    Code = "UNAVAILABLE"
	UpstreamFailed Code = "UPSTREAM_FAILED"
	Unknown        Code = "UNKNOWN"
)

// Status returns the HTTP status that usually goes with the code.
func (c Code) Status() int {
	switch c {
	case BlobUnknown, BlobUploadUnknown, ManifestUnknown, NameUnknown, NoEndpoint:
		return http.StatusNotFound
	case BlobUploadInvalid, DigestInvalid, ManifestBlobUnknown, ManifestInvalid, NameInvalid, SizeInvalid, PaginationInvalid:
		return http.StatusBadRequest
	case Unauthorized:
		return http.StatusUnauthorized
	case Denied:
		return http.StatusForbidden
	case Unsupported:
		return http.StatusMethodNotAllowed
	case TooManyRequests:
		return http.StatusTooManyRequests
	case RangeInvalid:
		return http.StatusRequestedRangeNotSatisfiable
	case InsufficientStorage:
		return http.StatusInsufficientStorage
	case Unavailable:
		return http.StatusServiceUnavailable
	case UpstreamFailed:
		return http.StatusBadGateway
	default:
		return http.StatusInternalServerError
	}
}

// Error is a reply to a client. Its message is sent as it is.
type Error struct {
	Status  int    `json:"-"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// RetryAfter, if positive, is sent as the header of that name.
	RetryAfter time.Duration `json:"-"`
}

// Errorf returns an Error with the code's usual status.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Status: code.Status(), Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithStatus returns a copy with another HTTP status.
func (e *Error) WithStatus(status int) *Error {
	changed := *e
	changed.Status = status
	return &changed
}

func (e *Error) Error() string { return e.Message }

// ErrorBody is the JSON body of a failed request.
type ErrorBody struct {
	Errors []*Error `json:"errors"`
}

// WriteError answers with the *Error in err's chain, or with a 500 that carries err's text.
// It returns the status sent.
func WriteError(w http.ResponseWriter, err error) int {
	reply, ok := errors.AsType[*Error](err)
	if !ok {
		reply = Errorf(Unknown, "%v", err)
	}
	// Marshalling strings cannot fail.
	body, _ := json.Marshal(ErrorBody{Errors: []*Error{reply}})
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if reply.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int((reply.RetryAfter+time.Second-1)/time.Second)))
	}
	w.WriteHeader(reply.Status)
	// A client that has gone cannot be told anything more.
	_, _ = w.Write(body)
	return reply.Status
}
