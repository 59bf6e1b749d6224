// Package push sends a bundle to the store's write listener.
//
// All blobs go first, and every copy of each is checked against its digest. Only then does any manifest go, so a
// damaged bundle leaves nothing that could be pulled. What the store has is skipped, which is how a push resumes.
package push

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
)

// DefaultPatience outlasts a change of leader and a restart of the API server.
const DefaultPatience = 2 * time.Minute

// Options configure a push. Only Patience may be left out.
type Options struct {
	// URL is the listener's scheme and host.
	URL                string
	Transport          http.RoundTripper
	Username, Password string
	Parallel           int
	// Patience is how long failures are ridden out while nothing gets through.
	Patience time.Duration
	// Progress hears, concurrently, of the bytes of the bundle that are dealt with. A retry takes some back.
	Progress func(bytes int64)
	// Retrying hears of each failure that is ridden out.
	Retrying func(error)
}

// Result is what a push did.
type Result struct {
	// Images are the bundle's, and the catalogue entries that were made for it.
	Images    []bundle.Image `json:"-"`
	SentBlobs int64          `json:"sentBlobs"`
	SentBytes int64          `json:"sentBytes"`
}

type pusher struct {
	Options
	blobs []*bundle.Blob
	// waves are the images, in groups that each wait for the one before.
	waves   [][]bundle.Image
	buffers oci.Buffers
	// checked holds each *bundle.File that is known to match its digest.
	checked              sync.Map
	sentBlobs, sentBytes atomic.Int64
}

// Bundle pushes a bundle. After a passing failure it goes over all of it again, since a new leader may lack what
// the old one was sent.
func Bundle(ctx context.Context, b *bundle.Bundle, options Options) (Result, error) {
	if b.Unplaced != nil {
		return Result{}, b.Unplaced
	}
	entries, placeholder, err := catalogue(b.Catalogues)
	if err != nil {
		return Result{}, err
	}
	p := &pusher{Options: options, blobs: slices.Concat(b.Blobs, placeholder), waves: inWaves(b.Images, entries)}
	if p.Patience == 0 {
		p.Patience = DefaultPatience
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.MaxInterval = 5 * time.Second
	var stuckSince time.Time
	var furthest int64 = -1
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		reached, err := p.pass(ctx)
		if reached > furthest {
			furthest, stuckSince = reached, time.Now()
		}
		if err != nil && (final(err) || time.Since(stuckSince) > p.Patience) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) { p.Retrying(err) }))
	return Result{slices.Concat(p.waves...), p.sentBlobs.Load(), p.sentBytes.Load()}, err
}

// inWaves orders images so that no name appears before what it leads to: a release's images, then the release,
// then the channel and the catalogue that announce it.
func inWaves(images, catalogue []bundle.Image) [][]bundle.Image {
	waves := [][]bundle.Image{nil, nil, catalogue}
	for _, image := range images {
		wave := 0
		if image.Named() {
			wave = 1
		}
		if slices.Contains([]string{"release-channel", "release", "version"}, path.Base(image.Repository)) {
			wave = 2
		}
		waves[wave] = append(waves[wave], image)
	}
	return waves
}

// final reports whether trying again cannot help.
func final(err error) bool {
	if refusal, ok := errors.AsType[*oci.Error](err); ok {
		passing := refusal.Status >= 500 && refusal.Status != http.StatusInsufficientStorage || refusal.Status == http.StatusTooManyRequests
		// A blob may be unknown to a new leader, and wrong bytes from a sound file were garbled on the way.
		return !passing && !slices.Contains([]oci.Code{oci.ManifestBlobUnknown, oci.BlobUploadInvalid, oci.DigestInvalid}, refusal.Code)
	}
	_, unreadable := errors.AsType[bundle.ReadError](err)
	return unreadable || errors.Is(err, bundle.ErrDamaged)
}

// pass returns how many blobs and images it got through.
func (p *pusher) pass(ctx context.Context) (int64, error) {
	var reached atomic.Int64
	err := each(ctx, p.Parallel, p.blobs, &reached, p.blob)
	for _, wave := range p.waves {
		if err == nil {
			err = each(ctx, p.Parallel, wave, &reached, p.image)
		}
	}
	return reached.Load(), err
}

func each[T any](ctx context.Context, parallel int, items []T, reached *atomic.Int64, push func(context.Context, T) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, item := range items {
		if working.Err() != nil {
			break
		}
		group.Go(func() error {
			err := push(working, item)
			if err == nil {
				reached.Add(1)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (p *pusher) blob(ctx context.Context, blob *bundle.Blob) error {
	held, err := p.has(ctx, blob)
	if err != nil {
		return fmt.Errorf("look for %s: %w", blob.Digest, err)
	}
	if !held {
		// The store checks the digest, which spares hashing the same bytes here.
		err := p.check(blob.Copies[0], func(progress func(int64)) error { return p.upload(ctx, blob, progress) })
		if refusal, ok := errors.AsType[*oci.Error](err); ok && refusal.Code == oci.DigestInvalid {
			if damage := blob.Copies[0].Verify(ctx, blob.Digest, &p.buffers, func(int64) {}); damage != nil {
				return damage
			}
		}
		if err != nil {
			return fmt.Errorf("send %s: %w", blob.Digest, err)
		}
		p.sentBlobs.Add(1)
		p.sentBytes.Add(blob.Size)
	}
	for _, file := range blob.Copies {
		if _, checked := p.checked.Load(file); !checked {
			if err := p.check(file, func(progress func(int64)) error { return file.Verify(ctx, blob.Digest, &p.buffers, progress) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// check runs something that reads a file and proves it sound. Each file counts once towards the progress.
func (p *pusher) check(file *bundle.File, read func(progress func(int64)) error) error {
	if _, checked := p.checked.Load(file); checked {
		return read(func(int64) {})
	}
	var counted atomic.Int64
	err := read(func(n int64) {
		counted.Add(n)
		p.Progress(n)
	})
	if err != nil {
		p.Progress(-counted.Load())
		return err
	}
	p.checked.Store(file, true)
	return nil
}

func (p *pusher) image(ctx context.Context, image bundle.Image) error {
	if err := p.manifest(ctx, image.Ref(), image.Manifest, map[*bundle.Manifest]bool{}); err != nil {
		return fmt.Errorf("push %s: %w", image.Ref(), err)
	}
	return nil
}

func (p *pusher) manifest(ctx context.Context, ref imageset.Ref, m *bundle.Manifest, sent map[*bundle.Manifest]bool) error {
	for _, child := range m.Children {
		if !sent[child] {
			sent[child] = true
			if err := p.manifest(ctx, imageset.Ref{Repository: ref.Repository, Digest: child.Digest}, child, sent); err != nil {
				return err
			}
		}
	}
	return p.put(ctx, ref, m)
}
