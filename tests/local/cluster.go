// Package local runs the whole module as plain processes on loopback, without root. It is what `make run` starts,
// and tests can start several at once: each cluster has a 127.a.b.0/24 of its own, so every port is the real one.
//
// The API server, etcd and the module's programs are real. The kubelet, the workload controllers and the Ingress
// are stand-ins that run what Helm rendered.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/install"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/seed"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/local/workloads"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// Names of processes. A replica's is that of its node.
const (
	Operator   = "operator"
	Controller = "controller"
	Agent      = "agent"
)

const (
	masters      = 3
	syncInterval = 250 * time.Millisecond
	// Hosts of the cluster's subnet.
	ingressHost     = 2
	firstMasterHost = 10
)

// Options configure a cluster.
type Options struct {
	// Dir takes all state, and the log, pid and down files of every process.
	Dir string
	// Args are added to the arguments of the module's containers, by their name.
	Args map[string][]string
	// Env is added to the environment of the module's programs.
	Env []string
	// Manifests are applied before the operator starts.
	Manifests string
}

// Cluster is a control plane and three masters, of which the first runs an agent.
type Cluster struct {
	*controlplane.ControlPlane
	Dir string
	// Client is the administrator's. It knows the module's kinds.
	Client client.Client
	Nodes  []*kubelet.Kubelet

	subnet   *loopback.Subnet
	ingress  *ingress
	logFile  *os.File
	stopSync func()
}

// Start brings up a cluster with the operator installed and the module off. ctx bounds the start only.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	subnet, err := loopback.Claim()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: options.Dir, subnet: subnet}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) (err error) {
	// The images are never pulled: their names only select a program.
	source := install.Source{Registry: "local.invalid/registry", Version: "dev"}
	programs := map[string]string{}
	for _, name := range seed.Programs() {
		if programs[source.Image(name)], err = tools.Find(ctx, tools.Program(name)); err != nil {
			return err
		}
	}
	if programs["/"+platform.InstallerProgram], err = tools.Find(ctx, tools.Installer); err != nil {
		return err
	}
	if c.ControlPlane, err = controlplane.Start(ctx, controlplane.Options{Dir: c.Dir}); err != nil {
		return err
	}
	if err := c.Apply(ctx, options.Manifests); err != nil {
		return err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return err
	}
	if c.Client, err = client.New(c.Admin, client.Options{Scheme: kinds}); err != nil {
		return err
	}
	if c.logFile, err = os.Create(filepath.Join(c.Dir, "kubelet.log")); err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(c.logFile, nil))
	for i := range byte(masters) {
		if err := c.addMaster(ctx, i, kubelet.Config{Programs: programs, Args: options.Args, Env: options.Env, Log: log}); err != nil {
			return err
		}
	}
	if c.ingress, err = startIngress(c, log); err != nil {
		return err
	}
	c.startSync(log)
	return c.installOperator(ctx, source)
}

func (c *Cluster) addMaster(ctx context.Context, ordinal byte, config kubelet.Config) error {
	config.Name, config.Address = fmt.Sprintf("master-%d", ordinal), c.subnet.Host(firstMasterHost+ordinal)
	config.Labels = map[string]string{
		corev1.LabelHostname: config.Name, corev1.LabelOSStable: "linux", "node-role.kubernetes.io/control-plane": "",
	}
	config.Root = filepath.Join(c.Dir, config.Name)
	config.Moved = map[string]string{platform.StorePath: filepath.Join(config.Root, "store")}
	config.RunDir, config.ProcessName, config.Plane = c.Dir, processName, c.ControlPlane
	node, err := kubelet.Register(ctx, config)
	if err != nil {
		return err
	}
	c.Nodes = append(c.Nodes, node)
	return nil
}

func processName(pod *corev1.Pod) string {
	switch app := pod.Labels[platform.AppLabel]; app {
	case platform.StoreWorkload:
		return pod.Spec.NodeName
	case platform.OperatorWorkload, platform.ControllerWorkload, platform.AgentWorkload:
		return strings.TrimPrefix(app, "registry-")
	}
	return strings.TrimPrefix(pod.Name, "registry-")
}

func (c *Cluster) installOperator(ctx context.Context, source install.Source) error {
	objects, err := install.Objects(source)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.Client.Create(ctx, object); err != nil {
			return fmt.Errorf("install the operator: %w", err)
		}
	}
	return c.AwaitReady(ctx, Operator)
}

func (c *Cluster) startSync(log *slog.Logger) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	c.stopSync = func() { cancel(); <-done }
	go func() {
		defer close(done)
		var last error
		for ctx.Err() == nil {
			err := c.sync(ctx)
			if err != nil && ctx.Err() == nil && (last == nil || last.Error() != err.Error()) {
				log.Warn("a step will be tried again", "error", err)
			}
			last = err
			select {
			case <-ctx.Done():
			case <-time.After(syncInterval):
			}
		}
	}()
}

// sync takes one step for every stand-in. While the API server is away, processes keep running and restarting.
func (c *Cluster) sync(ctx context.Context) error {
	pods, err := c.Clientset.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	manager := workloads.Manager{Client: c.Clientset, Namespace: platform.Namespace, RunsOn: func(daemonSet, node string) bool {
		return daemonSet != platform.InstallerWorkload || node == c.AgentNode().Name
	}}
	errs := []error{manager.Sync(ctx, pods.Items), c.ingress.sync(ctx)}
	for _, node := range c.Nodes {
		errs = append(errs, node.Sync(ctx, pods.Items))
	}
	return errors.Join(errs...)
}

// StopStandIns ends the work of the stand-in controllers and kubelets. The processes that run go on.
func (c *Cluster) StopStandIns() { c.stopSync() }

// AgentNode returns the node that runs the agent.
func (c *Cluster) AgentNode() *kubelet.Kubelet { return c.Nodes[0] }

// Process returns a running pod's process by name, or nil if there is no such pod.
func (c *Cluster) Process(name string) *process.Daemon {
	for _, node := range c.Nodes {
		if daemon := node.Daemon(name); daemon != nil {
			return daemon
		}
	}
	return nil
}

// AwaitReady waits until the API shows the latest run of a process as a Ready pod.
func (c *Cluster) AwaitReady(ctx context.Context, name string) error {
	err := process.Poll(ctx, func(ctx context.Context) error { return c.checkReady(ctx, name) })
	if daemon := c.Process(name); err != nil && daemon != nil {
		return fmt.Errorf("%w\n%s", err, daemon.LogTail())
	}
	return err
}

func (c *Cluster) checkReady(ctx context.Context, name string) error {
	daemon := c.Process(name)
	if daemon == nil {
		return fmt.Errorf("%s has not started", name)
	}
	run, restarts := daemon.Current()
	pods, err := c.Clientset.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if run == nil || !run.Running() || !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		return processName(&pod) == name && workloads.IsReady(pod) && int(pod.Status.ContainerStatuses[0].RestartCount) == restarts
	}) {
		return fmt.Errorf("%s is not ready", name)
	}
	return nil
}

// Stop kills every process. The directory stays.
func (c *Cluster) Stop() {
	if c.stopSync != nil {
		c.stopSync()
	}
	if c.ingress != nil {
		c.ingress.stop()
	}
	for _, node := range c.Nodes {
		node.Stop()
	}
	if c.ControlPlane != nil {
		c.ControlPlane.Stop()
	}
	if c.logFile != nil {
		_ = c.logFile.Close()
	}
	c.subnet.Release()
}
