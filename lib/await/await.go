// Package await is how the administrator's commands wait: they say what for, and name it when they give up.
package await

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Polls start quick and slow down, and never take more than a share of the time.
const (
	firstPause, longestPause = 50 * time.Millisecond, 500 * time.Millisecond
	restFactor               = 2
)

// Until polls until pending names nothing, and says each new thing that it names. A failed poll is one more thing
// to wait for, since an API server may restart during a long wait; only a lack of rights is final.
func Until(ctx context.Context, say func(string), pending func(context.Context) (string, error)) error {
	last := "the API server"
	pauses := wait.Backoff{Duration: firstPause, Factor: 1.5, Steps: 100, Cap: longestPause}
	for ctx.Err() == nil {
		started := time.Now()
		what, err := pending(ctx)
		switch {
		case ctx.Err() != nil:
			continue
		case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err) && last == "the API server":
			return err
		case err != nil:
			what = "the API server: " + err.Error()
		case what == "":
			return nil
		}
		if what != last {
			last = what
			say("Waiting for " + what)
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(pauses.Step(), min(restFactor*time.Since(started), 10*longestPause))):
		}
	}
	return fmt.Errorf("gave up waiting for %s: %w", last, ctx.Err())
}
