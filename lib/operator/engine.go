package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/deckhouse/deckhouse/pkg/log"
	metricsstorage "github.com/deckhouse/deckhouse/pkg/metrics-storage"
	addon "github.com/flant/addon-operator/pkg/addon-operator"
	"github.com/flant/addon-operator/pkg/app"
	helmclient "github.com/flant/addon-operator/pkg/helm/client"
	"github.com/flant/addon-operator/pkg/kube_config_manager/backend"
	addonmetrics "github.com/flant/addon-operator/pkg/metrics"
	shellapp "github.com/flant/shell-operator/pkg/app"
	shellmetrics "github.com/flant/shell-operator/pkg/metrics"
	"github.com/flant/shell-operator/pkg/task/queue"
	"gopkg.in/alecthomas/kingpin.v2"
	"k8s.io/klog/v2"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"

	"example.com/registry"
	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/monitor"
	"example.com/registry/lib/platform"
)

// metrics are the hooks' own, and addon-operator's about its queues.
type metrics struct{ hooks, engine *metricsstorage.MetricStorage }

func newMetrics() *metrics {
	return &metrics{
		hooks:  metricsstorage.NewMetricStorage(metricsstorage.WithNewRegistry()),
		engine: metricsstorage.NewMetricStorage(),
	}
}

// startEngine starts addon-operator. With no settings it has no chart.
func (p *process) startEngine(ctx context.Context, settings *moduleConfig) error {
	if err := p.configureEngine(settings != nil); err != nil {
		return err
	}
	logger := log.NewLogger(log.WithOutput(os.Stderr), log.WithLevel(log.LevelError.Level()))
	log.SetDefault(logger)
	runtimelog.SetLogger(klog.Background())
	shellmetrics.InitMetrics(shellapp.PrometheusMetricsPrefix)
	addonmetrics.InitMetrics(shellapp.PrometheusMetricsPrefix)
	engine := addon.NewAddonOperator(ctx, p.metrics.engine, p.metrics.hooks, addon.WithLogger(logger))

	var source backend.ConfigHandler = alwaysEnabled{}
	if settings != nil {
		source, settings.engine = settings, engine
	}
	engine.SetupKubeConfigManager(source)
	if err := engine.Setup(); err != nil {
		return fmt.Errorf("set up addon-operator: %w", err)
	}
	dependencies := engine.ModuleManager.GetDependencies()
	dependencies.KubeEventsManager = monitor.NewManager(ctx, dependencies.KubeEventsManager, p.api.Watches)
	newClient := engine.Helm.NewClientFn
	engine.Helm.NewClientFn = func(logger *log.Logger, labels map[string]string) helmclient.HelmClient {
		return ownRelease{newClient(logger, labels)}
	}
	if err := engine.Start(ctx); err != nil {
		return fmt.Errorf("start addon-operator: %w", err)
	}
	return nil
}

// configureEngine lays out the work directory and sets addon-operator's options, which are process-wide.
func (p *process) configureEngine(withChart bool) error {
	root, err := filepath.Abs(filepath.Join(p.WorkDir, p.name))
	if err != nil {
		return err
	}
	modules, empty := filepath.Join(root, "modules"), filepath.Join(root, "global-hooks")
	chart := filepath.Join(modules, hook.ModuleDirectory)
	err = errors.Join(os.RemoveAll(root), os.MkdirAll(chart, 0o700), os.Mkdir(empty, 0o700), os.Chdir(root))
	if err == nil && withChart {
		err = os.CopyFS(chart, registry.Chart)
	}
	if err != nil {
		return fmt.Errorf("prepare the work directory: %w", err)
	}

	// Helm reads its settings from the environment. The controller must not even see the operator's release.
	helmDriver := "memory"
	if withChart {
		helmDriver = "secret"
	}
	err = errors.Join(os.Setenv("HELM_DRIVER", helmDriver), os.Setenv("KUBECONFIG", p.Kubeconfig), os.Setenv("HOME", root), os.Setenv("TMPDIR", root))
	if err != nil {
		return err
	}
	// An idle queue is polled, by default four times a second, and every change would wait for that at each hook.
	queue.DefaultWaitLoopCheckInterval, queue.DefaultDelayOnQueueIsEmpty = 50*time.Millisecond, 50*time.Millisecond
	queue.DefaultInitialDelayOnFailedTask = time.Second
	app.NumberOfParallelQueues = 1

	flags := kingpin.New(p.name, "")
	app.DefineStartCommandFlags(flags, flags.Command("start", "").Default())
	_, err = flags.Parse([]string{
		"start",
		"--namespace=" + platform.Namespace,
		"--modules-dir=" + modules,
		"--global-hooks-dir=" + empty,
		"--tmp-dir=" + filepath.Join(root, "tmp"),
		"--kube-config=" + p.Kubeconfig,
		"--kube-client-qps=100",
		"--kube-client-burst=200",
		"--helm-history-max=3",
		// Lower levels say much, and debug prints the values with their credentials.
		"--log-level=error",
		// Relative, since a socket's path is limited to 108 bytes.
		"--debug-unix-socket=./debug.socket",
	})
	return err
}

// ownRelease hides other Helm releases from addon-operator, which uninstalls those that it does not know.
type ownRelease struct{ helmclient.HelmClient }

func (o ownRelease) ListReleasesNames() ([]string, error) {
	names, err := o.HelmClient.ListReleasesNames()
	return slices.DeleteFunc(names, func(name string) bool { return name != platform.Module }), err
}
