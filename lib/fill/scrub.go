package fill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/time/rate"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

const (
	// scrubRate is the most bytes a second that the scrub reads. The disk may be etcd's too.
	scrubRate = 16 << 20
	// scrubSeekCost is what opening a blob counts for.
	scrubSeekCost = 64 << 10
	// A sweep is followed by a rest of scrubRest times its length, within these bounds.
	scrubRest    = 20
	minScrubRest = 15 * time.Second
	maxScrubRest = 6 * time.Hour
)

// ScrubResult is the outcome of one sweep.
type ScrubResult struct{ Checked, Damaged, Repaired int }

// Scrub compares every blob with its digest, over and over until ctx ends, and tells swept of each sweep.
func (f *Filler) Scrub(ctx context.Context, swept func(ScrubResult)) {
	pace := rate.NewLimiter(scrubRate, oci.DefaultBufferSize).WaitN
	for rest := minScrubRest; ; {
		if wake.Wait(ctx, rest); ctx.Err() != nil {
			return
		}
		started := time.Now()
		swept(f.sweep(ctx, pace))
		rest = min(max(scrubRest*time.Since(started), minScrubRest), maxScrubRest)
	}
}

// sweep checks each blob once. The store sets a damaged one aside, which takes full back; it is then
// fetched again. Should that fail, the fill keeps trying for the set, and replication for what was pushed.
func (f *Filler) sweep(ctx context.Context, pace store.Pace) ScrubResult {
	var result ScrubResult
	for _, blob := range f.store.Blobs() {
		if pace(ctx, scrubSeekCost) != nil {
			break
		}
		result.Checked++
		switch err := f.store.Verify(ctx, blob.Digest, pace); {
		case errors.Is(err, store.ErrNotFound):
			// A blob that nothing names any more was collected during the sweep, and is not missed.
			named, repaired := f.repair(ctx, blob)
			if named {
				result.Damaged++
				f.log.Warn("a blob was damaged or lost", "digest", blob.Digest, "repaired", repaired)
			}
			if repaired {
				result.Repaired++
			}
		case err != nil && ctx.Err() == nil:
			f.log.Warn("a blob cannot be checked", "digest", blob.Digest, "error", err)
		}
	}
	return result
}

// repair fetches a blob again as part of an image that names it.
func (f *Filler) repair(ctx context.Context, blob manifest.Ref) (named, repaired bool) {
	for _, listed := range f.store.Inventory().Repositories {
		repository, ours := oci.CutPath(listed.Name, platform.InClusterPath)
		for _, image := range listed.Manifests {
			part := image.Digest == blob.Digest || (image.Content != nil && slices.Contains(image.Content.Blobs, blob))
			if ours && part && !image.Removed {
				return true, f.refetch(ctx, repository, image.Digest)
			}
		}
	}
	return false, false
}

func (f *Filler) refetch(ctx context.Context, repository string, image digest.Digest) (whole bool) {
	t := f.current()
	if t == nil {
		return false
	}
	t.do(ctx, func(ctx context.Context) {
		f.copier.Each(ctx, 1, nil, func(ctx context.Context, b *Batch, _ int) {
			for _, source := range []*Source{t.sources.Peers, t.sources.Origin} {
				whole = whole || (source != nil && b.Image(ctx, source, repository, image) == nil)
			}
		})
	})
	return whole
}
