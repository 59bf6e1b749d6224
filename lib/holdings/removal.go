package holdings

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
)

// RemovalRequest asks the leader to take images back. Names are in the form of Need.Image.
type RemovalRequest struct {
	Images []string `json:"images"`
	// InUse is what the asker has just seen pods name, which the controller may not have counted yet.
	InUse  []string `json:"inUse,omitempty"`
	DryRun bool     `json:"dryRun,omitempty"`
}

// Removal is what goes, in the order in which it can be removed without leaving anything dangling.
type Removal struct {
	Untagged []string `json:"untagged"`
	Deleted  []string `json:"deleted"`
}

// DoneOn reports whether a replica has followed the removal.
func (r Removal) DoneOn(report Report) bool {
	index := report.Index()
	return !slices.ContainsFunc(slices.Concat(r.Untagged, r.Deleted), func(name string) bool {
		_, held := index[name]
		return held
	})
}

// PlanRemoval decides a request, whole or not at all. A tag goes alone if something else keeps its image. A digest
// goes with all its tags. The parts of an index go with it, unless something else keeps them.
func PlanRemoval(report Report, request RemovalRequest) (Removal, error) {
	if report.NeedsError != "" {
		return Removal{}, errors.New("what the cluster needs is not known: " + report.NeedsError)
	}
	p := planner{index: report.Index(), needs: map[string]string{}, parents: map[string][]string{}, gone: map[string]bool{}}
	p.Removal = Removal{Untagged: []string{}, Deleted: []string{}}
	for _, need := range slices.Backward(report.Needs) {
		p.needs[need.Image] = need.Why
	}
	for _, name := range request.InUse {
		p.needs[name] = InUse
	}
	for _, image := range report.Images {
		for _, child := range image.Children {
			p.parents[sibling(image, child)] = append(p.parents[sibling(image, child)], image.Ref().String())
		}
	}
	// byDigest must go; an image that only lost a tag may.
	var touched, byDigest []Image
	for _, name := range request.Images {
		ref, err := imageset.ParseRef(name)
		if err != nil {
			return Removal{}, err
		}
		image, held := p.index[ref.String()]
		if !held {
			return Removal{}, fmt.Errorf("the leader does not hold %s", ref)
		}
		tags := []string{ref.Tag}
		if ref.Tag == "" || ref.Tag == image.Digest.Encoded() {
			tags, byDigest = image.Tags, append(byDigest, image)
		}
		for _, tag := range tags {
			if why := p.needs[tagged(image, tag)]; why != "" {
				return Removal{}, fmt.Errorf("%s is %s", tagged(image, tag), why)
			}
			p.remove(&p.Untagged, tagged(image, tag))
		}
		touched = append(touched, image)
	}
	for _, image := range touched {
		p.release(image)
	}
	for _, image := range byDigest {
		if keeper := p.keeper(image); keeper != "" {
			return Removal{}, fmt.Errorf("%s is %s", image.Ref(), keeper)
		}
	}
	return p.Removal, nil
}

type planner struct {
	Removal
	index   Index
	needs   map[string]string
	parents map[string][]string
	gone    map[string]bool
}

func (p *planner) remove(list *[]string, name string) {
	if !p.gone[name] {
		p.gone[name], *list = true, append(*list, name)
	}
}

// keeper says what holds on to an image, or nothing.
func (p *planner) keeper(image Image) string {
	for _, name := range []string{image.Ref().String(), tagged(image, image.Digest.Encoded())} {
		if why := p.needs[name]; why != "" {
			return why
		}
	}
	for _, tag := range image.Names() {
		if !p.gone[tagged(image, tag)] {
			return "tagged " + tag
		}
	}
	for _, parent := range p.parents[image.Ref().String()] {
		if !p.gone[parent] {
			return "part of the index " + parent
		}
	}
	return ""
}

// release deletes an image that nothing keeps, and then looks at its parts.
func (p *planner) release(image Image) {
	if p.gone[image.Ref().String()] || p.keeper(image) != "" {
		return
	}
	p.remove(&p.Deleted, image.Ref().String())
	for _, child := range image.Children {
		if part, held := p.index[sibling(image, child)]; held {
			p.release(part)
		}
	}
}

func tagged(image Image, tag string) string {
	return imageset.Ref{Repository: image.Repository, Tag: tag}.String()
}

func sibling(image Image, dgst digest.Digest) string {
	return imageset.Ref{Repository: image.Repository, Digest: dgst}.String()
}
