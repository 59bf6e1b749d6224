package serve

import (
	"context"
	"errors"
	"net"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"

	"example.com/registry/lib/store"
)

const (
	// repeatWindow outlasts the kubelet's longest wait between two tries of a pull.
	repeatWindow = 10 * time.Minute
	// recheckPause bounds the hashing that a client can cause.
	recheckPause  = time.Minute
	maxRemembered = 4096
)

type delivery struct {
	client string
	blob   digest.Digest
}

// repeats notices a client that asks again for a blob that it was just sent. That is all that a replica
// hears of containerd rejecting a damaged layer, which the scrub may take hours to reach.
type repeats struct {
	sent    *lru.Cache[delivery, time.Time]
	checked *lru.Cache[digest.Digest, time.Time]
	checks  singleflight.Group
}

func newRepeats() *repeats {
	// Only a size below one is an error.
	sent, _ := lru.New[delivery, time.Time](maxRemembered)
	checked, _ := lru.New[digest.Digest, time.Time](maxRemembered)
	return &repeats{sent: sent, checked: checked}
}

func (x *exchange) delivery() delivery {
	host, _, _ := net.SplitHostPort(x.r.RemoteAddr)
	return delivery{host, x.req.Digest}
}

// checkIfRepeated hashes a blob before it is sent again. A damaged one is set aside, so this request is a miss.
func (x *exchange) checkIfRepeated() {
	r, blob := x.repeats, x.req.Digest
	if at, sent := r.sent.Peek(x.delivery()); !sent || x.opts.Now().Sub(at) > repeatWindow {
		return
	}
	if at, checked := r.checked.Peek(blob); checked && x.opts.Now().Sub(at) < recheckPause {
		return
	}
	// The check goes on if its client gives up and asks another replica.
	_, _, _ = r.checks.Do(string(blob), func() (any, error) {
		if err := x.opts.Store.Verify(context.WithoutCancel(x.r.Context()), blob, nil); err != nil && !errors.Is(err, store.ErrNotFound) {
			x.opts.Log.Warn("cannot check a blob that was asked for again", "digest", blob, "error", err)
		}
		r.checked.Add(blob, x.opts.Now())
		return nil, nil
	})
}
