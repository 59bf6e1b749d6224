// Package control holds the hooks of the controller, which has no chart: they turn RegistryConfig and
// RegistryUpstreams into RegistryNodes and RegistryStorage.
package control

import (
	"cmp"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/placement"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/releases"
	"example.com/registry/lib/usage"
)

// Hooks returns the control hooks.
func Hooks() []hook.Hook {
	return []hook.Hook{usageHook(), probeHook(probe.Run), routesHook(probe.Run), layoutHook(), rolloutHook(), operationsHook(), metricsHook()}
}

func configs() hook.Binding[v1alpha1.RegistryConfig] {
	return hook.Bind("config", objects.Config(), hook.Typed[v1alpha1.RegistryConfig])
}

func storages() hook.Binding[v1alpha1.RegistryStorage] {
	return hook.Bind("storage", objects.Storage(), hook.Typed[v1alpha1.RegistryStorage])
}

func summaries() hook.Binding[objects.Data] {
	return hook.Bind("usage", objects.ConfigMap(platform.UsageConfigMap), objects.ReadData)
}

// summary returns the latest count of the workloads' images, or nil.
func summary(in *hook.Input) *usage.Summary {
	data, _ := summaries().One(in)
	return objects.Decode[usage.Summary](data, objects.UsageKey)
}

// storeTemplate is what matters of the store's StatefulSet.
type storeTemplate struct {
	Selector map[string]string
	Image    string
	PathArg  string
	// Revision is empty until Kubernetes has seen the present template.
	Revision string
}

func storeTemplates() hook.Binding[storeTemplate] {
	return hook.Bind("store", objects.Local("apps/v1", "StatefulSet", platform.StoreWorkload), func(object *unstructured.Unstructured) storeTemplate {
		var template storeTemplate
		template.Selector, _, _ = unstructured.NestedStringMap(object.Object, "spec", "template", "spec", "nodeSelector")
		syncer := hook.Field(object, "spec", "template", "spec", "containers").Get(`#(name=="` + platform.SyncerContainer + `")`)
		template.Image, template.PathArg = syncer.Get("image").String(), syncer.Get(`args.#(%"--store-path=*")`).String()
		if status := hook.Field(object, "status"); status.Get("observedGeneration").Int() == object.GetGeneration() {
			template.Revision = status.Get("updateRevision").String()
		}
		return template
	})
}

// clusterSources are the sources of cluster.
func clusterSources() []hook.Source {
	return []hook.Source{objects.Nodes().Source, storeTemplates().Source, objects.Pods(platform.StoreWorkload).Source}
}

func cluster(in *hook.Input) placement.Cluster {
	template, _ := storeTemplates().One(in)
	return placement.Cluster{Nodes: objects.Nodes().All(in), Selector: template.Selector, Pods: objects.Pods(platform.StoreWorkload).All(in)}
}

func readRelease(object *unstructured.Unstructured) releases.Release {
	spec := hook.Field(object, "spec")
	release := releases.Release{Name: object.GetName(), Version: spec.Get("version").String(), Phase: hook.Field(object, "status", "phase").String()}
	if object.GetKind() == "ModuleRelease" {
		release.Module, release.Source = cmp.Or(spec.Get("moduleName").String(), object.GetName()), object.GetLabels()["source"]
	}
	return release
}

func platformReleases() hook.Binding[releases.Release] {
	return hook.Bind("platform-releases", objects.Resource("DeckhouseRelease"), readRelease).IfServed()
}

func moduleReleases() hook.Binding[releases.Release] {
	return hook.Bind("module-releases", objects.Resource("ModuleRelease"), readRelease).IfServed()
}

func moduleSources() hook.Binding[releases.Source] {
	return hook.Bind("module-sources", objects.Resource("ModuleSource"), func(object *unstructured.Unstructured) releases.Source {
		registry := hook.Field(object, "spec", "registry")
		return releases.Source{
			Name:         object.GetName(),
			Repo:         registry.Get("repo").String(),
			Scheme:       registry.Get("scheme").String(),
			CA:           registry.Get("ca").String(),
			DockerConfig: registry.Get("dockerCfg").String(),
		}
	}).IfServed()
}

// runningTags watches the image tag of Deckhouse's own Deployment.
func runningTags() hook.Binding[string] {
	return hook.Bind("deckhouse", objects.Local("apps/v1", "Deployment", "deckhouse"), func(object *unstructured.Unstructured) string {
		image, _ := reference.Parse(hook.Field(object, "spec", "template", "spec", "containers").Get(`#(name=="deckhouse").image`).String())
		if tagged, ok := image.(reference.Tagged); ok {
			return tagged.Tag()
		}
		return ""
	})
}
