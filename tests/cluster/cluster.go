package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// hubAddress is the API server's. Other servers of the hub count up from it, and nodes from firstNodeHost.
const (
	subnet        = "10.77.0."
	hubAddress    = subnet + "1"
	firstNodeHost = 11
)

// Cluster is a control plane and the nodes that were added to it. The control plane runs in the hub, so that it
// survives the loss of any master.
type Cluster struct {
	*controlplane.ControlPlane
	// Dir holds what Run's prepare left, and Logs the logs of every process and pod.
	Dir, Logs string

	workspace         *workspace
	kubelet           string
	controllerManager *process.Daemon

	mu      sync.Mutex
	nodes   []*Node
	servers int
}

func start(t *testing.T, w *workspace) *Cluster {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{Dir: w.logs(), Address: hubAddress, Kubelets: true})
	require.NoError(t, err)
	c := &Cluster{ControlPlane: plane, Dir: w.dir, Logs: w.logs(), workspace: w, kubelet: tools.Path(t, tools.Kubelet)}
	c.startComponent(t, tools.KubeScheduler)
	c.controllerManager = c.startComponent(t, tools.KubeControllerManager,
		"--use-service-account-credentials",
		"--root-ca-file="+plane.CAFile,
		"--service-account-private-key-file="+plane.ServiceAccountKeyFile,
		"--flex-volume-plugin-dir="+filepath.Join(w.dir, "volume-plugins"),
		"--node-monitor-period=1s",
		"--node-monitor-grace-period=25s")
	go c.keepPodLogs(t.Context())
	// Nothing is stopped here: it all ends with the hub.
	t.Cleanup(func() {
		if t.Failed() && os.Getenv(holdVariable) != "" {
			t.Log("holding the cluster until it is interrupted")
			time.Sleep(24 * time.Hour)
		}
	})
	return c
}

func (c *Cluster) startComponent(t *testing.T, program tools.Program, args ...string) *process.Daemon {
	name := string(program)
	kubeconfig := filepath.Join(c.Dir, name+".conf")
	require.NoError(t, controlplane.WriteKubeconfig(kubeconfig, c.User("system:"+name)))
	daemon, err := process.Supervise(process.Spec{
		Name: name, Dir: c.Logs, Path: tools.Path(t, program),
		Args: append(args, "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0"),
	})
	require.NoError(t, err)
	return daemon
}

// StopAPIServer also ends the controller manager, as the loss of its lease would. One that ran on would take every
// node for dead until its watches were back.
func (c *Cluster) StopAPIServer() error {
	return errors.Join(c.ControlPlane.StopAPIServer(), c.controllerManager.Down())
}

// StartAPIServer ends StopAPIServer.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if err := c.ControlPlane.StartAPIServer(ctx); err != nil {
		return err
	}
	return c.controllerManager.Up()
}

// NewAddress gives the hub one more address that the nodes can reach, for a server that the test runs.
func (c *Cluster) NewAddress(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers++
	address := fmt.Sprint(subnet, 1+c.servers)
	_, err := run(ctx, "", "ip", "address", "add", address+"/24", "dev", "switch")
	return address, err
}

// Nodes returns every node that was ever added, in that order.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// keepPodLogs links each container's log into Logs/pods, since the kubelet deletes it with the pod.
func (c *Cluster) keepPodLogs(ctx context.Context) {
	kept := filepath.Join(c.Logs, "pods")
	_ = os.Mkdir(kept, 0o755)
	for ticks := time.Tick(500 * time.Millisecond); ctx.Err() == nil; <-ticks {
		for _, node := range c.Nodes() {
			pods := node.logDir() + "/pods/"
			logs, _ := filepath.Glob(pods + "*/*/*.log")
			for _, log := range logs {
				// A log that is linked already, or gone, is no fault.
				_ = os.Link(log, filepath.Join(kept, node.Name+"_"+strings.ReplaceAll(strings.TrimPrefix(log, pods), "/", "_")))
			}
		}
	}
}

// run returns what a command of the hub printed.
func run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", command, err, output)
	}
	return string(output), nil
}
