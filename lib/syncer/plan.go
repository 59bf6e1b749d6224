package syncer

import (
	"errors"
	"fmt"
	"slices"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/imageset"
)

// planOf returns what a spec asks a store to hold.
func planOf(spec v1alpha1.RegistryStorageSpec) fill.Plan {
	set := spec.Set
	plan := fill.Plan{
		Set:             spec.SetFingerprint(),
		Releases:        releasesOf(set.Modules, set.Platform, set.PreviousPlatform),
		Undeclared:      !spec.DeclaresSet(),
		ExpectedDigests: int(spec.ExpectedDigests()),
		InUseSet:        spec.InUseFingerprint(),
		Leaving:         spec.AirGapRequested && spec.Upstream != nil,
		Ahead:           releasesOf(set.PendingModules, set.PendingPlatform),
	}
	if set.Platform != "" {
		plan.Catalogues = append(plan.Catalogues, v1alpha1.ModuleVersion{Source: v1alpha1.PlatformModuleSource}.Catalogue())
	}
	for _, module := range set.Modules {
		plan.Catalogues = append(plan.Catalogues, module.Catalogue())
	}
	plan.Catalogues = slices.Compact(slices.Sorted(slices.Values(plan.Catalogues)))

	if set.Error != "" {
		plan.Invalid = errors.New(set.Error)
	}
	for _, text := range spec.ListedImages() {
		if ref, err := imageset.ParseRef(text); err == nil {
			plan.Images = append(plan.Images, ref)
		} else if plan.Invalid == nil {
			plan.Invalid = fmt.Errorf("source.images: %w", err)
		}
	}
	for _, text := range spec.ImagesInUse {
		// No registry has an image under a name that does not parse, so there is nothing to hold.
		if ref, err := imageset.ParseRef(text); err == nil {
			plan.InUse = append(plan.InUse, ref)
		}
	}
	plan.InUse = imageset.Distinct(plan.InUse)
	return plan
}

// releasesOf returns the platform versions that are not empty, then the modules.
func releasesOf(modules []v1alpha1.ModuleVersion, platformVersions ...string) []fill.Release {
	var releases []fill.Release
	for _, version := range platformVersions {
		if version != "" {
			releases = append(releases, fill.Release{Key: "platform:" + version, Image: imageset.Ref{Tag: version}, Kind: imageset.Platform})
		}
	}
	for _, module := range modules {
		image := imageset.Ref{Repository: module.Repository(), Tag: module.Version}
		releases = append(releases, fill.Release{Key: image.String(), Image: image, Kind: imageset.Module})
	}
	return releases
}
