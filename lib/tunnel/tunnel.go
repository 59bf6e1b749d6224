// Package tunnel dials a pod's port through the API server, as `kubectl port-forward` does, with no local listener.
//
// Each connection has a tunnel of its own. SPDY has no flow control, so on a shared one a slow upload would hold
// up all the others.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

const (
	dialTimeout = 20 * time.Second
	// stallTimeout is how long a write may make no progress.
	stallTimeout = 2 * time.Minute
	// causeTimeout is how long the kubelet gets to say why a connection ended before its first byte.
	causeTimeout = 2 * time.Second
)

// Dial connects to a port on the pod's localhost, which for a pod on the host network is the node's.
func Dial(ctx context.Context, config *rest.Config, pod *corev1.Pod, port int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	// client-go's dialers take no context.
	dialled := make(chan result)
	go func() {
		conn, err := open(config, pod, port)
		select {
		case dialled <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	var r result
	select {
	case r = <-dialled:
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	if r.err != nil {
		return nil, fmt.Errorf("forward to the pod %s: %w", pod.Name, r.err)
	}
	return r.conn, nil
}

func open(config *rest.Config, pod *corev1.Pod, port int) (net.Conn, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	address := server.JoinPath("api/v1/namespaces", pod.Namespace, "pods", pod.Name, "portforward")
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialer(address, config)
	if err != nil {
		return nil, err
	}
	// Plain SPDY is the cheaper, but some gateways in front of an API server pass only WebSockets.
	plain := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	tunnel, _, err := portforward.NewFallbackDialer(plain, websocket, func(error) bool { return true }).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	c, err := connect(tunnel, port)
	if err != nil {
		return nil, errors.Join(err, tunnel.Close())
	}
	return c, nil
}

func connect(tunnel httpstream.Connection, port int) (*conn, error) {
	stream := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(header)
	}
	complaints, err := stream(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	data, err := stream(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	c := &conn{tunnel: tunnel, cause: make(chan string, 1)}
	var ok bool
	if c.Conn, ok = data.(net.Conn); !ok {
		return nil, fmt.Errorf("a stream of type %T is no connection", data)
	}
	go func() {
		defer close(c.cause)
		// An error in reading it means that the tunnel is gone, which the data stream shows too.
		if text, _ := io.ReadAll(io.LimitReader(complaints, 4<<10)); len(text) > 0 {
			c.cause <- string(text)
			_ = c.Close()
		}
	}()
	return c, nil
}

// conn is a tunnel's one data stream.
type conn struct {
	net.Conn
	tunnel httpstream.Connection
	// cause carries the kubelet's complaint, such as a refused connection.
	cause    chan string
	answered bool
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.answered = c.answered || n > 0; err == nil || c.answered {
		return n, err
	}
	select {
	case cause := <-c.cause:
		if cause != "" {
			return 0, errors.New(cause)
		}
	case <-time.After(causeTimeout):
	}
	return 0, err
}

func (c *conn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Write(p)
	// The tunnel's own pings must not meet the deadline later.
	return n, errors.Join(err, c.SetWriteDeadline(time.Time{}))
}

// Close does not wait for a stalled write.
func (c *conn) Close() error {
	return errors.Join(c.SetWriteDeadline(time.Now().Add(time.Second)), c.tunnel.Close())
}
