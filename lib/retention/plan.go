package retention

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// Reason is why an image stays or goes.
type Reason string

// Why an image stays.
const (
	RecentlyPushed    Reason = "RecentlyPushed"
	InUse             Reason = "InUse"
	Listed            Reason = "Listed"
	CurrentRelease    Reason = "CurrentRelease"
	ModuleNotDeployed Reason = "ModuleNotDeployed"
	ModuleCatalogue   Reason = "ModuleCatalogue"
	PushedTag         Reason = "PushedTag"
	PushedByDigest    Reason = "PushedByDigest"
	// PartOfKept is for what a kept index or release lists, and for a kept image's referrers.
	PartOfKept Reason = "PartOfKept"
	// Unreadable is for a release whose list, or a repository with a manifest whose references, cannot be read.
	Unreadable Reason = "Unreadable"
	// Foreign is for adopted content outside system/deckhouse.
	Foreign Reason = "Foreign"
	// Cached is for what stays only as long as there is room.
	Cached Reason = "Cached"
)

// Why an image goes.
const (
	PassedRelease Reason = "PassedRelease"
	Untagged      Reason = "Untagged"
	PartOfRemoved Reason = "PartOfRemoved"
	// Damaged is for an unreadable manifest that was merely cached and that nothing needs.
	Damaged Reason = "Damaged"
	Evicted Reason = "Evicted"
)

// Input is all that a plan depends on.
type Input struct {
	Inventory store.Inventory
	Needs     Needs
	// Releases is what the function of that name returned, with Images or Err filled in.
	Releases []Release
	// Protected reports whether a pusher wrote or checked a manifest recently.
	Protected func(store.ManifestRecord) bool
	// Shortage is how many bytes to free by evicting, and Sizes has the size of each stored blob.
	// Sizes is needed only with a Shortage.
	Shortage int64
	Sizes    map[digest.Digest]int64
	Now      time.Time
	// CachedOnly removes nothing that was pushed. Since all else can be fetched again, such a plan
	// does not need the lists of releases that the store lacks, and may lack the room to fetch.
	CachedOnly bool
}

// Verdict is the fate of one manifest in one repository.
type Verdict struct {
	store.Sighting
	Remove bool
	Reason Reason
	// Detail names the tag, release or manifest behind the reason, if there is one.
	Detail string
	// Disown says that what names the image goes, so the image is garbage once nothing else keeps it.
	Disown bool
}

// Plan has a verdict for every manifest, in the order of the inventory.
type Plan struct {
	Verdicts []Verdict
	// Freed is the size of the blobs that only removed manifests name. It is worked out only with a Shortage.
	Freed int64

	floors floors
}

// PlatformVersions returns the passed platform releases among the images, oldest first.
func (p Plan) PlatformVersions(images []store.Sighting) []string {
	var versions []string
	for _, image := range images {
		for _, tag := range image.Tags {
			if _, passed := p.floors.judge("", tag.Name); passed && image.Repository == platform.InClusterPath {
				versions = append(versions, tag.Name)
			}
		}
	}
	slices.SortFunc(versions, func(a, b string) int {
		first, _ := parseVersion(a)
		second, _ := parseVersion(b)
		return cmp.Or(first.Compare(second), cmp.Compare(a, b))
	})
	return versions
}

// Requires reports whether no plan can be made without a release's list.
func (in Input) Requires(release Release) bool {
	// A version that was only glanced at through the cache has no images here to lose. The previous
	// platform release was filled, though, and without an upstream its images would go for good.
	filled := release.Image == imageset.Ref{Tag: in.Needs.Platform.Previous} && !in.Needs.Refetchable
	return !release.Passed && !in.CachedOnly && (release.Deployed || release.Pushed || filled)
}

// Decide returns the plan, or an error if the set to keep cannot be worked out.
func Decide(in Input) (Plan, error) {
	if in.Needs.Unknown != nil {
		return Plan{}, fmt.Errorf("what the cluster needs is not known: %w", in.Needs.Unknown)
	}
	floors, err := in.Needs.floors(in.Inventory)
	if err != nil {
		return Plan{}, err
	}
	for _, release := range in.Releases {
		if release.Err == nil || !in.Requires(release) {
			continue
		}
		cure := "push it whole"
		if !release.Deployed {
			cure += ", or remove its tag with kubectl registry images rm"
		}
		return Plan{}, fmt.Errorf("the images of %s must be kept, but are not known (%s): %w", release, cure, release.Err)
	}
	g := newGraph(in.Inventory)
	d := decision{Input: in, graph: g, floors: floors}
	d.keepNeeded()
	d.condemn()
	d.keepTheRest()
	plan := Plan{Verdicts: make([]Verdict, len(g.nodes)), floors: floors}
	if in.Shortage > 0 {
		plan.Freed = d.evict()
	}
	for i, n := range g.nodes {
		plan.Verdicts[i] = n.Verdict
		plan.Verdicts[i].Disown = n.Disown || n.Remove
	}
	return plan, nil
}
