package fill

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/upstream"
)

// crowd sends 200 requests of 30 ms through one throttle, and returns how many of them failed.
func crowd(t *testing.T, th *throttle, answer func(i int) error) (failed int) {
	var requests sync.WaitGroup
	var failures atomic.Int32
	for i := range 200 {
		requests.Go(func() {
			if th.do(t.Context(), func() error { defer time.Sleep(30 * time.Millisecond); return answer(i) }) != nil {
				failures.Add(1)
			}
		})
	}
	requests.Wait()
	return int(failures.Load())
}

func never() bool { return false }

func TestRateLimitSlowsEveryoneDownAndFailsNobody(t *testing.T) {
	for _, tc := range []struct {
		retryAfter time.Duration
		maxRefused int
	}{{10 * time.Second, maxRequests}, {0, 2 * maxRequests}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			var refused atomic.Int32
			assert.Zero(t, crowd(t, newThrottle(never), func(int) error {
				if time.Since(start) >= 10*time.Second {
					return nil
				}
				refused.Add(1)
				return &upstream.Error{Kind: upstream.ErrRateLimited, RetryAfter: tc.retryAfter}
			}))
			assert.LessOrEqual(t, int(refused.Load()), tc.maxRefused)
			assert.Less(t, time.Since(start), 35*time.Second)
		})
	}
}

func TestDeadSourceIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var asked atomic.Int32
		assert.Equal(t, 200, crowd(t, newThrottle(never), func(int) error { asked.Add(1); return upstream.ErrUnreachable }))
		assert.LessOrEqual(t, int(asked.Load()), maxErrorPauses*maxRequests)
		assert.Less(t, time.Since(start), 20*time.Second)
	})
}

func TestOneBrokenRequestFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		assert.Equal(t, 1, crowd(t, newThrottle(never), func(i int) error {
			if i != 7 {
				return nil
			}
			asked.Add(1)
			return upstream.ErrUnreachable
		}))
		assert.EqualValues(t, maxAttempts, asked.Load())
	})
}

func TestCopiesGiveWayToPulls(t *testing.T) {
	for pulling, width := range map[bool]int{false: maxRequests, true: yieldingRequests} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			crowd(t, newThrottle(func() bool { return pulling }), func(int) error { return nil })
			assert.Equal(t, time.Duration((200+width-1)/width)*30*time.Millisecond, time.Since(start))
		})
	}
}

func TestLongPauseEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		err := newThrottle(never).do(ctx, func() error { return &upstream.Error{Kind: upstream.ErrRateLimited, RetryAfter: time.Hour} })
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}
