// Package cluster runs a Kubernetes cluster with real kubelets, containerd and runc on one machine, as root.
//
// Each node is a set of namespaces laid out as kubeadm leaves a machine. The nodes, the control plane and the test
// itself live in a hub with no route out. The suites of this package carry the build tag "cluster".
//
// With CLUSTER_HOLD=1 a cluster whose test failed stays up until it is interrupted.
package cluster

import (
	"context"
	_ "embed"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/tools"
)

//go:embed hub.sh
var hubScript string

const (
	workspaceVariable = "CLUSTER_WORKSPACE"
	holdVariable      = "CLUSTER_HOLD"
	systemPath        = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// Run calls test with a cluster that has no nodes yet. To get inside the hub it runs the calling top-level test
// again in a new process. prepare runs before that, outside the hub, and may leave files for the test in dir,
// which the test knows as Cluster.Dir.
func Run(t *testing.T, prepare func(dir string), test func(c *Cluster)) {
	if dir := os.Getenv(workspaceVariable); dir != "" {
		test(start(t, workspaceAt(dir)))
		return
	}
	require.Zero(t, os.Geteuid(), "a cluster with real kubelets needs root")
	// Whatever has to be fetched or built needs the network.
	for _, program := range []tools.Program{
		tools.Etcd, tools.KubeAPIServer, tools.KubeControllerManager, tools.KubeScheduler, tools.Kubelet, tools.Kubectl,
		tools.Containerd, tools.Containerd2, tools.Runc, tools.CNIBridge, tools.IP, tools.Nft, tools.Distribution,
	} {
		tools.Path(t, program)
	}
	w, err := newWorkspace(t.Context(), os.TempDir())
	require.NoError(t, err)
	defer func() {
		if t.Failed() {
			keepLogs(t, w)
		}
		require.NoError(t, w.remove(context.Background()))
	}()
	prepare(w.dir)
	runInHub(t, w)
}

func runInHub(t *testing.T, w *workspace) {
	self, err := os.Executable()
	require.NoError(t, err)
	selection := "^" + regexp.QuoteMeta(t.Name()) + "$"
	if _, subtests, found := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); found {
		selection += "/" + subtests
	}
	hub := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"bash", "-c", hubScript, "hub.sh", w.dir,
		self, "-test.v", "-test.run="+selection, "-test.skip="+flag.Lookup("test.skip").Value.String())
	hub.Env = append(slices.DeleteFunc(os.Environ(), isProxySetting),
		workspaceVariable+"="+w.dir, "GOPROXY=off", "PATH="+os.Getenv("PATH")+":"+systemPath)
	hub.Stdout, hub.Stderr = t.Output(), t.Output()
	// The hub dies with the thread that started it, and everything in the hub with its first process.
	hub.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, hub.Start())
	t.Logf("to look around: nsenter -t %d --net --mount --pid=/proc/%[1]d/ns/pid_for_children env KUBECONFIG=%s bash",
		hub.Process.Pid, filepath.Join(w.logs(), "kubeconfig"))
	require.NoError(t, hub.Wait())
}

func isProxySetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}

// keepLogs replaces the logs of the test's previous failure, so that they do not pile up.
func keepLogs(t *testing.T, w *workspace) {
	kept := filepath.Join(os.TempDir(), "registry-logs-"+t.Name())
	require.NoError(t, os.RemoveAll(kept))
	require.NoError(t, os.Rename(w.logs(), kept))
	t.Log("the cluster's logs are in", kept)
}
