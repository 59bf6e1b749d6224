package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
)

// Source is what a Client and a Group have in common.
type Source interface {
	Resolve(ctx context.Context, repository, reference string) (ocispec.Descriptor, error)
	Manifest(ctx context.Context, repository, reference string) (Manifest, error)
	StatBlob(ctx context.Context, repository string, dgst digest.Digest) (int64, error)
	Blob(ctx context.Context, repository string, dgst digest.Digest, part oci.Range) (*Blob, error)
	Tags(ctx context.Context, repository string) ([]string, error)
	Referrers(ctx context.Context, repository string, subject digest.Digest) ([]ocispec.Descriptor, error)
}

// DefaultPatience is the default of GroupOptions.Patience.
const DefaultPatience = 2 * time.Second

// GroupOptions tune a Group. The zero value suits production.
type GroupOptions struct {
	// Patience is how long a source may stay quiet before the next one is asked as well. The
	// quiet one is not cut off: it may be a cache that is waiting for its own upstream.
	Patience time.Duration
	// Hold makes requests wait, instead of failing, for at most this long after the whole first
	// tier began to refuse connections, as a lone server does while it restarts.
	Hold time.Duration
	// VerifyBelow is the size up to which a whole blob is checked against its digest before it is
	// returned, so that an error page sent with status 200 counts as the source's failure.
	VerifyBelow int64
	// Audit hashes larger blobs as they pass, for a reader that does not call Discredit. Wrong bytes still
	// reach it, but its next try goes to another source.
	Audit bool
	// ExpectRefusals keeps a source without a login in good standing when it refuses a repository.
	ExpectRefusals bool
	// Logger hears of sources that fail and recover.
	Logger *slog.Logger
	// OnFailure is called for each failure of a source, other than a missing object.
	OnFailure func(source Endpoint, failure *Error)
}

// Group reads from the best of several sources of the same content. It prefers earlier tiers,
// spreads requests inside a tier, and leaves a source that failed until last, until it has
// recovered. It fails with a *GroupError, and only after every source has been tried.
type Group struct {
	options GroupOptions
	// firstTier is the start of members.
	members, firstTier []*member

	// mu guards turn and the state of all members.
	mu   sync.Mutex
	turn int
}

// NewGroup returns a group of the clients, which it does not close. Empty tiers are ignored.
func NewGroup(tiers [][]*Client, options GroupOptions) *Group {
	options.Patience = cmp.Or(options.Patience, DefaultPatience)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	g := &Group{options: options}
	for tier, clients := range tiers {
		for _, client := range clients {
			g.members = append(g.members, &member{client: client, tier: tier})
		}
		if g.firstTier == nil {
			g.firstTier = g.members
		}
	}
	return g
}

// Resolve is Client.Resolve with failover.
func (g *Group) Resolve(ctx context.Context, repository, reference string) (ocispec.Descriptor, error) {
	return ask(ctx, g, resolveCheck(repository, reference), func(ctx context.Context, c *Client) (ocispec.Descriptor, error) {
		return c.Resolve(ctx, repository, reference)
	})
}

// Manifest is Client.Manifest with failover.
func (g *Group) Manifest(ctx context.Context, repository, reference string) (Manifest, error) {
	return ask(ctx, g, resolveCheck(repository, reference), func(ctx context.Context, c *Client) (Manifest, error) {
		return c.Manifest(ctx, repository, reference)
	})
}

// StatBlob is Client.StatBlob with failover.
func (g *Group) StatBlob(ctx context.Context, repository string, dgst digest.Digest) (int64, error) {
	return ask(ctx, g, blobCheck(repository, dgst), func(ctx context.Context, c *Client) (int64, error) {
		return c.StatBlob(ctx, repository, dgst)
	})
}

// Tags is Client.Tags with failover. A listing comes whole from one source.
func (g *Group) Tags(ctx context.Context, repository string) ([]string, error) {
	return ask(ctx, g, pingCheck, func(ctx context.Context, c *Client) ([]string, error) {
		return c.Tags(ctx, repository)
	})
}

// Referrers is Client.Referrers with failover.
func (g *Group) Referrers(ctx context.Context, repository string, subject digest.Digest) ([]ocispec.Descriptor, error) {
	return ask(ctx, g, pingCheck, func(ctx context.Context, c *Client) ([]ocispec.Descriptor, error) {
		return c.Referrers(ctx, repository, subject)
	})
}

// check is a cheap request that shows whether a source could have served a real one.
type check func(context.Context, *Client) error

func pingCheck(ctx context.Context, c *Client) error { return c.Ping(ctx) }

func resolveCheck(repository, reference string) check {
	return func(ctx context.Context, c *Client) error {
		_, err := c.Resolve(ctx, repository, reference)
		return err
	}
}

func blobCheck(repository string, dgst digest.Digest) check {
	return func(ctx context.Context, c *Client) error {
		_, err := c.StatBlob(ctx, repository, dgst)
		return err
	}
}

func ask[T any](ctx context.Context, g *Group, probe check, call func(context.Context, *Client) (T, error)) (T, error) {
	won, err := query[T]{group: g, probe: probe, call: call}.run(ctx)
	if err == nil {
		won.release()
	}
	return won.value, err
}
