package syncer

import (
	"context"
	"errors"
	"fmt"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/retention"
)

// needsOf returns what a spec says that the cluster depends on.
func needsOf(spec *v1alpha1.RegistryStorageSpec) retention.Needs {
	if spec == nil {
		return retention.Needs{Unknown: errors.New("RegistryStorage has not been read")}
	}
	plan := planOf(*spec)
	needs := retention.Needs{
		Platform: retention.Versions{Deployed: spec.Set.Platform, Previous: spec.Set.PreviousPlatform},
		Modules:  map[string]retention.Versions{},
		Listed:   plan.Images, InUse: plan.InUse, Unknown: plan.Invalid,
		Refetchable: spec.Upstream != nil && !spec.AirGapRequested,
	}
	previous := map[string]string{}
	for _, module := range spec.Set.PreviousModules {
		previous[module.Repository()] = module.Version
	}
	for _, pending := range plan.Ahead {
		needs.Wanted = append(needs.Wanted, pending.Image)
	}
	for _, module := range spec.Set.Modules {
		if other, twice := needs.Modules[module.Repository()]; twice {
			needs.Wanted = append(needs.Wanted, imageset.Ref{Repository: module.Repository(), Tag: other.Deployed})
		}
		needs.Modules[module.Repository()] = retention.Versions{Deployed: module.Version, Previous: previous[module.Repository()]}
	}
	return needs
}

// needs returns what the cluster depends on now. The spec in effect will not do: it may be held back, or be
// the copy from the disk, and know nothing of an air gap that has come since.
func (o observed) needs() retention.Needs {
	switch {
	case o.storageErr != nil:
		return retention.Needs{Unknown: fmt.Errorf("RegistryStorage may have changed: %w", o.storageErr)}
	case o.storage == nil:
		return needsOf(nil)
	}
	return needsOf(&o.storage.Spec)
}

// makeRoom runs whenever a write does not fit, so a cache needs no operation to take in new images.
func (s *Syncer) makeRoom(ctx context.Context, need int64) {
	s.collector.MakeRoom(ctx, s.snapshot().observed.needs(), need)
}
