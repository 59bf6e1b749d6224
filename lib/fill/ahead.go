package fill

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/time/rate"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/wake"
)

// aheadRate is the most bytes a second that copying ahead takes.
const aheadRate = 16 << 20

var errLittleRoom = errors.New("less than a fifth of the store is free")

// copyAhead copies the pending releases while the store holds the set, one release at a time.
func (f *Filler) copyAhead(ctx context.Context) {
	l := newLedger(f.copier, f.holdings, rate.NewLimiter(aheadRate, oci.DefaultBufferSize).WaitN)
	for ctx.Err() == nil {
		report, next := f.Report()
		var missing []imageset.Ref
		if t := f.current(); t != nil && report.Full && report.Set == t.plan.Set {
			t.do(ctx, func(ctx context.Context) {
				for _, release := range t.plan.Ahead {
					if !slices.Contains(report.Ahead, release.Key) {
						missing = append(missing, f.copyRelease(ctx, l, release, t.sources)...)
					}
				}
			})
		}
		l.keep(missing)
		// Every survey brings a report, and every write a survey.
		wake.Wait(ctx, maxRetryInterval, next)
	}
}

// copyRelease copies what is due of a release, and returns what it still lacks.
func (f *Filler) copyRelease(ctx context.Context, l *ledger, release Release, sources Sources) []imageset.Ref {
	if !sources.Leading {
		// Through the leader this would pass for a live pull, which is not paced.
		sources.Origin = nil
	}
	for {
		// An unreadable list will be reported when the release joins the set.
		images, _ := f.releases.Images(ctx, release)
		missing := f.lacking(images)
		due := l.due(missing, sources)
		if len(due) == 0 || f.roomAhead() != nil || !l.copy(ctx, due, sources, f.roomAhead, func() {}) {
			return missing
		}
		if missing = f.lacking(due); len(missing) > 0 {
			f.log.Warn("a pending release is not whole", "release", release.Key, "image", missing[0].String(), "error", l.failures[missing[0]].err)
		}
	}
}

// roomAhead leaves the last fifth of the budget, or of the filesystem, to what is needed now.
func (f *Filler) roomAhead() error {
	usage, err := f.store.Usage()
	if err != nil {
		return err
	}
	left := usage.Free
	if usage.Budget > 0 {
		left = usage.Budget - usage.Used
	}
	if usage.Room() <= 0 || left < cmp.Or(usage.Budget, usage.Capacity)/5 {
		return errLittleRoom
	}
	return nil
}
