package fill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
)

// writeCheckTag names the image with which `d8 mirror push` tries its access. No bundle counts it.
const writeCheckTag = "d8WriteCheck"

// Report is how a store stands against a Plan.
type Report struct {
	// Set is the fingerprint of the plan's set. It is empty until the disk has been read.
	Set string
	// SurveyedAt is when that reading began.
	SurveyedAt time.Time
	Full       bool
	// Declared counts the set's distinct digests, Verified those of them that are whole, and Total all
	// that are whole in the store.
	Declared, Verified, Total int
	// Missing are the images of the set, then those in use, that are not whole.
	Missing []imageset.Ref
	// InUseSet is the plan's, once every image in use is whole or Unavailable, and the origin has
	// answered for every catalogue. The upstream is kept until then.
	InUseSet    string
	Unavailable []imageset.Ref
	// Ahead are the sorted keys of the pending releases that are whole.
	Ahead []string
	// Err is what keeps the store from completing the plan.
	Err error

	// tags are the wanted images that are named by a tag.
	tags []imageset.Ref
}

// survey is one reading of the disk. It asks no source.
type survey struct {
	Report
	// set is the expected set; missingSet and missingInUse are the images that are not whole.
	set, missingSet, missingInUse []imageset.Ref
	// problems are why part of the set is not known.
	problems []error
	// unknown says that the set may be larger than it looks.
	unknown bool
	// unlisted says that the origin has yet to answer for a catalogue. That keeps the upstream, but does
	// not take Full away: followers ask for no listing, so the lease would pass from one to the next.
	unlisted bool
}

func (f *Filler) survey(ctx context.Context, plan Plan, sources Sources) survey {
	s := survey{Report: Report{Set: plan.Set, SurveyedAt: time.Now()}, set: slices.Clone(plan.Images)}
	if plan.Invalid != nil {
		s.problems, s.unknown = append(s.problems, plan.Invalid), true
	}
	for _, release := range plan.Releases {
		images, err := f.releases.Images(ctx, release)
		s.set, s.unknown = append(s.set, images...), s.unknown || err != nil
		if err != nil && !errors.Is(err, ErrNotHeld) {
			s.problems = append(s.problems, err)
		}
	}
	for _, repository := range plan.Catalogues {
		tags, known := f.catalogue(repository, sources)
		for _, tag := range tags {
			s.set = append(s.set, imageset.Ref{Repository: repository, Tag: tag})
		}
		unlisted := sources.lists() && !f.listings[repository].answered
		if err := f.listings[repository].err; err != nil && (!known || unlisted && plan.Leaving) {
			s.problems = append(s.problems, fmt.Errorf("list the tags of %s: %w", repository, err))
		}
		s.unknown, s.unlisted = s.unknown || !known, s.unlisted || unlisted
	}
	pushed, total := f.contents()
	if plan.Undeclared {
		s.set = pushed
	}
	s.set = imageset.Distinct(s.set)

	// A digest counts once, and only if it is whole wherever it is wanted.
	whole := map[string]bool{}
	for _, ref := range s.set {
		dgst, held := f.holds(ref)
		if !held {
			s.missingSet = append(s.missingSet, ref)
		}
		key := cmp.Or(string(dgst), ref.String())
		before, seen := whole[key]
		whole[key] = held && (before || !seen)
	}
	for _, held := range whole {
		if held {
			s.Verified++
		}
	}
	s.Declared, s.Total = len(whole), total
	s.Full = len(s.set) > 0 && len(s.missingSet) == 0 && !s.unknown
	if plan.Undeclared {
		s.Declared = max(s.Declared, plan.ExpectedDigests)
		s.Full = s.Full && plan.ExpectedDigests > 0 && s.Verified >= plan.ExpectedDigests
	}
	s.missingInUse = f.lacking(plan.InUse)
	s.tags = slices.DeleteFunc(slices.Concat(s.set, plan.InUse), func(ref imageset.Ref) bool { return ref.Tag == "" })
	for _, release := range plan.Ahead {
		if images, err := f.releases.Images(ctx, release); err == nil && !slices.ContainsFunc(images, f.lacks) {
			s.Ahead = append(s.Ahead, release.Key)
		}
	}
	slices.Sort(s.Ahead)
	return s
}

func (f *Filler) holds(ref imageset.Ref) (digest.Digest, bool) {
	dgst := localDigest(f.store, ref)
	return dgst, dgst != "" && f.store.Whole(Stored(ref.Repository), dgst) == nil
}

func (f *Filler) lacks(ref imageset.Ref) bool {
	_, held := f.holds(ref)
	return !held
}

func (f *Filler) lacking(refs []imageset.Ref) []imageset.Ref {
	return slices.DeleteFunc(slices.Clone(refs), func(ref imageset.Ref) bool { return !f.lacks(ref) })
}

// contents returns the pushed images, and the number of distinct manifests that are whole.
func (f *Filler) contents() (pushed []imageset.Ref, total int) {
	writeCheck := localDigest(f.store, imageset.Ref{Tag: writeCheckTag})
	whole := map[digest.Digest]struct{}{}
	for _, listed := range f.store.Inventory().Repositories {
		repository, ours := oci.CutPath(listed.Name, platform.InClusterPath)
		for _, image := range listed.Manifests {
			if !ours || image.Removed || image.Digest == writeCheck {
				continue
			}
			if image.Whole {
				whole[image.Digest] = struct{}{}
			}
			// Each push leaves the write check and the catalogue of the one before without a tag.
			if image.Pushed && (!image.LostTag || tagged(listed, image.Digest)) {
				pushed = append(pushed, imageset.Ref{Repository: repository, Digest: image.Digest})
			}
		}
	}
	return pushed, len(whole)
}

func tagged(repository store.Repository, dgst digest.Digest) bool {
	return slices.ContainsFunc(repository.Tags, func(tag store.TagRecord) bool { return !tag.Removed && tag.Digest == dgst })
}

// conclude completes the report with what the copies have shown.
func (f *Filler) conclude(s survey, plan Plan, sources Sources) Report {
	report := s.Report
	report.Missing = slices.Clone(s.missingSet)
	problems, blocking := slices.Clone(s.problems), s.missingSet
	var outstanding []imageset.Ref
	for _, ref := range s.missingInUse {
		failure, failed := f.ledger.failures[ref]
		_, offered := f.holdings.Holds(ref)
		if (sources.AirGapped && !offered) || (failed && failure.askedOrigin && errors.Is(failure.err, upstream.ErrNotFound)) {
			report.Unavailable = append(report.Unavailable, ref)
		} else {
			outstanding = append(outstanding, ref)
		}
	}
	for _, ref := range outstanding {
		if _, listed := slices.BinarySearchFunc(s.missingSet, ref, imageset.Compare); !listed {
			report.Missing = append(report.Missing, ref)
		}
	}
	if len(outstanding) == 0 && !s.unlisted {
		report.InUseSet = plan.InUseSet
	} else if plan.Leaving {
		blocking = report.Missing
	}

	// In an air gap an image can only come by a push, so a lack is a fault once the pusher has gone quiet.
	stranded := sources.Leading && (sources.AirGapped || plan.Leaving) && !f.store.Pushing()
	for _, ref := range blocking {
		_, offered := f.holdings.Holds(ref)
		if failure, failed := f.ledger.failures[ref]; failed {
			problems = append(problems, fmt.Errorf("%s: %w", ref, failure.err))
		} else if stranded && sources.AirGapped && !offered {
			problems = append(problems, fmt.Errorf("%s is on no replica and there is no upstream: push it", ref))
		}
	}
	if stranded && plan.Undeclared && s.Verified > 0 && s.Verified < plan.ExpectedDigests {
		problems = append(problems, fmt.Errorf("the pushed set has %d of the %d expected digests: push the bundle again", s.Verified, plan.ExpectedDigests))
	}
	if len(problems) == 1 {
		report.Err = problems[0]
	} else if len(problems) > 1 {
		report.Err = fmt.Errorf("%w (and %d more)", problems[0], len(problems)-1)
	}
	return report
}
