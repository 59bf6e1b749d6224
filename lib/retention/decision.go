package retention

import (
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
)

// decision gives each node of the graph its verdict, in the passes that Decide makes.
type decision struct {
	Input
	*graph
	floors floors
}

// keepNeeded keeps what stays however short of room the store is.
func (d decision) keepNeeded() {
	for _, release := range d.Releases {
		switch {
		case !release.Passed:
			d.keepAll(append([]imageset.Ref{release.Image}, release.Images...), CurrentRelease, release.String())
		case release.Err != nil && release.Pushed:
			// Removing it would strand its images for good.
			d.keepAll([]imageset.Ref{release.Image}, Unreadable, release.Err.Error())
		}
	}
	for _, ref := range d.Needs.Wanted {
		d.keepAll([]imageset.Ref{ref}, CurrentRelease, ref.Tag)
	}
	d.keepAll(d.Needs.InUse, InUse, "")
	d.keepAll(d.Needs.Listed, Listed, "")
	catalogues := map[string]bool{}
	for module := range d.Needs.Modules {
		catalogues[path.Dir(module)] = true
	}
	for _, n := range d.nodes {
		module, inModule := moduleOf(n.relative)
		_, deployed := d.Needs.Modules[module]
		switch {
		case !n.ours:
			n.keep(Foreign, "")
		case d.Protected(n.Image.ManifestRecord):
			n.keep(RecentlyPushed, "")
		case inModule && !deployed:
			n.keep(ModuleNotDeployed, module)
		}
		for _, tag := range n.names {
			switch release, passed := d.floors.judge(n.relative, tag.Name); {
			case release && !passed:
				n.keep(CurrentRelease, tag.Name)
			case !release && tag.Pushed:
				n.keep(PushedTag, tag.Name)
			case catalogues[n.relative]:
				n.keep(ModuleCatalogue, tag.Name)
			}
		}
	}
	for _, release := range d.Releases {
		if carrier := d.find(release.Image); release.Passed && carrier != nil && carrier.kept {
			d.keepAll(release.Images, PartOfKept, release.String())
		}
	}
}

func (d decision) keepAll(refs []imageset.Ref, reason Reason, detail string) {
	for _, ref := range refs {
		if n := d.find(ref); n != nil {
			n.keep(reason, detail)
		}
	}
}

// condemn finds the garbage. Whatever is kept later on, as part of something else, is reprieved.
func (d decision) condemn() {
	for _, release := range d.Releases {
		if !release.Passed {
			continue
		}
		for _, ref := range release.Images {
			if n := d.find(ref); n != nil {
				n.Disown = n.Reason != CurrentRelease && n.Reason != PartOfKept
				if !d.hasLiveTag(n, ref.Tag) {
					n.condemn(PassedRelease, release.String())
				}
			}
		}
	}
	for _, n := range d.nodes {
		switch {
		case n.Image.Content == nil && !n.Image.Pushed:
			n.condemn(Damaged, "")
		case d.hasLiveTag(n, ""):
		case len(n.names) > 0:
			n.condemn(PassedRelease, n.names[0].Name)
		case n.Image.LostTag:
			n.condemn(Untagged, "")
		}
	}
}

// hasLiveTag reports whether a tag, other than the one given, is not that of a passed release.
func (d decision) hasLiveTag(n *node, except string) bool {
	for _, tag := range n.names {
		if _, passed := d.floors.judge(n.relative, tag.Name); !passed && tag.Name != except {
			return true
		}
	}
	return false
}

// keepTheRest settles what is neither needed nor garbage. It stays, unless it only belongs to garbage.
func (d decision) keepTheRest() {
	for _, n := range d.nodes {
		if n.Image.Pushed && !n.kept && (d.CachedOnly || !n.Remove && n.standsAlone()) {
			n.keep(PushedByDigest, "")
		}
	}
	unreadable := map[string]digest.Digest{}
	for _, n := range d.nodes {
		if n.kept && n.Image.Content == nil {
			unreadable[n.Repository] = n.Image.Digest
		}
	}
	for _, n := range d.nodes {
		if culprit := unreadable[n.Repository]; culprit != "" && !n.kept {
			n.keep(Unreadable, string(culprit))
		}
	}
	for _, n := range d.nodes {
		if !n.kept && !n.Remove && n.standsAlone() {
			d.cached = append(d.cached, n)
		}
	}
	for _, root := range d.cached {
		// Only what can be fetched again may be left to eviction.
		for _, n := range root.closure() {
			if n.Image.Pushed {
				n.keep(PartOfKept, string(root.Image.Digest))
			}
		}
	}
	d.cached = slices.DeleteFunc(d.cached, func(n *node) bool { return n.kept })
	for _, root := range d.cached {
		for _, n := range root.closure() {
			n.holders++
			n.Remove, n.Reason, n.Detail = false, Cached, ""
		}
	}
	for _, n := range d.nodes {
		if n.Reason == "" {
			n.condemn(PartOfRemoved, string(n.owners[0].Image.Digest))
		}
	}
}
