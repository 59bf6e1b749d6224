//go:build bench

package fanout

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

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

// The peer writes to a copy of the RegistryNode CRD in this group, where the controller does not undo it.
const peerGroup = "peer.example.com"

type cluster struct {
	*controlplane.ControlPlane
	dynamic    dynamic.Interface
	metadata   metadata.Interface
	controller *process.Process
	nodes      int
	changes    int
}

func TestFanOut(t *testing.T) {
	for _, size := range []struct{ nodes, routes, pods int }{{1000, 1, 0}, {100, 256, 2000}, {1000, 256, 20000}} {
		t.Run(fmt.Sprintf("nodes=%d,routes=%d,pods=%d", size.nodes, size.routes, size.pods), func(t *testing.T) {
			c := start(t, size.nodes, size.routes, size.pods)
			bench.Compare(t, bench.Row{
				Contenders: []bench.Contender{{Name: "controller", Run: c.changeRoute}, {Name: "client-go", Run: c.patchDirectly(t)}},
				Targets:    []bench.Target{{Figure: "seconds", Peer: "client-go", Factor: 1 / 1.5}},
			})
		})
	}
}

func start(t *testing.T, nodes, routes, pods int) *cluster {
	ctx := t.Context()
	c := &cluster{ControlPlane: controlplane.New(t), nodes: nodes}
	config := rest.CopyConfig(c.Admin)
	config.QPS = -1
	c.dynamic, c.metadata = dynamic.NewForConfigOrDie(config), metadata.NewForConfigOrDie(config)
	require.NoError(t, c.ApplyFiles(ctx, "../../../crds/*.yaml"))
	crd, err := os.ReadFile("../../../crds/deckhouse.io_registrynodes.yaml")
	require.NoError(t, err)
	require.NoError(t, c.Apply(ctx, strings.ReplaceAll(string(crd), v1alpha1.Group, peerGroup)))

	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{})
	registry := v1alpha1.Registry{
		Address: v1alpha1.Address{Host: upstream.Host, CA: upstream.CA},
		Auth:    &v1alpha1.Credentials{Username: upstream.Username, Password: upstream.Password()},
	}
	for _, manifest := range []string{
		"apiVersion: v1\nkind: Namespace\nmetadata: {name: d8-system}",
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default, namespace: d8-system}",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: registry-storage-access, namespace: d8-system}",
		"apiVersion: deckhouse.io/v1alpha1\nkind: RegistryConfig\nmetadata: {name: registry}\nspec: {primary: {upstream: " + objects.Encode(registry) + "}}",
	} {
		require.NoError(t, c.Apply(ctx, manifest))
	}
	bench.Parallel(t, 16, nodes, func(i int) error {
		return c.create(ctx, corev1.SchemeGroupVersion.WithResource("nodes"), fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"n%d"}}`, i))
	})
	bench.Parallel(t, 16, routes, func(i int) error {
		return c.create(ctx, v1alpha1.Resource(v1alpha1.ResourceUpstreams), fmt.Sprintf(`{"apiVersion":"deckhouse.io/v1alpha1","kind":"RegistryUpstream",
			"metadata":{"name":"r%d"},"spec":{"match":"r%[1]d.example.com","upstream":{"host":"vendor%[1]d.example.com"}}}`, i))
	})
	bench.Parallel(t, 16, pods, func(i int) error {
		return c.create(ctx, corev1.SchemeGroupVersion.WithResource("pods"), fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod",
			"metadata":{"name":"p%d","namespace":"d8-system"},"spec":{"containers":[{"name":"c","image":"%s/app:%d"}]}}`, i, platform.InClusterAddress, i%500))
	})

	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	program := tools.Path(t, tools.Controller)
	began := time.Now()
	c.controller, err = process.Start(process.Spec{Name: "controller", Dir: t.TempDir(), Path: program, Args: []string{
		"controller", "--kubeconfig=" + c.Kubeconfig, "--work-dir=" + t.TempDir(), "--listen-address=" + subnet.Address(1, 4288),
	}})
	require.NoError(t, err)
	t.Cleanup(c.controller.Kill)
	require.NoError(t, c.controller.Await(ctx, func(ctx context.Context) error {
		config, err := c.dynamic.Resource(v1alpha1.Resource(v1alpha1.ResourceConfigs)).Get(ctx, platform.Module, metav1.GetOptions{})
		if err == nil && !strings.Contains(objects.Encode(config.Object["status"]), "effectiveUpstream") {
			return fmt.Errorf("no upstream is in effect: %v", config.Object["status"])
		}
		return err
	}))
	t.Logf("the first layout took %.1f s from the controller's start", time.Since(began).Seconds())
	return c
}

func (c *cluster) create(ctx context.Context, resource schema.GroupVersionResource, manifest string) error {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON([]byte(manifest)); err != nil {
		return err
	}
	_, err := c.dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, &object, metav1.CreateOptions{})
	return err
}

// untilAllChanged times a change, up to the last of the objects' watch events.
func (c *cluster) untilAllChanged(t *testing.T, resource schema.GroupVersionResource, change func()) float64 {
	// The last contender's work must not count against this one.
	require.NoError(t, process.Poll(t.Context(), func(context.Context) error {
		if busy := bench.CPUDuring(t, c.controller.PID(), func() { time.Sleep(300 * time.Millisecond) }); busy > 30*time.Millisecond {
			return fmt.Errorf("the controller used %s", busy)
		}
		return nil
	}))
	list, err := c.metadata.Resource(resource).List(t.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	events, err := c.metadata.Resource(resource).Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion, TimeoutSeconds: new(int64(300))})
	require.NoError(t, err)
	defer events.Stop()
	took := make(chan float64, 1)
	began := time.Now()
	go func() {
		defer close(took)
		changed := map[string]bool{}
		for event := range events.ResultChan() {
			if object, ok := event.Object.(metav1.Object); ok && event.Type == watch.Modified {
				if changed[object.GetName()] = true; len(changed) == c.nodes {
					took <- time.Since(began).Seconds()
					return
				}
			}
		}
	}()
	change()
	seconds, complete := <-took
	require.True(t, complete, "the watch ended early")
	return seconds
}

func (c *cluster) changeRoute(t *testing.T) bench.Sample {
	c.changes++
	seconds := c.untilAllChanged(t, v1alpha1.Resource(v1alpha1.ResourceNodes), func() {
		patch := fmt.Appendf(nil, `{"spec":{"upstream":{"path":"/p%d"}}}`, c.changes)
		_, err := c.dynamic.Resource(v1alpha1.Resource(v1alpha1.ResourceUpstreams)).Patch(t.Context(), "r0", types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	})
	return bench.Sample{"seconds": seconds, "peak MB": bench.PeakMB(t, c.controller.PID())}
}

// patchDirectly makes the same writes from 16 goroutines, with no rate limit.
func (c *cluster) patchDirectly(t *testing.T) func(*testing.T) bench.Sample {
	resource := v1alpha1.Resource(v1alpha1.ResourceNodes)
	model, err := c.dynamic.Resource(resource).Get(t.Context(), "n0", metav1.GetOptions{})
	require.NoError(t, err)
	spec := *objects.Decode[v1alpha1.RegistryNodeSpec](objects.Data{"spec": objects.Encode(model.Object["spec"])}, "spec")
	resource.Group = peerGroup
	bench.Parallel(t, 16, c.nodes, func(i int) error {
		return c.create(t.Context(), resource, fmt.Sprintf(`{"apiVersion":"%s/v1alpha1","kind":"RegistryNode","metadata":{"name":"n%d","ownerReferences":%s},"spec":%s}`,
			peerGroup, i, objects.Encode(model.GetOwnerReferences()), objects.Encode(spec)))
	})
	return func(t *testing.T) bench.Sample {
		c.changes++
		spec.AdditionalRoutes[0].Path = fmt.Sprint("/p", c.changes)
		patch := []byte(`{"spec":` + objects.Encode(spec) + `}`)
		return bench.Sample{"seconds": c.untilAllChanged(t, resource, func() {
			bench.Parallel(t, 16, c.nodes, func(i int) error {
				_, err := c.dynamic.Resource(resource).Patch(t.Context(), fmt.Sprint("n", i), types.MergePatchType, patch, metav1.PatchOptions{})
				return err
			})
		})}
	}
}
