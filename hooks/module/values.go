package module

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/access"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/lifecycle"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

const checksumAnnotation = "registry.deckhouse.io/checksum"

func onDeckhouse(in *hook.Input) bool { return in.Values.Exists("global.modulesImages.registry.base") }

type proxyValues struct {
	HTTPProxy  string `json:"httpProxy"`
	HTTPSProxy string `json:"httpsProxy"`
	NoProxy    string `json:"noProxy"`
}

// environmentHook fills in what differs between plain Kubernetes and Deckhouse.
func environmentHook(images Images) hook.Hook {
	return hook.Hook{Name: "environment", BeforeHelm: true, Run: func(_ context.Context, in *hook.Input) error {
		current, deckhouse, images := state(in).Settings, onDeckhouse(in), images
		proxy := proxyOf(in, current)
		if deckhouse {
			built := in.Values.Get("global.modulesImages")
			image := func(name string) string {
				return built.Get("registry.base").String() + "@" + built.Get("digests.registry."+name).String()
			}
			images = Images{image("registryController"), image("registryAgent"), image("registrySyncer"), "deckhouse-registry"}
		}
		hook.SetInternal(in, "deckhouse", deckhouse)
		hook.SetInternal(in, "images", images)
		hook.SetInternal(in, "node", current.Node.WithDefaults(deckhouse))
		hook.SetInternal(in, "proxy", proxyValues{proxy.HTTPProxy, proxy.HTTPSProxy, strings.Join(proxy.NoProxy, ",")})
		return nil
	}}
}

// configHook gives the chart the spec of RegistryConfig.
func configHook() hook.Hook {
	rendered := hook.Bind("config", objects.Config(), (*unstructured.Unstructured).GetAnnotations)
	return hook.Hook{Name: "config", Sources: []hook.Source{rendered.Source}, BeforeHelm: true, Run: func(ctx context.Context, in *hook.Input) error {
		current := state(in)
		config := current.Settings.Config()
		config.Storage.Path = current.Store.Path
		checksum := fmt.Sprintf("%x", sha256.Sum256([]byte(objects.Encode(current.Settings)+objects.Encode(config))))
		annotations, exists := rendered.One(in)
		hook.SetInternal(in, "config", config)
		hook.SetInternal(in, "configChecksum", checksum)
		// This changes the values when the object is deleted, and so has Helm make it again.
		hook.SetInternal(in, "configExists", exists)
		if !current.Exists() || !exists || annotations[checksumAnnotation] == checksum {
			return nil
		}
		// Helm patches a custom resource with only what changed between two renders. After a direct edit of the
		// host, that would pair it with the password of another. So the spec is replaced whole, first.
		stamp := kube.Set("/metadata/annotations/"+strings.ReplaceAll(checksumAnnotation, "/", "~1"), checksum)
		if len(annotations) == 0 {
			stamp = kube.Set("/metadata/annotations", map[string]string{checksumAnnotation: checksum})
		}
		return in.Apply(ctx, kube.Patch(objects.Config(), kube.Set("/spec", config), stamp))
	}}
}

// accessHook keeps the store's authorities and passwords.
func accessHook() hook.Hook {
	stored := hook.Bind("pki", objects.Secret(platform.PKISecret), objects.ReadData)
	replicas := hook.Bind("storage", objects.Storage(), func(object *unstructured.Unstructured) []v1alpha1.ReplicaStatus {
		trust := []v1alpha1.ReplicaStatus{}
		for _, replica := range hook.Typed[v1alpha1.RegistryStorage](object).Status.Replicas {
			trust = append(trust, v1alpha1.ReplicaStatus{Node: replica.Node, TrustedCA: replica.TrustedCA})
		}
		return trust
	})
	nodes, agents := objects.Nodes().Quiet(), agents().Quiet()
	return hook.Hook{
		Name:       "access",
		Sources:    []hook.Source{stored.Source, replicas.Source, nodes.Source, agents.Source},
		Every:      5 * time.Second,
		BeforeHelm: true,
		Run: func(_ context.Context, in *hook.Input) error {
			if !state(in).Exists() {
				return nil
			}
			current, _ := hook.Internal[access.State](in, "pki")
			data, _ := stored.One(in)
			rendered := objects.Decode[access.State](data, platform.PKIKey)
			if rendered != nil && rendered.Serial >= current.Serial {
				current = *rendered
			}
			reports, _ := replicas.One(in)
			cluster := lifecycle.Observed{Nodes: nodes.All(in), Agents: agents.All(in)}
			next, err := access.Renew(current, cluster.Trusts(pki.Fingerprint(current.Bundle()), reports), in.Now)
			if err != nil {
				return err
			}
			hook.SetInternal(in, "pki", next)
			return nil
		},
	}
}

type bootstrapValues struct {
	Spec v1alpha1.RegistryNodeSpec `json:"spec"`
	Auth layout.Credentials        `json:"auth"`
}

// bootstrapHook gives the chart the layout in effect, which Deckhouse puts on a node before it has a kubelet.
func bootstrapHook() hook.Hook {
	records := objects.Records()
	resolved := hook.Bind("resolved", objects.Secret(platform.ResolvedAuthSecret), objects.ReadData)
	return hook.Hook{Name: "bootstrap", Sources: []hook.Source{records.Source, resolved.Source}, BeforeHelm: true, Run: func(_ context.Context, in *hook.Input) error {
		record, _ := records.One(in)
		data, _ := resolved.One(in)
		if !onDeckhouse(in) || len(record.Layout.Backends) == 0 {
			return nil
		}
		auth := layout.Credentials(data).NamedBy(record.Layout.Endpoints())
		for _, endpoint := range record.Layout.Endpoints() {
			if key := endpoint.SecretKey(); key != "" && auth[key] == "" {
				return nil // the Secret's event is still to come
			}
		}
		hook.SetInternal(in, "layout", bootstrapValues{record.Layout, auth})
		return nil
	}}
}
