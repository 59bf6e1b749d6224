package proxy

import (
	"io"
	"net/http"
)

// stream copies a body to the client, passing each piece on as it arrives: containerd gives up on
// a pull that shows no progress, however slow the source is.
func (p *Proxy) stream(x *exchange, body io.Reader) (int64, error) {
	if conn := batchingConnOf(x.r.Context()); conn != nil {
		defer conn.batch()()
	}
	return p.buffers.Copy(flushingWriter{x.w, http.NewResponseController(x.w)}, body)
}

type flushingWriter struct {
	w          io.Writer
	controller *http.ResponseController
}

func (f flushingWriter) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, f.controller.Flush()
}
