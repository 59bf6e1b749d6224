package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

//go:embed node.sh
var nodeScript string

// joinCgroups moves the shell into the cgroups named before "--", and becomes the command after it.
const joinCgroups = `set -e; while [ "$1" != -- ]; do echo 0 >"$1/cgroup.procs"; shift; done; shift; exec "$@"`

// MasterLabel marks and taints a control-plane node.
const MasterLabel = "node-role.kubernetes.io/control-plane"

// Machine describes a node to add.
type Machine struct {
	// Name has at most 15 characters, as it also names the node's port on the switch.
	Name   string
	Master bool
	// SandboxImage is containerd's. The node starts with no image at all.
	SandboxImage string
	// TrustedCAs are the PEM certificates of the machine's system trust store.
	TrustedCAs []string
	// Containerd2 runs containerd 2 in place of Debian's 1.6. The shim and ctr stay Debian's.
	Containerd2 bool
	// NoHostsFiles leaves containerd's config_path unset, as its default configuration does.
	NoHostsFiles bool
}

// Node is a machine with containerd and a kubelet.
type Node struct {
	Machine
	Address string
	CRI

	cluster    *Cluster
	containerd string
	host       int
	cgroups    cgroups
	init       atomic.Pointer[process.Process]
	powered    atomic.Bool
}

// AddNode makes a machine and joins it to the cluster. Provision runs when containerd is up and the kubelet is not.
func (c *Cluster) AddNode(ctx context.Context, machine Machine, provision func(*Node) error) (*Node, error) {
	groups, err := c.workspace.cgroups()
	if err != nil {
		return nil, err
	}
	n := &Node{Machine: machine, cluster: c, cgroups: groups.child(machine.Name)}
	runtime := tools.Containerd
	if machine.Containerd2 {
		runtime = tools.Containerd2
	}
	if n.containerd, err = tools.Find(ctx, runtime); err != nil {
		return nil, err
	}
	c.mu.Lock()
	n.host = firstNodeHost + len(c.nodes)
	n.Address = fmt.Sprint(subnet, n.host)
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()

	if n.CRI, err = dialCRI(n.containerdSocket); err != nil {
		return nil, err
	}
	if err := errors.Join(n.format(), n.plugIn(ctx)); err != nil {
		return nil, err
	}
	if err := n.Boot(ctx, provision); err != nil {
		return nil, err
	}
	if n.Master {
		// A kubelet may not give itself a role.
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:""}}}`, MasterLabel)
		_, err = c.Clientset.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return n, err
}

// Boot starts a node that is off, on the disk that it had, and waits until it is Ready. Provision may be nil.
func (n *Node) Boot(ctx context.Context, provision func(*Node) error) error {
	if err := errors.Join(n.cgroups.create(), n.setLink(ctx, "up")); err != nil {
		return err
	}
	args := append([]string{"-c", joinCgroups, "join"}, n.cgroups...)
	args = append(args, "--", "nsenter", "--net=/run/netns/"+n.Name,
		"unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child", "--mount-proc",
		"bash", "-c", nodeScript, "node.sh", n.Name, n.Address, n.Path("/"), n.logDir(), n.cluster.kubelet, n.containerd)
	init, err := process.Start(process.Spec{Name: "init", Dir: n.logDir(), Path: "bash", Args: args, Env: []string{"PATH=" + systemPath}})
	if err != nil {
		return err
	}
	n.init.Store(init)
	n.powered.Store(true)
	if err := init.Await(ctx, n.ready); err != nil {
		return err
	}
	if provision != nil {
		if err := provision(n); err != nil {
			return fmt.Errorf("provision %s: %w", n.Name, err)
		}
	}
	if err := init.Await(ctx, n.startKubelet); err != nil {
		return err
	}
	return init.Await(ctx, n.readySince(init.StartedAt.Truncate(time.Second)))
}

// inside returns where the hub sees any path of the running node.
func (n *Node) inside(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", n.init.Load().PID(), path)
}

func (n *Node) containerdSocket() string { return n.inside("/run/containerd/containerd.sock") }

func (n *Node) startKubelet(context.Context) error {
	signal, err := os.OpenFile(n.inside("/run/start-kubelet"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = signal.WriteString("\n")
	return errors.Join(err, signal.Close())
}

// readySince does not believe what the node reported before it was last booted.
func (n *Node) readySince(boot time.Time) func(context.Context) error {
	return func(ctx context.Context) error {
		node, err := n.cluster.Clientset.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && !condition.LastHeartbeatTime.Time.Before(boot) {
				return nil
			}
		}
		return fmt.Errorf("%s is not Ready", n.Name)
	}
}

// Running reports whether the node was booted and not powered off. One that has crashed still counts.
func (n *Node) Running() bool { return n.powered.Load() }

// Crashed reports whether containerd or the kubelet has ended by itself.
func (n *Node) Crashed() bool { return n.Running() && !n.init.Load().Running() }

// PowerOff ends every process of the node at once. As after a power cut, its peers hear nothing of it.
func (n *Node) PowerOff(ctx context.Context) error {
	if err := n.setLink(ctx, "down"); err != nil {
		return err
	}
	n.powered.Store(false)
	n.init.Load().Kill()
	if err := n.cgroups.remove(ctx); err != nil {
		return err
	}
	// A fresh network stack, without the old one's sockets and pod bridge.
	if _, err := run(ctx, "", "ip", "link", "delete", n.Name); err != nil {
		return err
	}
	if _, err := run(ctx, "", "ip", "netns", "delete", n.Name); err != nil {
		return err
	}
	return n.plugIn(ctx)
}

// Leave takes the node out of the cluster for good.
func (n *Node) Leave(ctx context.Context) error {
	if err := n.PowerOff(ctx); err != nil {
		return err
	}
	return n.cluster.Clientset.CoreV1().Nodes().Delete(ctx, n.Name, metav1.DeleteOptions{})
}

// Exec runs a command as root on the node and returns what it printed.
func (n *Node) Exec(ctx context.Context, stdin string, command ...string) (string, error) {
	pid := strconv.Itoa(n.init.Load().PID())
	enter := []string{"--target", pid, "--mount", "--net", "--uts", "--pid=/proc/" + pid + "/ns/pid_for_children"}
	return run(ctx, stdin, "nsenter", append(enter, command...)...)
}
