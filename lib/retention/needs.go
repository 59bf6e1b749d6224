// Package retention decides which images a collection removes, and gives the reason why each one
// stays or goes. It is a pure function of what the store holds and what the cluster needs.
package retention

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// Versions is where the cluster stands with the platform or with a module.
type Versions struct {
	// Deployed is empty if that is not known; then no version counts as passed.
	Deployed string
	// Previous defaults to the highest version in the store that is below Deployed.
	Previous string
}

// Needs is what the cluster depends on. Repositories are relative to system/deckhouse.
type Needs struct {
	Platform Versions
	// Modules are the deployed ones, by the repository of their package, such as "modules/console".
	Modules map[string]Versions
	// Wanted are the images of releases that stay whatever their version: the pending ones, and a module's
	// that is deployed beside a higher one.
	Wanted []imageset.Ref
	// Listed are the images of storage.source.images, and InUse those that pods and workload templates name.
	Listed, InUse []imageset.Ref
	// Refetchable says that there is an upstream and that it is not on its way out, so that what was
	// merely cached may go to make room.
	Refetchable bool
	// Unknown is why the rest could not be worked out. While it is set nothing is removed.
	Unknown error
}

// Release is a version of the platform or of a module that the store holds or should hold.
type Release struct {
	// Image is the one that carries the release's list.
	Image imageset.Ref
	Kind  imageset.Kind
	// Passed says that the cluster has moved past it, and Deployed that the cluster runs it.
	Passed, Deployed bool
	// Pushed says that its tag cannot be fetched again.
	Pushed bool

	// The caller fills these in: the images that make up the release, or why that is not known.
	Images []imageset.Ref
	Err    error
}

func (r Release) String() string {
	if r.Kind == imageset.Platform {
		return "platform " + r.Image.Tag
	}
	return r.Image.Repository + " " + r.Image.Tag
}

// parseVersion reads v?X.Y.Z[-suffix], and ignores the suffix.
func parseVersion(tag string) (*semver.Version, bool) {
	core, _, _ := strings.Cut(strings.TrimPrefix(tag, "v"), "-")
	core, _, _ = strings.Cut(core, "+")
	// Most tags are hex digests, and the parser's errors are not cheap.
	if strings.Count(core, ".") != 2 {
		return nil, false
	}
	version, err := semver.StrictNewVersion(core)
	return version, err == nil
}

// moduleOf returns the repository of the package, if this repository is a module's or lies below one.
func moduleOf(repository string) (string, bool) {
	parts := strings.Split(repository, "/")
	switch {
	case parts[0] == "modules" && len(parts) >= 2:
		return strings.Join(parts[:2], "/"), true
	case parts[0] == "module-sources" && len(parts) >= 3:
		return strings.Join(parts[:3], "/"), true
	}
	return "", false
}

// productOf returns the repository of the platform ("") or the module whose versions are this
// repository's version tags. Anywhere else a tag that looks like a version is just a tag.
func productOf(repository string) (string, bool) {
	switch repository {
	case "", imageset.InstallerRepository, "install-standalone", "release-channel":
		return "", true
	}
	module, ok := moduleOf(repository)
	return module, ok && (repository == module || repository == module+"/release")
}

// floors has the lowest version to keep of each product whose deployed version is known.
type floors map[string]*semver.Version

func (n Needs) products() map[string]Versions {
	products := map[string]Versions{}
	for repository, versions := range n.Modules {
		products[repository] = versions
	}
	if n.Platform.Deployed != "" {
		products[""] = n.Platform
	}
	return products
}

func (n Needs) floors(inventory store.Inventory) (floors, error) {
	all := floors{}
	for product, versions := range n.products() {
		deployed, ok := parseVersion(versions.Deployed)
		if !ok {
			// A development build: nothing can be called older than it.
			continue
		}
		var previous *semver.Version
		if versions.Previous != "" {
			if previous, ok = parseVersion(versions.Previous); !ok {
				return nil, fmt.Errorf("the previous version %q of %s is not of the form vX.Y.Z", versions.Previous, cmp.Or(product, "the platform"))
			}
		} else {
			for _, tag := range tagsOf(inventory, product) {
				if held, ok := parseVersion(tag.Name); ok && held.LessThan(deployed) && (previous == nil || held.GreaterThan(previous)) {
					previous = held
				}
			}
		}
		if all[product] = deployed; previous != nil && previous.LessThan(deployed) {
			all[product] = previous
		}
	}
	return all, nil
}

// judge reports whether a tag is a release's, and if so whether the cluster has moved past it.
func (f floors) judge(repository, tag string) (release, passed bool) {
	product, ok := productOf(repository)
	if !ok || f[product] == nil {
		return false, false
	}
	version, ok := parseVersion(tag)
	return ok, ok && version.LessThan(f[product])
}

func tagsOf(inventory store.Inventory, repository string) []store.TagRecord {
	at, found := slices.BinarySearchFunc(inventory.Repositories, oci.JoinPath(platform.InClusterPath, repository),
		func(r store.Repository, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(inventory.Repositories[at].Tags), func(tag store.TagRecord) bool { return tag.Removed })
}

// Releases returns the releases whose lists a plan needs: those in the store, and the deployed ones.
func Releases(inventory store.Inventory, needs Needs) ([]Release, error) {
	floors, err := needs.floors(inventory)
	if err != nil {
		return nil, err
	}
	var releases []Release
	for product, versions := range needs.products() {
		kind, held := imageset.Module, false
		if product == "" {
			kind = imageset.Platform
		}
		for _, tag := range tagsOf(inventory, product) {
			deployed := tag.Name == versions.Deployed
			if release, passed := floors.judge(product, tag.Name); release || deployed || tag.Name == versions.Previous {
				image := imageset.Ref{Repository: product, Tag: tag.Name}
				releases = append(releases, Release{Image: image, Kind: kind, Passed: passed, Deployed: deployed, Pushed: tag.Pushed})
				held = held || deployed
			}
		}
		if !held && versions.Deployed != "" {
			releases = append(releases, Release{Image: imageset.Ref{Repository: product, Tag: versions.Deployed}, Kind: kind, Deployed: true})
		}
	}
	slices.SortFunc(releases, func(a, b Release) int { return cmp.Compare(a.String(), b.String()) })
	return releases, nil
}
