package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/process"
)

// smallReserve replaces the computed reserve, since a workstation's disk is often fuller than a node's may be.
const smallReserve = "64Mi"

// RegistryOf returns a test upstream as the module's settings name it.
func RegistryOf(upstream *fixture.Upstream) settings.Registry {
	return settings.Registry{
		Address: v1alpha1.Address{Host: upstream.Host, Path: upstream.Path, Scheme: v1alpha1.Scheme(upstream.Scheme), CA: upstream.CA},
		Auth:    &settings.Auth{Username: upstream.Username, Password: upstream.Password()},
	}
}

// Direct returns settings under which the agent pulls straight from the upstream.
func Direct(upstream settings.Registry) settings.Settings {
	return settings.Settings{Mode: v1alpha1.ModeManaged, Primary: &settings.Primary{Upstream: &settings.Upstream{Registry: upstream}}}
}

// Cached returns settings with the cache and publishing on.
func Cached(upstream settings.Registry) settings.Settings {
	cached := Direct(upstream)
	cached.Storage = &settings.Storage{StorageConfig: v1alpha1.StorageConfig{Cache: true, Publish: new(true)}, Reserve: smallReserve}
	return cached
}

// Configure enables the module with the given settings. It does not wait for them to take effect.
func (c *Cluster) Configure(ctx context.Context, wanted settings.Settings) error {
	document, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	return c.ApplyModuleConfig(ctx, true, string(document))
}

// ApplyModuleConfig replaces the ModuleConfig's spec. The settings are one line of YAML or JSON, valid or not.
func (c *Cluster) ApplyModuleConfig(ctx context.Context, enabled bool, settings string) error {
	spec := fmt.Sprintf("{enabled: %t, version: 1, settings: %s}", enabled, settings)
	// Not server-side apply, which turns settings that have become empty into null.
	patch, err := yaml.YAMLToJSON([]byte("[{op: add, path: /spec, value: " + spec + "}]"))
	if err != nil {
		return err
	}
	err = c.Clientset.CoreV1().RESTClient().Patch(types.JSONPatchType).
		AbsPath("/apis", v1alpha1.APIVersion, "moduleconfigs", platform.Module).Body(patch).Do(ctx).Error()
	if !apierrors.IsNotFound(err) {
		return err
	}
	return c.Apply(ctx, fmt.Sprintf("{apiVersion: %s, kind: ModuleConfig, metadata: {name: %s}, spec: %s}", v1alpha1.APIVersion, platform.Module, spec))
}

// Secret returns the data of one of the module's Secrets.
func (c *Cluster) Secret(ctx context.Context, name string) (map[string][]byte, error) {
	secret, err := c.Clientset.CoreV1().Secrets(platform.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

// Leader returns the node that the store's Lease names, or nil if it names none.
func (c *Cluster) Leader(ctx context.Context) (*kubelet.Kubelet, error) {
	lease, err := c.Clientset.CoordinationV1().Leases(platform.Namespace).Get(ctx, platform.LeaderLease, metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for _, node := range c.Nodes {
		if node.Name == ptr.Deref(lease.Spec.HolderIdentity, "") {
			return node, nil
		}
	}
	return nil, nil
}

// Layout returns the layout that the agent serves, or an error if it has not applied its latest one.
func (c *Cluster) Layout(ctx context.Context) (v1alpha1.RegistryNodeSpec, error) {
	var node v1alpha1.RegistryNode
	if err := c.Client.Get(ctx, client.ObjectKey{Name: c.AgentNode().Name}, &node); err != nil {
		return node.Spec, err
	}
	if status := node.Status; !status.Reconciled || !status.ProxyListening || status.ObservedGeneration != node.Generation {
		return node.Spec, fmt.Errorf("the agent has not applied generation %d of its layout: %+v", node.Generation, status)
	}
	return node.Spec, nil
}

// AwaitCache waits for CheckCache to pass.
func (c *Cluster) AwaitCache(ctx context.Context) error { return process.Poll(ctx, c.CheckCache) }

// CheckCache returns nil if every replica is ready, one leads and takes pushes, and the agent pulls through all of them.
func (c *Cluster) CheckCache(ctx context.Context) error {
	for _, node := range c.Nodes {
		if err := c.checkReady(ctx, node.Name); err != nil {
			return err
		}
	}
	if err := c.checkReady(ctx, Agent); err != nil {
		return err
	}
	var storage v1alpha1.RegistryStorage
	if err := c.Client.Get(ctx, client.ObjectKey{Name: platform.Module}, &storage); err != nil {
		return err
	}
	if leader := storage.Status.Replica(storage.Status.Leader); leader == nil || leader.Role != v1alpha1.RoleLeader || c.ingress.proxy.Load() == nil {
		return errors.New("the store has no leader")
	}
	layout, err := c.Layout(ctx)
	if err != nil {
		return err
	}
	if store := layout.Backend(v1alpha1.BackendStorage); store == nil || 1+len(store.Mirrors) < len(c.Nodes) {
		return errors.New("the agent's layout does not list every replica")
	}
	return nil
}
