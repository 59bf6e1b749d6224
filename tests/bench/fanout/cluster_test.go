//go:build bench

package fanout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

const (
	root = "../../../"
	// The peer writes to a copy of the RegistryNode CRD in this group, where the controller does not undo it.
	peerGroup = "peer.example.com"
	// longestChange bounds the wait for a change to reach every node.
	longestChange = 10 * time.Minute
)

type size struct {
	nodes, routes, pods int
	agents              bool
}

// cluster is an API server with the operator and the controller, and nodes that exist only as objects.
type cluster struct {
	*controlplane.ControlPlane
	size
	dynamic              dynamic.Interface
	metadata             metadata.Interface
	subnet               *loopback.Subnet
	apiServer            int
	operator, controller *process.Process
	relay                *relay
	changes              int
}

func layouts() schema.GroupVersionResource { return v1alpha1.Resource(v1alpha1.ResourceNodes) }

func start(t *testing.T, size size) *cluster {
	ctx := t.Context()
	c := startControlPlane(t, size)
	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{})
	registry := objects.Encode(v1alpha1.Registry{
		Address: v1alpha1.Address{Host: upstream.Host, CA: upstream.CA},
		Auth:    &v1alpha1.Credentials{Username: upstream.Username, Password: upstream.Password()},
	})
	bench.Parallel(t, 16, size.nodes, func(i int) error { return c.createNode(ctx, i) })
	bench.Parallel(t, 16, size.pods, func(i int) error { return c.createPod(ctx, i) })
	bench.Parallel(t, 16, size.routes, func(i int) error {
		// Only the first is ever dialled. Every eighth has a login.
		target := fmt.Sprintf(`{"host":%q}`, c.subnet.Address(3, uint16(5000+i)))
		if i == 0 {
			target = registry
		} else if i%8 == 0 {
			target = fmt.Sprintf(`{"host":%q,"auth":{"username":"robot","password":"%040d"}}`, c.subnet.Address(3, uint16(5000+i)), i)
		}
		return c.create(ctx, v1alpha1.Resource(v1alpha1.ResourceUpstreams), fmt.Sprintf(`{"apiVersion":"deckhouse.io/v1alpha1","kind":"RegistryUpstream",
			"metadata":{"name":"r%d"},"spec":{"match":"r%[1]d.example.com","upstream":%s}}`, i, target))
	})

	c.operator = c.startRole(t, "operator", 4287)
	require.NoError(t, c.operator.Await(ctx, func(ctx context.Context) error {
		return c.Apply(ctx, `{apiVersion: deckhouse.io/v1alpha1, kind: ModuleConfig, metadata: {name: registry},
			spec: {enabled: true, version: 1, settings: {mode: Managed, primary: {upstream: `+registry+`}}}}`)
	}))
	require.NoError(t, c.operator.Await(ctx, func(ctx context.Context) error {
		_, err := c.dynamic.Resource(v1alpha1.Resource(v1alpha1.ResourceConfigs)).Get(ctx, platform.Module, metav1.GetOptions{})
		return err
	}))
	_, without := c.held(t)
	c.controller = c.startRole(t, "controller", 4288)
	c.measure(t, "the controller's first start, until the upstream is in effect on all nodes", func() { c.awaitUpstream(t) })

	stored, err := c.RawValues(ctx, "/registry/deckhouse.io/registrynodes/n0")
	require.NoError(t, err)
	_, with := c.held(t)
	fmt.Printf("a RegistryNode takes %d bytes in etcd, and %.0f KB of the API server's live memory\n", len(stored[""]), (with-without)*1e3/float64(size.nodes))
	return c
}

func startControlPlane(t *testing.T, size size) *cluster {
	dir := t.TempDir()
	plane, err := controlplane.Start(t.Context(), controlplane.Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	c := &cluster{ControlPlane: plane, size: size, dynamic: dynamic.NewForConfigOrDie(plane.Admin), metadata: metadata.NewForConfigOrDie(plane.Admin)}
	pid, err := os.ReadFile(filepath.Join(dir, "apiserver.pid"))
	require.NoError(t, err)
	c.apiServer, err = strconv.Atoi(strings.TrimSpace(string(pid)))
	require.NoError(t, err)
	c.subnet, err = loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(c.subnet.Release)
	c.relay = startRelay(t, strings.TrimPrefix(plane.URL, "https://"))

	require.NoError(t, c.ApplyFiles(t.Context(), root+"crds/*.yaml"))
	crd, err := os.ReadFile(root + "crds/deckhouse.io_registrynodes.yaml")
	require.NoError(t, err)
	require.NoError(t, c.Apply(t.Context(), strings.ReplaceAll(string(crd), v1alpha1.Group, peerGroup)))
	require.NoError(t, c.Apply(t.Context(), "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+platform.Namespace+"}"))
	return c
}

func (c *cluster) startRole(t *testing.T, role string, port uint16) *process.Process {
	started, err := process.Start(process.Spec{Name: role, Dir: t.TempDir(), Path: tools.Path(t, tools.Controller), Args: []string{
		role, "--kubeconfig=" + c.Kubeconfig, "--work-dir=" + t.TempDir(), "--listen-address=" + c.subnet.Address(1, port),
	}})
	require.NoError(t, err)
	t.Cleanup(started.Kill)
	return started
}

// awaitUpstream relies on the controller writing the status after the nodes.
func (c *cluster) awaitUpstream(t *testing.T) {
	require.Eventually(t, func() bool {
		config, err := c.dynamic.Resource(v1alpha1.Resource(v1alpha1.ResourceConfigs)).Get(t.Context(), platform.Module, metav1.GetOptions{})
		return err == nil && strings.Contains(objects.Encode(config.Object["status"]), "effectiveUpstream")
	}, longestChange, 100*time.Millisecond)
}

func (c *cluster) create(ctx context.Context, resource schema.GroupVersionResource, manifest string) error {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON([]byte(manifest)); err != nil {
		return err
	}
	_, err := c.dynamic.Resource(resource).Create(ctx, &object, metav1.CreateOptions{})
	return err
}

// createNode makes a Node with the list of 50 images that is most of a real one's size.
func (c *cluster) createNode(ctx context.Context, number int) error {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", number), Labels: map[string]string{
		corev1.LabelHostname: fmt.Sprint("n", number), corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for i := range 50 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image(i)}, SizeBytes: 1e8})
	}
	_, err := c.Clientset.CoreV1().Nodes().Create(ctx, &node, metav1.CreateOptions{})
	return err
}

func image(number int) string {
	return fmt.Sprintf("%s@sha256:%064x", platform.InClusterAddress, number)
}

// createPod makes a pod of two containers, which name two of 500 primary images.
func (c *cluster) createPod(ctx context.Context, number int) error {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", number), Labels: map[string]string{"app": fmt.Sprint("app-", number%500)}}}
	for i, name := range []string{"app", "sidecar"} {
		container := corev1.Container{Name: name, Image: image((number + i) % 500), Args: []string{"--listen=:8080", "--log-format=json"}}
		for variable := range 5 {
			container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", variable), Value: "a value of ordinary length"})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	_, err := c.Clientset.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &pod, metav1.CreateOptions{})
	return err
}

// join adds a node, and waits for its layout.
func (c *cluster) join(t *testing.T) {
	require.NoError(t, c.createNode(t.Context(), c.nodes))
	require.NoError(t, c.controller.Await(t.Context(), func(ctx context.Context) error {
		_, err := c.metadata.Resource(layouts()).Get(ctx, fmt.Sprint("n", c.nodes), metav1.GetOptions{})
		return err
	}))
	c.nodes++
}

// untilAllChanged returns the seconds from a change until a watch has seen so many writes to each node's object.
func (c *cluster) untilAllChanged(t *testing.T, resource schema.GroupVersionResource, writes int, change func()) float64 {
	list, err := c.metadata.Resource(resource).List(t.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), longestChange)
	defer cancel()
	// The API server ends a watch that falls behind.
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: c.metadata.Resource(resource).Watch})
	require.NoError(t, err)
	defer events.Stop()
	took := make(chan float64, 1)
	began := time.Now()
	go func() {
		defer close(took)
		seen, done := counts{}, 0
		for event := range events.ResultChan() {
			if object, ok := event.Object.(metav1.Object); ok && event.Type == watch.Modified {
				if seen[object.GetName()]++; seen[object.GetName()] == writes {
					done++
				}
			}
			if done == c.nodes {
				took <- time.Since(began).Seconds()
				return
			}
		}
	}()
	change()
	seconds, complete := <-took
	require.True(t, complete, "the watch ended early")
	return seconds
}
