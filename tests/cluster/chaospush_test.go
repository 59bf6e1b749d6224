//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
)

const (
	pushPause   = time.Second
	pushTimeout = 10 * time.Second
)

// pusher keeps pushing new images to the published leader. A push may fail; one that succeeded must last.
type pusher struct {
	stop func()
	// pushing is held during each push, so holding it pauses the pusher.
	pushing   sync.Mutex
	transport http.RoundTripper
	// unfinished counts the uploads that were asked for and not seen to complete.
	unfinished atomic.Int64

	mu     sync.Mutex
	pushed fixture.Bundle
	last   error
}

func startPusher(t *testing.T, s *site) *pusher {
	target := s.pushTarget(t)
	p := &pusher{transport: target.Transport}
	target.Transport = p
	running, quit := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	p.stop = func() {
		quit()
		loop.Wait()
	}
	t.Cleanup(p.stop)
	loop.Go(func() {
		for i, ticks := 0, time.Tick(pushPause); running.Err() == nil; i++ {
			ctx, cancel := context.WithTimeout(t.Context(), pushTimeout)
			// As an Ingress does, it keeps the last address while it can learn no other.
			var slice discoveryv1.EndpointSlice
			if s.api.Get(ctx, client.ObjectKey{Namespace: platform.Namespace, Name: platform.PushEndpointSlice}, &slice) == nil && len(slice.Endpoints) > 0 {
				target.Address = net.JoinHostPort(slice.Endpoints[0].Addresses[0], fmt.Sprint(*slice.Ports[0].Port)) + "/" + platform.InClusterPath
			}
			p.push(ctx, target, fixture.Artifact{Repository: "pushed", Tag: fmt.Sprint(i), Content: fixture.Image(fmt.Sprint("pushed-", i), 48<<10)})
			cancel()
			<-ticks
		}
	})
	return p
}

func (p *pusher) push(ctx context.Context, target fixture.Target, artifact fixture.Artifact) {
	p.pushing.Lock()
	defer p.pushing.Unlock()
	err := fixture.Bundle{artifact}.Upload(ctx, target)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last = err; err == nil {
		p.pushed = append(p.pushed, artifact)
	}
}

func (p *pusher) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPost {
		p.unfinished.Add(1)
	}
	response, err := p.transport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusCreated && request.URL.Query().Has("digest") {
		p.unfinished.Add(-1)
	}
	return response, err
}

func (p *pusher) acknowledged() fixture.Bundle {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.pushed)
}

func (p *pusher) lastError() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}
