// Package record keeps the requests that a test server was sent in a file, so that another process can read them.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
)

// FileVariable is the environment variable that tells the test build of distribution where to record.
const FileVariable = "RECORD_REQUESTS"

// Request is one request as it arrived, credentials included.
type Request struct {
	Method string
	Path   string
	Query  string
	Header http.Header
}

// BasicAuth returns the request's Basic credentials, if it had any.
func (r Request) BasicAuth() (username, password string, ok bool) {
	return (&http.Request{Header: r.Header}).BasicAuth()
}

// Handler records each request before next sees it, so a client that has its answer will find it recorded.
func Handler(file string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := appendTo(file, Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func appendTo(file string, request Request) error {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(out).Encode(request), out.Close())
}

// Read returns the recorded requests, oldest first.
func Read(file string) ([]Request, error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var requests []Request
	// A last line without its newline is still being written.
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var request Request
		if err := json.Unmarshal(line, &request); err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}
