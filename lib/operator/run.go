// Package operator runs addon-operator in one of two roles: the operator, which renders the chart from the
// ModuleConfig, and the controller, which runs the control hooks.
package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/registry/hooks/control"
	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/module"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/lease"
	"example.com/registry/lib/platform"
)

// ErrRestart asks for a new process. addon-operator can neither be started twice nor change its bindings.
var ErrRestart = errors.New("the process must start afresh")

const retryInterval = 2 * time.Second

// Options are those of both roles.
type Options struct {
	// Kubeconfig is empty inside a cluster.
	Kubeconfig    string
	ListenAddress string
	WorkDir       string
	Log           *slog.Logger
}

// process is one run of a role.
type process struct {
	Options
	name    string
	hooks   []hook.Hook
	config  *rest.Config
	api     *kube.Client
	metrics *metrics
	ready   atomic.Bool
}

// RunOperator runs the operator until ctx ends.
func RunOperator(ctx context.Context, options Options, images module.Images) error {
	p := &process{Options: options, name: platform.OperatorWorkload, hooks: module.Hooks(images)}
	return p.run(ctx, func(ctx context.Context) error {
		if err := p.retry(ctx, "install the CRDs", func() error { return p.installCRDs(ctx) }); err != nil {
			return err
		}
		p.ready.Store(true)
		go p.arbitrateWhileOff(ctx)
		return p.runHooks(ctx, newModuleConfig(p))
	})
}

// RunController runs the controller until ctx ends.
func RunController(ctx context.Context, options Options) error {
	p := &process{Options: options, name: platform.ControllerWorkload, hooks: control.Hooks()}
	return p.run(ctx, func(ctx context.Context) error {
		p.ready.Store(true)
		return p.runHooks(ctx, nil)
	})
}

// run serves the probes, and runs lead under the role's lease.
func (p *process) run(parent context.Context, lead func(context.Context) error) (err error) {
	if p.config, err = clientcmd.BuildConfigFromFlags("", p.Kubeconfig); err != nil {
		return fmt.Errorf("read the kubeconfig: %w", err)
	}
	if p.api, err = kube.NewClient(p.config); err != nil {
		return err
	}
	leases, err := coordination.NewForConfig(p.config)
	if err != nil {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	p.metrics = newMetrics()

	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var leading atomic.Bool
	elector := lease.New(lease.Config{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: platform.Namespace, Name: p.name},
			Labels:    map[string]string{platform.ModuleLabel: platform.Module},
			Client:    leases,
			// No two processes on a host share a port, and a restarted one takes its lease back at once.
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + p.ListenAddress},
		},
		Want: func(lease.State) bool { return true },
		Lead: func(ctx context.Context) {
			leading.Store(true)
			if err := lead(ctx); ctx.Err() == nil {
				stop(err)
			}
			stop(fmt.Errorf("%w: the lease was lost", ErrRestart))
		},
		Log: p.Log,
	})

	listener, err := net.Listen("tcp", p.ListenAddress)
	if err != nil {
		return err
	}
	// Ours, since addon-operator's server opens its profiler to the node's network.
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: p.handler(func() bool {
		state := elector.State()
		return p.ready.Load() || !leading.Load() && state.Connected && state.Holder != ""
	})}
	go func() { stop(server.Serve(listener)) }()
	defer func() { _ = server.Close() }()

	if err := elector.Run(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func (p *process) handler(ready func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /metrics", p.metrics.hooks.Handler())
	mux.Handle("GET /metrics/queues", p.metrics.engine.Handler())
	return mux
}

// runHooks runs addon-operator until ctx ends, or until one of Deckhouse's or Prometheus's kinds comes or goes.
func (p *process) runHooks(ctx context.Context, settings *moduleConfig) error {
	optional := hook.OptionalKinds(p.hooks)
	if settings != nil {
		optional = append(optional, monitoringKinds()...)
	}
	var served []kube.Ref
	err := p.retry(ctx, "discover the optional kinds", func() (err error) {
		if served, err = p.api.Served(ctx, optional); err != nil || settings == nil {
			return err
		}
		return p.forgetRemovedKinds(served)
	})
	if err != nil {
		return err
	}
	hook.Register(p.hooks, served, boundAPI{p.api, ctx.Done()}, p.Log)
	if err := p.startEngine(ctx, settings); err != nil {
		return err
	}
	p.Log.Info("started", "role", p.name)
	return wait.PollUntilContextCancel(ctx, retryInterval, false, func(ctx context.Context) (bool, error) {
		if now, err := p.api.Served(ctx, optional); err == nil && !slices.Equal(now, served) {
			return false, fmt.Errorf("%w: the optional kinds have changed", ErrRestart)
		}
		return false, nil
	})
}

func (p *process) retry(ctx context.Context, task string, try func() error) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(context.Context) (bool, error) {
		err := try()
		if err != nil {
			p.Log.Error("retrying", "task", task, "error", err)
		}
		return err == nil, nil
	})
}

// boundAPI refuses writes once the lease is lost, whatever a hook is in the middle of.
type boundAPI struct {
	kube.API
	lost <-chan struct{}
}

func (b boundAPI) Write(ctx context.Context, write kube.Write) error {
	select {
	case <-b.lost:
		return errors.New("the lease was lost")
	default:
		return b.API.Write(ctx, write)
	}
}
