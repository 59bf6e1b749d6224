package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/nodepki"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/proxy"
	"example.com/registry/lib/route"
	"example.com/registry/lib/watch"
)

// agent is a server that also writes the node's files and speaks to the API server.
type agent struct {
	*server
	api *watch.API
	// address is the one that the proxy listens on.
	address string

	// The watches write these. They are nil until their watch has first reported.
	node   atomic.Pointer[watch.Event[registryNode]]
	secret atomic.Pointer[watch.Event[watch.Secret]]
	// facts is the outcome of the last reconcile.
	facts      atomic.Pointer[facts]
	staleBytes atomic.Int64

	reconcileSoon, reportSoon wakeup

	// These spare a reconcile the work of the last one, which for a large layout would take megabytes every few seconds.
	resolved resolved
	rendered rendered
}

// resolved is the layout of a RegistryNode with the credentials of a Secret.
type resolved struct {
	node   *registryNode
	secret *watch.Secret
	layout *savedLayout
}

// Run is the agent's whole life. When ctx ends it lets transfers finish, and leaves containerd's
// files in place for the next agent.
func Run(ctx context.Context, config Config) error {
	if config.NodeName == "" {
		return errors.New("the node's name is not known: set NODE_NAME or --node-name")
	}
	unlock, err := lockState(ctx, config)
	if err != nil {
		return err
	}
	defer unlock()
	a := &agent{server: newServer(config), api: watch.NewAPI(config.restConfig), reconcileSoon: newWakeup(), reportSoon: newWakeup()}
	a.useDisk()
	if err := a.awaitIdentity(ctx); err != nil {
		return err
	}
	// Unlike the proxy's port this one is not shared, so a second agent on the node stops here.
	monitoring, err := net.Listen("tcp", config.MetricsAddress)
	if err != nil {
		return err
	}
	listener, err := proxy.Listen(ctx, config.ListenAddress)
	if err != nil {
		return errors.Join(err, monitoring.Close())
	}
	a.address = listener.Addr().String()
	config.Logger.Info("serving pulls", "address", a.address, "layoutOnDisk", a.layout != nil)

	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- a.serve(ctx, listener)
	}()
	a.reconcile()
	var tasks sync.WaitGroup
	tasks.Go(func() { a.monitor(ctx, monitoring) })
	tasks.Go(func() { a.watchNode(ctx) })
	tasks.Go(func() { a.watchSecret(ctx) })
	tasks.Go(func() { a.report(ctx) })
	tasks.Go(func() { a.measureStore(ctx) })
	tasks.Go(func() { Every(ctx, config.Resync, func() { a.proxy.Recheck(ctx) }) })
	for a.reconcileSoon.wait(ctx, config.Resync) {
		a.reconcile()
	}
	tasks.Wait()
	// The cleaner and the next agent need not wait for the last transfers.
	unlock()
	return <-served
}

func lockState(ctx context.Context, config Config) (unlock func(), err error) {
	slow := time.AfterFunc(time.Second, func() {
		config.Logger.Warn("waiting for another agent, or the cleaner, to release the node", "directory", config.StateDir())
	})
	defer slow.Stop()
	return nodefile.Lock(ctx, config.StateDir())
}

func (a *agent) refreshIdentity() {
	a.troubles.Note("renew the certificate", nodepki.Dir(a.config.PKIDir).Renew(a.config.Host(), time.Now()))
	a.troubles.Note("read the certificate", a.loadIdentity())
}

// awaitIdentity only has to wait when someone else is half-way through writing the files.
func (a *agent) awaitIdentity(ctx context.Context) error {
	for a.refreshIdentity(); a.identity.Load() == nil; a.refreshIdentity() {
		if !a.reconcileSoon.wait(ctx, time.Second) {
			return ctx.Err()
		}
	}
	return nil
}

func (a *agent) watchNode(ctx context.Context) {
	follow(ctx, a, watch.Object[registryNode]{API: a.api, Path: nodesPath, Name: a.config.NodeName}, &a.node)
}

func (a *agent) watchSecret(ctx context.Context) {
	follow(ctx, a, watch.Object[watch.Secret]{API: a.api, Path: watch.SecretsPath(platform.Namespace), Name: platform.ResolvedAuthSecret}, &a.secret)
}

// follow keeps latest up to date. A failure is stored along with the object that was last seen.
func follow[T any](ctx context.Context, a *agent, object watch.Object[T], latest *atomic.Pointer[watch.Event[T]]) {
	object.Run(ctx, func(event watch.Event[T]) {
		if previous := latest.Load(); !a.troubles.Note("watch "+object.Path, event.Err) && previous != nil {
			event.Object = previous.Object
		}
		latest.Store(&event)
		a.reconcileSoon.send()
	})
}

// reconcile brings the proxy and the node's files in line with the best layout there is.
func (a *agent) reconcile() {
	a.refreshIdentity()
	a.loadEgress()
	var f facts
	node, secret := a.node.Load(), a.secret.Load()
	if node != nil && node.Object != nil && secret != nil {
		f.node = node.Object
		f.unread, f.unusable = a.useNode(node.Object, *secret)
		a.troubles.Note("use the layout", errors.Join(f.unread, f.unusable))
	}
	switch {
	case f.node != nil && f.unread == nil && f.unusable == nil:
	case a.layout == nil || a.layout.UID == "":
		a.useDisk()
	default:
		// The trust directory may have changed.
		a.troubles.Note("use the layout again", a.use(a.layout))
	}

	if f.layout = a.layout; a.layout != nil {
		f.conflicts, f.unwritten = a.writeFiles()
		a.troubles.Note("write the node's files", f.unwritten)
		a.inspectRuntime(&f)
	}
	a.facts.Store(&f)
	a.reportSoon.send()
}

// useNode fails with unread if the credentials are not to be had, and with unusable if the layout is at fault.
func (a *agent) useNode(node *registryNode, secret watch.Event[watch.Secret]) (unread, unusable error) {
	if a.resolved.node != node || a.resolved.secret != secret.Object {
		spec, err := route.Resolve(node.Spec, cmp.Or(secret.Object, &watch.Secret{}).Data)
		if err != nil {
			return cmp.Or(secret.Err, err), nil
		}
		a.resolved = resolved{node, secret.Object, &savedLayout{Format: fileFormat, UID: node.UID, Generation: node.Generation, Spec: spec}}
	}
	previous := a.layout
	if err := a.use(a.resolved.layout); err != nil {
		return nil, err
	}
	// If an equal layout was serving already, one copy is enough.
	a.resolved.layout = a.layout
	if !previous.isOf(node) {
		a.config.Logger.Info("layout applied", "generation", node.Generation, "cache", a.layout.Spec.Cache, "routes", len(a.layout.Spec.AdditionalRoutes))
	}
	return nil, nil
}

func (l *savedLayout) isOf(node *registryNode) bool {
	return l != nil && l.UID == node.UID && l.Generation == node.Generation
}

func (a *agent) inspectRuntime(f *facts) {
	report, err := readVersioned[runtimeReport](a.config.RuntimeReport())
	a.troubles.Note("read the installer's report", err)
	if report != nil {
		f.inspected, f.sandboxImage = true, report.Settings.SandboxImage
		if len(a.table.Hosts) > 0 {
			f.runtimeProblem = report.Settings.Problem(a.config.RegistryDir)
		}
	}
	var problem error
	if condition := f.containerdCondition(); f.bypassed() {
		problem = fmt.Errorf("%s: %s", condition.Reason, condition.Message)
	}
	a.troubles.Note("configure containerd", problem)
}

// measureStore looks at what a cache that is off has left behind, and spends at most 1% of its time on it.
func (a *agent) measureStore(ctx context.Context) {
	var due time.Time
	Every(ctx, min(a.config.Resync, time.Second), func() {
		layout := a.facts.Load().layout
		switch started := time.Now(); {
		case layout == nil || layout.Spec.Cache || a.config.StorePath == "":
			a.staleBytes.Store(0)
			due = time.Time{}
		case started.After(due):
			if size := treeSize(ctx, a.config.StorePath); ctx.Err() == nil && a.staleBytes.Swap(size) != size {
				a.reportSoon.send()
			}
			due = started.Add(max(100*time.Since(started), a.config.Resync))
		}
	})
}

// wakeup merges any number of signals into one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// wait returns after a signal or after longest, and reports whether ctx is still alive.
func (w wakeup) wait(ctx context.Context, longest time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-w:
	case <-time.After(longest):
	}
	return ctx.Err() == nil
}
