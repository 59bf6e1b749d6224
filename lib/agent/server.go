package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/nodepki"
	"example.com/registry/lib/proxy"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// server is the part of the agent that only reads the node's files: the proxy, its certificate
// and its layout. Its methods, but for serve, are for one goroutine.
type server struct {
	config   Config
	proxy    *proxy.Proxy
	troubles *Troubles
	egress   egress
	identity atomic.Pointer[nodepki.Identity]
	// layout and table are what is served, or nil.
	layout *savedLayout
	table  *route.Table
	// extraCA is what the trust directory held when table was made.
	extraCA string
}

func newServer(config Config) *server {
	s := &server{config: config, troubles: &Troubles{Logger: config.Logger}}
	s.proxy = proxy.New(proxy.Options{Logger: config.Logger, Hold: config.Hold, Client: upstream.Options{Proxy: s.egress.choose}})
	s.loadEgress()
	return s
}

func (s *server) loadEgress() {
	s.troubles.Note("read the HTTP proxy", s.egress.load(s.config.EgressFile()))
}

// loadIdentity keeps the certificate in use if the files cannot be read.
func (s *server) loadIdentity() error {
	identity, err := nodepki.Dir(s.config.PKIDir).Load()
	if err == nil {
		s.identity.Store(&identity)
	}
	return err
}

// use serves a layout whole, or fails and leaves the previous one serving.
func (s *server) use(layout *savedLayout) error {
	extraCA, err := s.config.extraCA()
	s.troubles.Note("read the trust directory", err)
	if s.layout != nil && extraCA == s.extraCA && reflect.DeepEqual(layout, s.layout) {
		return nil
	}
	table, err := route.Compile(layout.Spec, extraCA)
	if err != nil {
		return err
	}
	if err := s.proxy.Apply(table); err != nil {
		return err
	}
	s.layout, s.table, s.extraCA = layout, table, extraCA
	return nil
}

// useDisk serves the copy of the layout, or failing that the bootstrap layout.
func (s *server) useDisk() {
	try := func(task string, read func() (*savedLayout, error)) bool {
		layout, err := read()
		if layout != nil {
			err = s.use(layout)
		}
		s.troubles.Note(task, err)
		return layout != nil && err == nil
	}
	if !try("use the copy of the layout", s.config.cachedLayout) {
		try("use the bootstrap layout", s.config.bootstrapLayout)
	}
}

func (s *server) serve(ctx context.Context, listener net.Listener) error {
	return s.proxy.Serve(ctx, listener, func() *tls.Certificate { return &s.identity.Load().Certificate }, s.config.Drain)
}

// StandIn answers pulls on the agent's port from the node's files, beside the agent or in its
// absence, until ctx ends. It writes nothing. It returns once it listens, and wait returns once
// it has drained.
func StandIn(ctx context.Context, config Config) (wait func() error, err error) {
	s := newServer(config)
	if err := s.loadIdentity(); err != nil {
		return nil, err
	}
	if s.useDisk(); s.table == nil {
		return nil, errors.New("the node has no layout on disk")
	}
	listener, err := proxy.Listen(ctx, config.ListenAddress)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.serve(ctx, listener) })
	group.Go(func() error {
		Every(ctx, min(config.Resync, time.Second), func() {
			s.troubles.Note("read the certificate", s.loadIdentity())
			s.loadEgress()
			s.useDisk()
		})
		return nil
	})
	return group.Wait, nil
}

// Every calls step at once, and then after each pause, until ctx ends.
func Every(ctx context.Context, pause time.Duration, step func()) {
	for ctx.Err() == nil {
		step()
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// Troubles logs the failures of tasks that are retried for ever: each once, and once more when it is over.
type Troubles struct {
	Logger *slog.Logger
	mu     sync.Mutex
	last   map[string]string
}

// Note takes the outcome of one try at a task, and reports whether it succeeded.
func (t *Troubles) Note(task string, err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, failing := t.last[task]
	switch {
	case err == nil && failing:
		delete(t.last, task)
		t.Logger.Info("task works again", "task", task)
	case err != nil && err.Error() != last && !errors.Is(err, context.Canceled):
		if t.last == nil {
			t.last = map[string]string{}
		}
		t.last[task] = err.Error()
		t.Logger.Warn("task failed and will be retried", "task", task, "error", err)
	}
	return err == nil
}
