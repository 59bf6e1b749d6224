// Package collect reclaims a store's disk from inside the serving process. It carries out the plan
// that package retention makes, while pulls and pushes go on.
package collect

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/semaphore"

	"example.com/registry/lib/fill"
	"example.com/registry/lib/retention"
	"example.com/registry/lib/store"
)

// Shares of what the store may take in all, as divisors.
const (
	// A collection evicts when less than a tenth is left, until a fifth is.
	shortShare, ampleShare = 10, 5
	// Making room for one write frees a twentieth more, so that the next need not do it again.
	slackShare = 20
)

// Options configure a Collector. Store is required.
type Options struct {
	Store *store.Store
	// Releases reads the lists of releases. Pass the fill's, to share what it has read.
	Releases *fill.Releases
	// Sources returns where a collection reads the list of a release that must stay and is not held.
	Sources func() fill.Sources
	Now     func() time.Time
	Log     *slog.Logger
}

// Collector is safe for concurrent use, and does one thing at a time.
type Collector struct {
	store    *store.Store
	releases *fill.Releases
	sources  func() fill.Sources
	now      func() time.Time
	log      *slog.Logger
	turn     *semaphore.Weighted
}

// Result is what a collection removed.
type Result struct {
	// RemovedVersions are the platform's, in order.
	RemovedVersions  []string
	RemovedManifests int
	// RemovedBlobs counts files under blobs/, which manifests are too.
	RemovedBlobs int
	// ReclaimedBytes is the size of those and of abandoned uploads. Writes made meanwhile do not lessen it.
	ReclaimedBytes int64
	// Problems names damage that was seen and did not stop the collection.
	Problems []string
}

// New returns a collector.
func New(opts Options) *Collector {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	if opts.Releases == nil {
		opts.Releases = fill.NewReleases(opts.Store)
	}
	if opts.Sources == nil {
		opts.Sources = func() fill.Sources { return fill.Sources{} }
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Collector{store: opts.Store, releases: opts.Releases, sources: opts.Sources, now: opts.Now, log: opts.Log, turn: semaphore.NewWeighted(1)}
}

// Plan returns what Collect would do now, and changes nothing.
func (c *Collector) Plan(ctx context.Context, needs retention.Needs) (retention.Plan, error) {
	usage, err := c.store.Usage()
	if err != nil {
		return retention.Plan{}, err
	}
	in := retention.Input{Needs: needs}
	room, total := usage.Room(), usage.Used+usage.Room()
	if room < total/shortShare || usage.Refusal != nil && store.OutOfRoom(usage.Refusal) {
		in.Shortage = max(total/ampleShare-room, usage.Wanted-room, 1)
	}
	return c.decide(ctx, in)
}

func (c *Collector) decide(ctx context.Context, in retention.Input) (plan retention.Plan, err error) {
	in.Inventory, in.Protected, in.Now = c.store.Inventory(), c.store.Protected, c.now()
	if in.Needs.Unknown == nil {
		if in.Releases, err = retention.Releases(in.Inventory, in.Needs); err != nil {
			return plan, err
		}
	}
	for i := range in.Releases {
		release := &in.Releases[i]
		var elsewhere fill.Sources
		if in.Requires(*release) {
			// A full store could not fetch the release, and so would never free the room for it.
			elsewhere = c.sources()
		}
		release.Images, release.Err = c.releases.Peek(ctx, fill.Release{Key: release.String(), Image: release.Image, Kind: release.Kind}, elsewhere)
		if err := ctx.Err(); err != nil {
			return plan, err
		}
	}
	if in.Shortage > 0 {
		in.Sizes = map[digest.Digest]int64{}
		for _, blob := range c.store.Blobs() {
			in.Sizes[blob.Digest] = blob.Size
		}
	}
	return retention.Decide(in)
}

// Collect removes what retention allows. If what must be kept cannot be worked out it removes
// nothing and says why. When ctx ends it stops promptly; with that error or any other, the result
// tells what was removed until then, and the next collection does the rest.
func (c *Collector) Collect(ctx context.Context, needs retention.Needs) (Result, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return Result{}, err
	}
	defer c.turn.Release(1)
	plan, err := c.Plan(ctx, needs)
	if err != nil {
		return Result{}, fmt.Errorf("nothing was removed: %w", err)
	}
	result, err := c.carryOut(ctx, plan)
	result.Problems = c.store.Problems()
	for _, verdict := range plan.Verdicts {
		if verdict.Reason == retention.Unreadable {
			result.Problems = append(result.Problems, fmt.Sprintf("images of %s were kept for what cannot be read: %s", verdict.Repository, verdict.Detail))
		}
	}
	slices.Sort(result.Problems)
	result.Problems = slices.Compact(result.Problems)
	return result, err
}

// MakeRoom evicts what was merely cached, longest unused first, so that need more bytes fit. It
// does nothing unless needs is Refetchable and evicting would be enough. Call it from the function
// given to store.OnShortage.
func (c *Collector) MakeRoom(ctx context.Context, needs retention.Needs, need int64) {
	if !needs.Refetchable || c.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer c.turn.Release(1)
	switch result, err := c.makeRoom(ctx, needs, need); {
	case err != nil && ctx.Err() == nil:
		c.log.Warn("cannot make room in the store", "error", err)
	case result.ReclaimedBytes > 0:
		c.log.Info("evicted cached images to make room", "manifests", result.RemovedManifests, "bytes", result.ReclaimedBytes)
	}
}

func (c *Collector) makeRoom(ctx context.Context, needs retention.Needs, need int64) (Result, error) {
	usage, err := c.store.Usage()
	// Whoever had the turn before may have made enough.
	if err != nil || usage.Room() >= need {
		return Result{}, err
	}
	lacking := need - usage.Room()
	plan, err := c.decide(ctx, retention.Input{Needs: needs, CachedOnly: true, Shortage: lacking + max(0, usage.Used+usage.Room())/slackShare})
	if err != nil {
		return Result{}, err
	}
	if plan.Freed < lacking {
		// Blobs that nothing names may still be enough.
		plan = retention.Plan{}
	}
	return c.carryOut(ctx, plan)
}

func (c *Collector) carryOut(ctx context.Context, plan retention.Plan) (result Result, err error) {
	var disowned, doomed []store.Sighting
	for _, verdict := range plan.Verdicts {
		// An eviction that is spared at the last moment is no garbage.
		if verdict.Disown && !verdict.Idle {
			disowned = append(disowned, verdict.Sighting)
		}
		if verdict.Remove {
			doomed = append(doomed, verdict.Sighting)
		}
	}
	var removed []store.Sighting
	if err = c.store.Disown(disowned); err == nil {
		removed, err = c.store.Remove(ctx, doomed)
	}
	result.RemovedManifests, result.RemovedVersions = len(removed), plan.PlatformVersions(removed)
	// Even after a failure: on a full disk it is the sweep that lets the journal grow again.
	swept, sweepErr := c.store.Sweep(ctx)
	result.RemovedBlobs, result.ReclaimedBytes = swept.Blobs, swept.Bytes
	return result, cmp.Or(err, sweepErr)
}
