// Package admin is the administrator's way to a running module. All of it goes through the API server: objects are
// read there, and the replicas and agents are reached by port-forward.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/tunnel"
	"example.com/registry/lib/usage"
)

// Cluster is a connection to the API server.
type Cluster struct {
	API    client.Client
	Config *rest.Config
	// Say hears of progress and warnings.
	Say func(line string)
}

func inNamespace(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: platform.Namespace, Name: name}
}

// absent covers a kind that is not installed too.
func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

func ignoreAbsent(err error) error {
	if absent(err) {
		return nil
	}
	return err
}

// singleton reads the object named after the module, or returns nil.
func singleton[T client.Object](ctx context.Context, c *Cluster, object T) (none T, err error) {
	if err := c.API.Get(ctx, client.ObjectKey{Name: platform.Module}, object); err != nil {
		return none, ignoreAbsent(err)
	}
	return object, nil
}

// Observe reads the module's state. It reads in the order in which a change spreads, so that no part is older than
// one that it follows from.
func (c *Cluster) Observe(ctx context.Context) (o overview.Observed, err error) {
	if o.Settings, err = c.settings(ctx); err != nil {
		return o, err
	}
	if o.Config, err = singleton(ctx, c, &v1alpha1.RegistryConfig{}); err != nil {
		return o, err
	}
	var (
		agents         v1alpha1.RegistryNodeList
		upstreams      v1alpha1.RegistryUpstreamList
		operations     v1alpha1.RegistryOperationList
		nodes          corev1.NodeList
		pods, starting corev1.PodList
		group          errgroup.Group
	)
	list := func(into client.ObjectList, options ...client.ListOption) {
		group.Go(func() error { return ignoreAbsent(c.API.List(ctx, into, options...)) })
	}
	list(&agents)
	list(&upstreams)
	list(&operations)
	list(&nodes)
	list(&pods, client.InNamespace(platform.Namespace), client.MatchingLabels{platform.ModuleLabel: platform.Module})
	list(&starting, client.MatchingFields{"status.phase": string(corev1.PodPending)})
	group.Go(func() (err error) {
		o.Storage, err = singleton(ctx, c, &v1alpha1.RegistryStorage{})
		return err
	})
	err = group.Wait()
	o.Agents, o.Upstreams, o.Operations = agents.Items, upstreams.Items, operations.Items
	o.Machines, o.Pods, o.Starting = nodes.Items, pods.Items, starting.Items
	return o, err
}

// ObserveAllPulls is Observe that also finds the Running pods that fail to pull, as after a restart of a container.
// That takes a look at every pod, so it is not for polling.
func (c *Cluster) ObserveAllPulls(ctx context.Context) (overview.Observed, error) {
	o, err := c.Observe(ctx)
	if err != nil {
		return o, err
	}
	err = c.eachPod(ctx, func(pod corev1.Pod) {
		if len(overview.UnpulledImages(pod)) > 0 {
			o.Starting = append(o.Starting, pod)
		}
	}, client.MatchingFields{"status.phase": string(corev1.PodRunning)})
	return o, err
}

// eachPod visits the cluster's pods, a page at a time.
func (c *Cluster) eachPod(ctx context.Context, visit func(corev1.Pod), options ...client.ListOption) error {
	for next := ""; ; {
		var page corev1.PodList
		if err := c.API.List(ctx, &page, append([]client.ListOption{client.Limit(500), client.Continue(next)}, options...)...); err != nil {
			return err
		}
		for _, pod := range page.Items {
			visit(pod)
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

func (c *Cluster) settings(ctx context.Context) (found overview.Settings, err error) {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(v1alpha1.APIVersion)
	object.SetKind("ModuleConfig")
	if object, err = singleton(ctx, c, object); object == nil {
		return found, err
	}
	document, err := object.MarshalJSON()
	if err != nil {
		return found, err
	}
	found = overview.Settings{Exists: true, Message: gjson.GetBytes(document, "status.message").String()}
	wanted, err := settings.OfModuleConfig(gjson.GetBytes(document, "spec"))
	if err != nil {
		found.Refusal = settings.Refusal(err)
		return found, nil
	}
	found.Managed = wanted.Mode == v1alpha1.ModeManaged
	rendered, err := c.rendered(ctx, wanted)
	if apierrors.IsForbidden(err) {
		// Somebody who may not read Secrets still sees the rest.
		return found, nil
	}
	found.Unrendered = !rendered
	return found, err
}

// rendered reports whether Helm has finished putting these settings in place. A ModuleConfig's status has no
// generation, so a script that has just applied one could not tell otherwise.
func (c *Cluster) rendered(ctx context.Context, wanted settings.Settings) (bool, error) {
	data, err := c.secret(ctx, platform.StateSecret)
	if managed := wanted.Mode == v1alpha1.ModeManaged; err != nil || !managed {
		return absent(err) && !managed, ignoreAbsent(err)
	}
	var state lifecycle.State
	if json.Unmarshal(data[platform.StateKey], &state) != nil {
		return false, fmt.Errorf("the Secret %s is unreadable", platform.StateSecret)
	}
	pending, err := labels.Parse("owner=helm,name=" + platform.Module + ",status in (pending-install,pending-upgrade)")
	if err != nil {
		return false, err
	}
	releases := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	err = c.API.List(ctx, releases, client.InNamespace(platform.Namespace), client.MatchingLabelsSelector{Selector: pending})
	return state.Stage == lifecycle.Active && equality.Semantic.DeepEqual(state.Settings, wanted) && len(releases.Items) == 0, err
}

func (c *Cluster) secret(ctx context.Context, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	err := c.API.Get(ctx, inNamespace(name), &secret)
	return secret.Data, err
}

// Usage returns the controller's count of the primary images that workloads name.
func (c *Cluster) Usage(ctx context.Context) (summary usage.Summary, err error) {
	var counted corev1.ConfigMap
	if err := c.API.Get(ctx, inNamespace(platform.UsageConfigMap), &counted); absent(err) {
		return summary, errors.New("the images in use have not been counted: the module is off, or its controller has not started")
	} else if err != nil {
		return summary, err
	}
	if err := json.Unmarshal([]byte(counted.Data[platform.UsageKey]), &summary); err != nil {
		return summary, fmt.Errorf("read the ConfigMap %s: %w", platform.UsageConfigMap, err)
	}
	if summary.TooMany {
		return summary, fmt.Errorf("more than %d images are in use, which is past what the module tracks", usage.MaxImages)
	}
	return summary, nil
}

// dialPod connects to the pod of one of the module's workloads on a node.
func (c *Cluster) dialPod(ctx context.Context, namespace, app, node string, port int) (net.Conn, error) {
	var pods corev1.PodList
	err := c.API.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{platform.AppLabel: app}, client.MatchingFields{"spec.nodeName": node})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("%s has no %s pod", node, app)
	}
	return tunnel.Dial(ctx, c.Config, &pods.Items[0], port)
}
