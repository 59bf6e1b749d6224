//go:build bench

package bench_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

// cappedLink is one of the writers that share a rate.
type cappedLink struct {
	ctx  context.Context
	to   io.Writer
	link *rate.Limiter
}

func (w cappedLink) Write(p []byte) (int, error) {
	if err := w.link.WaitN(w.ctx, len(p)); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

type cappedReply struct {
	http.ResponseWriter
	body cappedLink
}

func (w cappedReply) Write(p []byte) (int, error) { return w.body.Write(p) }
func (w cappedReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// capLink returns another port of a host, through which it sends so many bytes a second in all.
func capLink(t *testing.T, address string, bytesPerSecond rate.Limit) string {
	host, _, err := net.SplitHostPort(address)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	link := rate.NewLimiter(bytesPerSecond, 256<<10)
	// A broken connection shows at the client, as a failed pull.
	relay := func(to io.Writer, from, other net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = from.Close(), other.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				continue
			}
			go relay(far, near, far)
			go relay(cappedLink{t.Context(), near, link}, far, near)
		}
	}()
	return listener.Addr().String()
}
