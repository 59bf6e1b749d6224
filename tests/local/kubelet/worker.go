package kubelet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"example.com/registry/tests/process"
)

const (
	workerInterval = 200 * time.Millisecond
	volumeInterval = time.Second
)

// worker runs the first container of one pod.
type worker struct {
	node Config
	name string
	pod  *corev1.Pod
	// dir holds what ends with the pod: its emptyDir and projected volumes, and its kubeconfig.
	dir string

	cancel context.CancelFunc
	done   chan struct{}
	killed atomic.Bool

	daemon atomic.Pointer[process.Daemon]
	// ready is the run that passed its readiness probe, so that a later run does not inherit the verdict.
	ready atomic.Pointer[process.Process]
	// obstacle says why the container has not started.
	obstacle atomic.Pointer[string]
}

func startWorker(node Config, name string, pod *corev1.Pod) *worker {
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{node: node, name: name, pod: pod, dir: filepath.Join(node.Root, "pods", name), cancel: cancel, done: make(chan struct{})}
	go w.run(ctx)
	return w
}

func (w *worker) container() *corev1.Container { return &w.pod.Spec.Containers[0] }

func (w *worker) runs(pod *corev1.Pod) bool { return identity(pod) == identity(w.pod) }

func (w *worker) ended() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// kill ends the pod with no grace period, and leaves its files for inspection.
func (w *worker) kill() {
	w.killed.Store(true)
	w.cancel()
	if daemon := w.daemon.Load(); daemon != nil {
		daemon.Stop(0)
	}
	<-w.done
}

func (w *worker) run(ctx context.Context) {
	defer close(w.done)
	defer w.finish()
	for !w.start(ctx) {
		if !pause(ctx, volumeInterval) {
			return
		}
	}
	readiness := prober{node: w.node, container: w.container()}
	projected := time.Now()
	for pause(ctx, workerInterval) {
		run, _ := w.daemon.Load().Current()
		w.ready.Store(readiness.readyRun(ctx, run))
		if time.Since(projected) >= volumeInterval {
			// While the API server is away, the files keep their last content.
			_ = w.projectVolumes(ctx)
			projected = time.Now()
		}
	}
}

func (w *worker) start(ctx context.Context) bool {
	spec, err := w.prepare(ctx)
	var daemon *process.Daemon
	if err == nil {
		daemon, err = process.Supervise(spec)
	}
	if err == nil {
		w.daemon.Store(daemon)
		return true
	}
	obstacle := fmt.Sprint(err)
	if previous := w.obstacle.Swap(&obstacle); ptr.Deref(previous, "") != obstacle {
		w.node.Log.Warn("cannot start a pod", "pod", w.pod.Name, "error", err)
	}
	return false
}

func (w *worker) finish() {
	w.ready.Store(nil)
	grace := ptr.Deref(w.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	if w.killed.Load() {
		grace = 0
	}
	if daemon := w.daemon.Load(); daemon != nil {
		daemon.Stop(time.Duration(grace) * time.Second)
	}
	if w.killed.Load() {
		return
	}
	if err := os.RemoveAll(w.dir); err != nil {
		w.node.Log.Warn("cannot remove a pod's files", "pod", w.pod.Name, "error", err)
	}
}

// pause reports whether ctx outlasted the interval.
func pause(ctx context.Context, interval time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(interval):
		return true
	}
}
