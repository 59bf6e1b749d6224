package oci

import (
	"encoding/json"
	"io"
	"net/http"
)

// ReadError is the inverse of WriteError. It is for the module's own servers, whose messages are safe to repeat.
func ReadError(response *http.Response) *Error {
	var body ErrorBody
	if json.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&body) != nil || len(body.Errors) == 0 || body.Errors[0] == nil {
		return &Error{Status: response.StatusCode, Code: Unknown, Message: response.Status}
	}
	return body.Errors[0].WithStatus(response.StatusCode)
}
