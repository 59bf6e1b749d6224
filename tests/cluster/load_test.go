//go:build cluster

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/process"
)

// The pauses between two rounds on one node leave a small machine enough CPU for the cluster itself.
const (
	pullPause = 700 * time.Millisecond
	podPause  = 8 * time.Second

	loadSecret = "upstream"
	// mayFail starts the repositories whose pulls are not promised to succeed.
	mayFail = "may-fail/"
)

// names are the names by which the load asks for its images.
type names struct {
	inCluster bool
	// upstream is the host and path of an upstream, or empty.
	upstream string
	// login is for a cluster without agents. Without it, only the module can serve a pull by the upstream's name:
	// containerd's own fallback is refused.
	login *cri.AuthConfig
}

// images maps references to repositories.
func (n names) images(byAddress, byName string) map[string]string {
	images := map[string]string{}
	if n.inCluster {
		images[imageAt(platform.InClusterAddress, byAddress)] = byAddress
	}
	if n.upstream != "" {
		images[imageAt(n.upstream, byName)] = byName
	}
	return images
}

// load keeps pulling images and starting pods on the nodes. Each image is removed first, so that it is fetched.
type load struct {
	site        *site
	names       atomic.Pointer[names]
	pulls, pods atomic.Int64
	loops       []*loop

	mu       sync.Mutex
	failures []error
}

// loop repeats one round on one node.
type loop struct {
	node       *cluster.Node
	startsPods bool
	// rush takes a channel to close after a round that begins at once.
	rush       chan chan struct{}
	quit, done chan struct{}
}

// use changes the names, and returns when no round with the old ones is left.
func (l *load) use(t *testing.T, wanted names) {
	if wanted.login != nil {
		login := fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, wanted.upstream, wanted.login.Username, wanted.login.Password)
		require.NoError(t, l.site.Apply(t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: %s},
  type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: %q}}`, loadSecret, login)))
	}
	l.names.Store(&wanted)
	l.round(t)
}

func (l *load) start(nodes ...*cluster.Node) {
	for _, node := range nodes {
		l.run(node, false)
	}
	l.startPods(nodes...)
}

func (l *load) startPods(nodes ...*cluster.Node) {
	for _, node := range nodes {
		l.run(node, true)
	}
}

func (l *load) stop(nodes ...*cluster.Node) {
	l.end(func(o *loop) bool { return slices.Contains(nodes, o.node) })
}

// stopPods leaves the pulls going on nodes that will not hear of new pods.
func (l *load) stopPods(nodes ...*cluster.Node) {
	l.end(func(o *loop) bool { return o.startsPods && slices.Contains(nodes, o.node) })
}

// end lets the rounds in progress finish: a cancelled pull would count as a failed one.
func (l *load) end(selected func(*loop) bool) {
	for _, o := range l.loops {
		if selected(o) {
			close(o.quit)
			defer func() { <-o.done }()
		}
	}
	l.loops = slices.DeleteFunc(l.loops, selected)
}

// run starts a loop, unless it is running.
func (l *load) run(node *cluster.Node, startsPods bool) {
	if slices.ContainsFunc(l.loops, func(o *loop) bool { return o.node == node && o.startsPods == startsPods }) {
		return
	}
	o := &loop{node: node, startsPods: startsPods, rush: make(chan chan struct{}), quit: make(chan struct{}), done: make(chan struct{})}
	l.loops = append(l.loops, o)
	round, pause := l.pull, pullPause
	if startsPods {
		round, pause = l.startPod, podPause
	}
	go func() {
		defer close(o.done)
		for {
			finished := make(chan struct{})
			select {
			case <-o.quit:
				return
			case finished = <-o.rush:
			case <-time.After(pause):
			}
			ctx, cancel := context.WithTimeout(context.Background(), process.Patience)
			if err := round(ctx, node, *l.names.Load()); err != nil {
				l.mu.Lock()
				l.failures = append(l.failures, fmt.Errorf("%s on %s: %w", time.Now().Format(time.TimeOnly), node.Name, err))
				l.mu.Unlock()
			}
			cancel()
			close(finished)
		}
	}()
}

// round returns when every loop has done a whole round that began after the call, and fails if any round did.
func (l *load) round(t *testing.T) {
	t.Helper()
	l.rush()
	require.NoError(t, l.failure())
}

func (l *load) rush() {
	var loops sync.WaitGroup
	for _, o := range l.loops {
		loops.Go(func() {
			finished := make(chan struct{})
			o.rush <- finished
			<-finished
		})
	}
	loops.Wait()
}

func (l *load) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.failures...)
}

func (l *load) pull(ctx context.Context, node *cluster.Node, by names) error {
	for image, repository := range by.images(pullByAddress, pullByName) {
		want, err := l.site.imageID(repository)
		if err != nil {
			return err
		}
		if err := node.RemoveImage(ctx, want); err != nil {
			return err
		}
		if got, err := node.Pull(ctx, image, by.login); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("%s is %s, not %s", image, got, want)
		}
		l.pulls.Add(1)
	}
	return nil
}

func (l *load) startPod(ctx context.Context, node *cluster.Node, by names) error {
	var images []string
	for image := range by.images(podByAddress, podByName) {
		images = append(images, image)
		if err := node.RemoveImage(ctx, image); err != nil {
			return err
		}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceDefault, GenerateName: "load-"}, Spec: podOf(images...)}
	pod.Spec.NodeName = node.Name
	if by.login != nil {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: loadSecret}}
	}
	api := l.site.api
	// The namespace's ServiceAccount appears a moment after the cluster starts.
	if err := process.Poll(ctx, func(ctx context.Context) error { return api.Create(ctx, pod) }); err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	err := process.Poll(ctx, func(ctx context.Context) error {
		if err := api.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || isReady(*pod) {
			return err
		}
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil && strings.Contains(waiting.Reason, "ImagePull") {
				giveUp()
				return errors.New(waiting.Message)
			}
		}
		return fmt.Errorf("the pod %s has not started: %+v", pod.Name, pod.Status.ContainerStatuses)
	})
	l.pods.Add(1)
	return errors.Join(err, api.Delete(ctx, pod))
}

func podOf(images ...string) corev1.PodSpec {
	spec := corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}
	for i, image := range images {
		spec.Containers = append(spec.Containers, corev1.Container{Name: fmt.Sprint("c", i), Image: image, ImagePullPolicy: corev1.PullAlways})
	}
	return spec
}

// failedPulls leaves out the images that a test made unfit to pull.
func failedPulls(t *testing.T, node *cluster.Node) []string {
	failed, err := node.FailedPulls()
	require.NoError(t, err)
	return slices.DeleteFunc(failed, func(line string) bool { return strings.Contains(line, mayFail) })
}

// step runs a selectable part of a suite, and then demands that no pull has failed anywhere. Once a step has failed
// the cluster is in no known state, so the suite ends.
func (s *site) step(t *testing.T, name string, action func(*site, *testing.T)) {
	passed := t.Run(name, func(t *testing.T) {
		action(s, t)
		s.load.round(t)
		for _, node := range s.Nodes() {
			require.Empty(t, failedPulls(t, node), "containerd failed pulls on %s", node.Name)
		}
		t.Logf("%d pulls and %d pod starts so far", s.load.pulls.Load(), s.load.pods.Load())
	})
	if !passed {
		state, err := s.shell(t.Context(), "kubectl --request-timeout=10s get nodes,pods -A -o wide; kubectl get moduleconfigs,rcfg,rstor -o jsonpath='{range .items[*]}{.kind}: {.status.message}{.status.conditions}{.status.replicas}{\"\\n\"}{end}'")
		t.Fatal(state, err)
	}
}
