package layout

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

func (p *planner) view(spec v1alpha1.RegistryStorageSpec) gate.View {
	return gate.View{Spec: spec, Holder: p.Holder, Replicas: p.replicas(), Pods: p.Pods, Usage: p.counted}
}

func (p *planner) storage(former []v1alpha1.Endpoint) *v1alpha1.RegistryStorage {
	if !p.cache {
		return nil
	}
	view := p.view(p.storageSpec(former))
	storage := &v1alpha1.RegistryStorage{Spec: view.Spec, Status: view.Status()}
	storage.Spec.NeedSync = view.NeedSync()
	return storage
}

func (p *planner) storageSpec(former []v1alpha1.Endpoint) v1alpha1.RegistryStorageSpec {
	var spec v1alpha1.RegistryStorageSpec
	if p.Storage != nil {
		spec = p.Storage.Spec
	}
	// A store that is only being held keeps its budget and its list: a spec without a cache has neither.
	if config := p.config.Storage; p.follows() && config.Cache {
		spec.Publish = config.Publish == nil || *config.Publish
		spec.Store = v1alpha1.Store{Path: cmp.Or(config.Path, platform.StorePath), Size: config.Size}
		spec.Source = config.Source
		spec.GarbageCollection = v1alpha1.GarbageCollection{
			Enabled:  new(config.GarbageCollection.IsEnabled()),
			Schedule: cmp.Or(config.GarbageCollection.Schedule, p.Masters.Schedule()),
		}
	}
	if p.follows() {
		spec.AirGapRequested = p.config.Primary.Upstream == nil || p.upstream == nil
	}
	spec.Upstream = p.upstream
	spec.Aliases = aliases(slices.Concat(endpoints(p.upstream), former))
	spec.Set = p.Releases
	spec.ModuleSources = p.moduleSources()
	// A count for earlier names is a moment old, and better than none.
	if p.Usage != nil {
		spec.ImagesInUse = p.Usage.Images
		if p.Usage.TooMany {
			spec.Set.Error = cmp.Or(spec.Set.Error, fmt.Sprintf("workloads name more than %d primary images, or %d KiB of their names", usage.MaxImages, usage.MaxImageBytes>>10))
		}
	}
	return spec
}

// moduleSources resolves the other sources that the set draws on. One that is gone, unreadable or already
// pointed at the in-cluster address has no endpoint: its modules are then missing unless they were pushed.
func (p *planner) moduleSources() []v1alpha1.ModuleSource {
	if p.upstream == nil {
		return nil
	}
	modules := slices.Concat(p.Releases.Modules, p.Releases.PendingModules)
	var sources []v1alpha1.ModuleSource
	for _, source := range p.Sources {
		used := slices.ContainsFunc(modules, func(module v1alpha1.ModuleVersion) bool { return module.Source == source.Name })
		if !used || source.Name == v1alpha1.PlatformModuleSource {
			continue
		}
		if registry, err := source.Registry(); err == nil {
			sources = append(sources, v1alpha1.ModuleSource{Name: source.Name, Endpoint: p.credentials.resolveOne("source-"+source.Name, registry)})
		}
	}
	slices.SortFunc(sources, func(a, b v1alpha1.ModuleSource) int { return cmp.Compare(a.Name, b.Name) })
	return sources
}
