// Package kubelet stands in for a node's kubelet: it runs the node's pods as plain processes, without root.
//
// A pod runs if its image stands for a local program. There are no namespaces, so the paths and addresses in a
// container's --flag=value arguments are rewritten to the node's directory and address instead.
// Liveness probes are not acted on, so that a process can be stopped in a debugger.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/process"
)

// Where kubeadm puts a node's files.
const (
	staticPodDir   = "/etc/kubernetes/manifests"
	kubeconfigPath = "/etc/kubernetes/kubelet.conf"
)

// Config describes a node.
type Config struct {
	Name, Address string
	Labels        map[string]string
	// Root stands for the node's /. Moved holds directories that lie elsewhere, by their path on the node.
	Root  string
	Moved map[string]string
	// RunDir takes the log, pid and down files, under the name that ProcessName gives a pod.
	RunDir      string
	ProcessName func(*corev1.Pod) string
	// Programs holds the executable for each image, and for each command that names another.
	Programs map[string]string
	// Args are added to the arguments of the containers with a name.
	Args map[string][]string
	// Env is added to the environment of every process.
	Env   []string
	Plane *controlplane.ControlPlane
	Log   *slog.Logger
}

// HostPath returns where a path of the node really is.
func (c Config) HostPath(path string) string {
	return relocate(path, c.Moved, c.Root)
}

// Kubelet runs the pods of one node.
type Kubelet struct {
	Config
	forwards *http.Server
	mu       sync.Mutex
	// workers are keyed by process name, so that a pod starts only after its predecessor has ended.
	workers map[string]*worker
}

// Register creates the Node, Ready, and the files that a joined node has.
func Register(ctx context.Context, config Config) (*Kubelet, error) {
	if err := errors.Join(
		os.MkdirAll(config.HostPath(staticPodDir), 0o755),
		os.MkdirAll(config.HostPath("/var/lib/kubelet/pki"), 0o755),
		controlplane.WriteKubeconfig(config.HostPath(kubeconfigPath), config.Plane.Node(config.Name)),
	); err != nil {
		return nil, err
	}
	now := metav1.Now()
	_, err := config.Plane.Clientset.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: config.Name, Labels: config.Labels},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: config.Address}, {Type: corev1.NodeHostName, Address: config.Name}},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now,
			}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("register %s: %w", config.Name, err)
	}
	forwards, err := serveForwards(config)
	if err != nil {
		return nil, err
	}
	return &Kubelet{Config: config, forwards: forwards, workers: map[string]*worker{}}, nil
}

// Sync takes one step towards running the node's share of the cluster's pods and its static pods, and reports on them.
func (k *Kubelet) Sync(ctx context.Context, all []corev1.Pod) error {
	var bound []*corev1.Pod
	for i := range all {
		if all[i].Spec.NodeName == k.Name {
			bound = append(bound, &all[i])
		}
	}
	static, err := k.staticPods()
	if err != nil {
		return err
	}
	wanted := slices.Clone(static)
	for _, pod := range bound {
		if pod.DeletionTimestamp == nil && !isMirror(pod) {
			wanted = append(wanted, pod)
		}
	}
	k.converge(wanted)

	errs := []error{k.createMirrors(ctx, static, bound)}
	for _, pod := range bound {
		errs = append(errs, client.IgnoreNotFound(k.report(ctx, pod)))
	}
	return errors.Join(errs...)
}

func (k *Kubelet) converge(wanted []*corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, w := range k.workers {
		if w.ended() {
			delete(k.workers, name)
		} else if !slices.ContainsFunc(wanted, w.runs) {
			w.cancel()
		}
	}
	for _, pod := range wanted {
		name := k.ProcessName(pod)
		if k.workers[name] == nil && k.Programs[pod.Spec.Containers[0].Image] != "" {
			k.workers[name] = startWorker(k.Config, name, pod.DeepCopy())
		}
	}
}

func (k *Kubelet) workerOf(pod *corev1.Pod) *worker {
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.workers[k.ProcessName(pod)]; w != nil && w.runs(pod) {
		return w
	}
	return nil
}

// report writes a pod's status, or finishes its deletion once its process has ended.
func (k *Kubelet) report(ctx context.Context, pod *corev1.Pod) error {
	pods := k.Plane.Clientset.CoreV1().Pods(pod.Namespace)
	w := k.workerOf(pod)
	terminating := pod.DeletionTimestamp != nil
	if isMirror(pod) && (w == nil || terminating) || w == nil && terminating {
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	}
	if w == nil {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Status = w.status(pod.Status)
	if equality.Semantic.DeepEqual(updated.Status, pod.Status) {
		return nil
	}
	_, err := pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

// Daemon returns the process of that name, or nil if no pod of the node has started it.
func (k *Kubelet) Daemon(name string) *process.Daemon {
	k.mu.Lock()
	defer k.mu.Unlock()
	if w := k.workers[name]; w != nil {
		return w.daemon.Load()
	}
	return nil
}

// Stop kills every process of the node. Sync must not be called after it.
func (k *Kubelet) Stop() {
	_ = k.forwards.Close()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range k.workers {
		w.kill()
	}
}

// relocate maps an absolute path to the target of the longest directory of dirs that holds it, or else below root.
func relocate(path string, dirs map[string]string, root string) string {
	path = filepath.Clean("/" + path)
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		if target, ok := dirs[dir]; ok {
			return filepath.Join(target, strings.TrimPrefix(path, dir))
		}
	}
	return filepath.Join(root, path)
}
