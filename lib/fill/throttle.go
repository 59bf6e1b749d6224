package fill

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/registry/lib/upstream"
)

const (
	// maxRequests hides the round trips to a distant source; yieldingRequests is what is left of it
	// while pulls are waiting for the same link.
	maxRequests      = 32
	yieldingRequests = 2
	// maxAttempts is how often one request may meet a server error. A rate limit costs no attempt.
	maxAttempts = 4
	// A source is given up after so many pauses in a row: some 15 s of errors, or 3 min of rate limits.
	maxErrorPauses     = 6
	maxRateLimitPauses = 12
)

// throttle paces all requests of one copy to one source, so that they slow down together.
type throttle struct {
	// yielding reports whether live pulls are being fetched.
	yielding func() bool

	mu      sync.Mutex
	changed *sync.Cond
	running int
	limit   int
	backoff *backoff.ExponentialBackOff
	// round counts pauses. Requests that fail together cause one pause, not one each.
	round    int
	pauses   int
	resumeAt time.Time
	givenUp  error
}

func newThrottle(yielding func() bool) *throttle {
	t := &throttle{yielding: yielding, limit: maxRequests, backoff: &backoff.ExponentialBackOff{
		InitialInterval: 400 * time.Millisecond, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: 30 * time.Second,
	}}
	t.changed = sync.NewCond(&t.mu)
	return t
}

// do runs request in its turn, and again while its failure may pass.
func (t *throttle) do(ctx context.Context, request func() error) error {
	for attempts := 0; ; {
		round, err := t.enter(ctx)
		if err != nil {
			return err
		}
		err = request()
		limited, failed := errors.Is(err, upstream.ErrRateLimited), errors.Is(err, upstream.ErrUnreachable)
		if failed {
			attempts++
		}
		t.leave(round, err, limited, failed)
		if (!limited && !failed) || attempts == maxAttempts {
			return err
		}
	}
}

func (t *throttle) enter(ctx context.Context) (round int, err error) {
	defer context.AfterFunc(ctx, t.wake)()
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		switch {
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case t.givenUp != nil:
			return 0, t.givenUp
		case t.running < t.limit && !time.Now().Before(t.resumeAt) && (t.running < yieldingRequests || !t.yielding()):
			t.running++
			return t.round, nil
		}
		t.changed.Wait()
	}
}

func (t *throttle) leave(round int, err error, limited, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.changed.Broadcast()
	t.running--
	if !limited && !failed {
		t.pauses, t.limit = 0, min(t.limit+1, maxRequests)
		t.backoff.Reset()
		return
	}
	pause := upstream.RetryAfter(err)
	if round == t.round {
		t.round++
		t.pauses++
		pause = max(pause, t.backoff.NextBackOff())
		if limited {
			t.limit = max(1, t.limit/2)
		}
	}
	if t.pauses >= maxRateLimitPauses || (failed && t.pauses >= maxErrorPauses) {
		t.givenUp = err
	} else if resumeAt := time.Now().Add(pause); resumeAt.After(t.resumeAt) {
		t.resumeAt = resumeAt
		time.AfterFunc(pause, t.wake)
	}
}

func (t *throttle) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed.Broadcast()
}
