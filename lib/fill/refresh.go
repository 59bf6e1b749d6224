package fill

import (
	"context"
	"slices"
	"time"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/wake"
)

// followTags asks the origin where the wanted tags point: when it is new, when the set is, and every
// refreshInterval. It runs beside the surveys, which a slow origin must not hold up.
func (f *Filler) followTags(ctx context.Context) {
	var asked *Source
	var set string
	var dueAt time.Time
	for ctx.Err() == nil {
		report, next := f.Report()
		t := f.current()
		if t != nil && t.sources.Origin != nil && (t.sources.Origin != asked || report.Set != set || time.Now().After(dueAt)) {
			t.do(ctx, func(ctx context.Context) {
				if f.refresh(ctx, report.tags, t.sources.Origin) {
					asked, set, dueAt = t.sources.Origin, report.Set, time.Now().Add(refreshInterval)
				}
			})
		}
		wake.Wait(ctx, refreshInterval, next)
	}
}

// refresh follows the cached tags that have moved. One that the origin cannot answer for stays as it is.
func (f *Filler) refresh(ctx context.Context, tags []imageset.Ref, origin *Source) (finished bool) {
	tags = slices.DeleteFunc(imageset.Distinct(slices.Clone(tags)), func(ref imageset.Ref) bool {
		record, _ := f.store.Tag(Stored(ref.Repository), ref.Tag)
		return record.Pushed || f.lacks(ref)
	})
	return f.copier.Each(ctx, len(tags), nil, func(ctx context.Context, b *Batch, i int) {
		if err := b.tag(ctx, origin, tags[i]); err != nil {
			f.log.Debug("tag not refreshed", "image", tags[i].String(), "error", err)
		}
	})
}
