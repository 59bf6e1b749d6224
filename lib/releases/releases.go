// Package releases reads what a Deckhouse cluster declares: its platform and module versions, where the
// modules come from, and when its masters may be disturbed.
package releases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
)

// Phases of a release that matter here.
const (
	Deployed   = "Deployed"
	Superseded = "Superseded"
	Pending    = "Pending"
)

// Release is a DeckhouseRelease, or with Module set a ModuleRelease.
type Release struct {
	Name    string
	Module  string
	Source  string
	Version string
	Phase   string
}

// Set works out the release set. runningTag is the image tag of the platform's own Deployment, which stands
// in where no release is Deployed. A release that cannot be read sets the result's Error.
func Set(all []Release, runningTag string) v1alpha1.ReleaseSet {
	var set v1alpha1.ReleaseSet
	byModule := map[string][]release{}
	for _, r := range slices.SortedFunc(slices.Values(all), func(a, b Release) int { return cmp.Compare(a.Name, b.Name) }) {
		if r.Phase != Deployed && r.Phase != Superseded && r.Phase != Pending {
			continue
		}
		parsed, err := parse(r)
		if err == nil {
			byModule[r.Module] = append(byModule[r.Module], parsed)
		} else if r.Phase == Deployed {
			set.Error = cmp.Or(set.Error, err.Error())
		}
	}

	for _, module := range slices.Sorted(maps.Keys(byModule)) {
		history := byModule[module]
		slices.SortStableFunc(history, func(a, b release) int { return a.version.Compare(b.version) })
		deployed, previous, pending := inPhase(history, Deployed), inPhase(history, Superseded), inPhase(history, Pending)
		if module != "" {
			set.Modules = append(set.Modules, deployed...)
			set.PendingModules = append(set.PendingModules, pending...)
			if len(deployed) > 0 && len(previous) > 0 {
				set.PreviousModules = append(set.PreviousModules, previous[len(previous)-1])
			}
			continue
		}
		// In the middle of an update two releases may be Deployed; the lower is then the previous one.
		if kept := append(previous, deployed...); len(deployed) > 0 {
			set.Platform = kept[len(kept)-1].Version
			if len(kept) > 1 {
				set.PreviousPlatform = kept[len(kept)-2].Version
			}
		} else if len(previous) > 0 {
			set.PreviousPlatform = previous[len(previous)-1].Version
		}
		if len(pending) > 0 {
			set.PendingPlatform = pending[0].Version
		}
	}
	if set.Platform = cmp.Or(set.Platform, runningTag); set.Platform == "" && set.PreviousPlatform != "" {
		set.Error = cmp.Or(set.Error, "no DeckhouseRelease is Deployed, and the running version is unknown")
	}
	return set
}

type release struct {
	v1alpha1.ModuleVersion
	phase   string
	version *semver.Version
}

func parse(r Release) (release, error) {
	tag := "v" + strings.TrimPrefix(strings.TrimSpace(r.Version), "v")
	version, err := semver.NewVersion(tag)
	if err != nil || !oci.ValidTag(tag) {
		return release{}, fmt.Errorf("release %s: %.60q is not a version", r.Name, r.Version)
	}
	module := v1alpha1.ModuleVersion{Name: r.Module, Version: tag, Source: cmp.Or(r.Source, v1alpha1.PlatformModuleSource)}
	if r.Module != "" && !oci.ValidRepository(module.Repository()) {
		return release{}, fmt.Errorf("release %s: %.100q is not a repository", r.Name, module.Repository())
	}
	return release{module, r.Phase, version}, nil
}

func inPhase(history []release, phase string) []v1alpha1.ModuleVersion {
	var versions []v1alpha1.ModuleVersion
	for _, r := range history {
		if r.phase == phase {
			versions = append(versions, r.ModuleVersion)
		}
	}
	return versions
}
