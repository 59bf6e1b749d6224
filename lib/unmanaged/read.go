package unmanaged

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/releases"
)

// Deckhouse's names.
const (
	nodeManagerNamespace = "d8-cloud-instance-manager"
	primarySecret        = "deckhouse-registry"
	groupLabel           = "node.deckhouse.io/group"
)

// ErrNotInstalled means that the cluster has no RegistryUpstream kind.
var ErrNotInstalled = errors.New("the module is not turned on, and its CRDs are not installed")

func resource(kind, name string) kube.Ref {
	return kube.Ref{APIVersion: v1alpha1.APIVersion, Kind: kind, Name: name}
}

func local(kind, name string) kube.Ref {
	return kube.Ref{APIVersion: "v1", Kind: kind, Namespace: platform.Namespace, Name: name}
}

// text returns a string field, or nothing if the field or the object is absent.
func text(object *unstructured.Unstructured, path ...string) string {
	if object == nil {
		return ""
	}
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Managed reports whether the controller is the one to judge RegistryUpstreams. It judges them only while
// RegistryConfig exists, and until the mode Unmanaged has emptied the layout.
func Managed(ctx context.Context, api kube.API) (bool, error) {
	config, err := api.Get(ctx, resource(v1alpha1.KindConfig, platform.Module))
	if err != nil {
		return false, err
	}
	if config == nil {
		// While the module's state exists, Helm is about to make the object again.
		state, err := api.Get(ctx, local("Secret", platform.StateSecret))
		return state != nil, err
	}
	if text(config, "spec", "mode") != string(v1alpha1.ModeUnmanaged) {
		return true, nil
	}
	recorded, err := api.Get(ctx, local("ConfigMap", platform.LayoutConfigMap))
	var layout v1alpha1.RegistryNodeSpec
	// A record that cannot be read counts as none, as it does for the controller.
	_ = json.Unmarshal([]byte(text(recorded, "data", platform.LayoutKey)), &layout)
	return len(layout.Backends) > 0, err
}

// hasNodeManager reports whether Deckhouse's node-manager runs. Its CRDs would not tell, since they outlive it.
func hasNodeManager(ctx context.Context, api kube.API) (found bool, err error) {
	deployments := kube.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: nodeManagerNamespace}
	err = api.List(ctx, deployments, func(*unstructured.Unstructured) { found = true })
	return found, err
}

// Read returns the cluster as it is now.
func Read(ctx context.Context, api kube.API) (cluster Cluster, err error) {
	var undecoded error
	err = api.List(ctx, resource(v1alpha1.KindUpstream, ""), func(object *unstructured.Unstructured) {
		var typed v1alpha1.RegistryUpstream
		undecoded = errors.Join(undecoded, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		cluster.Upstreams = append(cluster.Upstreams, typed)
	})
	if apierrors.IsNotFound(err) {
		return cluster, ErrNotInstalled
	}
	if err = errors.Join(err, undecoded); err != nil || len(cluster.Upstreams) == 0 {
		return cluster, err
	}

	secret, secretErr := api.Get(ctx, local("Secret", primarySecret))
	primary, _ := base64.StdEncoding.DecodeString(text(secret, "data", "address")) // the API server encoded it
	cluster.Primary = address.Trim(string(primary))
	err = api.List(ctx, resource("ModuleSource", ""), func(object *unstructured.Unstructured) {
		field := func(name string) string { return text(object, "spec", "registry", name) }
		cluster.Sources = append(cluster.Sources, releases.Source{Name: object.GetName(), Repo: field("repo"), Scheme: field("scheme"), CA: field("ca")})
	})
	return cluster, errors.Join(secretErr, ignoreNotFound(err))
}

// readOldRuntimes finds containerd v1 by what nodes report, and by what NodeGroups ask for.
func readOldRuntimes(ctx context.Context, api kube.API) (OldRuntimes, error) {
	old := OldRuntimes{Groups: map[string]bool{}, Nodes: map[string]bool{}}
	nodesErr := api.List(ctx, kube.Ref{APIVersion: "v1", Kind: "Node"}, func(node *unstructured.Unstructured) {
		version, isContainerd := strings.CutPrefix(text(node, "status", "nodeInfo", "containerRuntimeVersion"), "containerd://")
		if !isContainerd || !strings.HasPrefix(strings.TrimPrefix(version, "v"), "1.") {
			return
		}
		if group := node.GetLabels()[groupLabel]; group != "" {
			old.Groups[group] = true
		} else {
			old.Nodes[node.GetName()] = true
		}
	})
	groupsErr := api.List(ctx, kube.Ref{APIVersion: v1alpha1.Group + "/v1", Kind: "NodeGroup"}, func(group *unstructured.Unstructured) {
		if text(group, "spec", "cri", "type") == "Containerd" {
			old.Groups[group.GetName()] = true
		}
	})
	return old, errors.Join(nodesErr, ignoreNotFound(groupsErr))
}
