//go:build bench

package bench_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

func unthrottled(t *testing.T, plane *controlplane.ControlPlane) client.Client {
	config := rest.CopyConfig(plane.Admin)
	config.QPS = -1
	api, err := client.New(config, client.Options{Scheme: runtime.NewScheme()})
	require.NoError(t, err)
	require.NoError(t, errors.Join(corev1.AddToScheme(api.Scheme()), v1alpha1.AddToScheme(api.Scheme())))
	return api
}

// addNodes adds Ready nodes on which nothing runs.
func addNodes(t *testing.T, api client.Client, prefix string, count int) {
	bench.Parallel(t, 16, count, func(i int) error {
		return api.Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, "-", i)},
			Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				NodeInfo:   corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64", ContainerRuntimeVersion: "containerd://2.1.0"},
			},
		})
	})
}

// grow adds objects to a cluster, and reports for each node that has no agent that it serves its layout.
func grow(t *testing.T, c *local.Cluster, prefix string, nodes, routes, pods int) {
	ctx, api := t.Context(), unthrottled(t, c.ControlPlane)
	for i := range routes {
		// The address is the cluster's own, at a port where nothing listens.
		require.NoError(t, c.Apply(ctx, fmt.Sprintf(`{apiVersion: deckhouse.io/v1alpha1, kind: RegistryUpstream, metadata: {name: %[1]s},
spec: {match: %[1]s.test, upstream: {host: "%s:9", path: /%[1]s}}}`, fmt.Sprint(prefix, "-", i), c.AgentNode().Address)))
	}
	addNodes(t, api, prefix, nodes)
	require.NoError(t, client.IgnoreAlreadyExists(api.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "default"}})))
	bench.Parallel(t, 16, pods, func(i int) error {
		return api.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint(prefix, "-", i)},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: platform.InClusterAddress + ":" + versionOf(0)}}},
		})
	})

	var upstreams v1alpha1.RegistryUpstreamList
	require.NoError(t, api.List(ctx, &upstreams))
	var layouts v1alpha1.RegistryNodeList
	require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
		err := api.List(ctx, &layouts)
		behind := slices.ContainsFunc(layouts.Items, func(node v1alpha1.RegistryNode) bool { return len(node.Spec.AdditionalRoutes) < len(upstreams.Items) })
		if err == nil && (behind || len(layouts.Items) < len(c.Nodes)+nodes) {
			return errors.New("the controller has not written every layout")
		}
		return err
	}))
	bench.Parallel(t, 16, len(layouts.Items), func(i int) error {
		node := &layouts.Items[i]
		if node.Name == c.AgentNode().Name {
			return nil
		}
		node.Status = v1alpha1.RegistryNodeStatus{ObservedGeneration: node.Generation, Reconciled: true, ProxyListening: true}
		return api.Status().Update(ctx, node)
	})
}
