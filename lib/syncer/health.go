package syncer

import (
	"context"
	"fmt"
	"time"

	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

const (
	measureInterval = 5 * time.Second
	pingInterval    = 30 * time.Second
	// A replica is unhealthy after so long without an answer, or with writes refused.
	maxSilence = 5 * time.Minute
	maxRefusal = 2 * time.Minute
)

// health is what a replica has seen of its own listener and disk.
type health struct {
	// usage is nil until the disk has been measured.
	usage            *store.Usage
	silence, refusal fault
}

// fault is a failure that has lasted since a time. The zero value is none.
type fault struct {
	since time.Time
	cause error
}

func (f fault) after(err error, now time.Time) fault {
	if err == nil {
		return fault{}
	}
	if f.cause == nil {
		f.since = now
	}
	f.cause = err
	return f
}

func (f fault) lasted(limit time.Duration, now time.Time) bool {
	return f.cause != nil && now.Sub(f.since) >= limit
}

// problem returns the replica's healthError. It leaves out figures, which would rewrite the status.
func (h health) problem(now time.Time) string {
	switch {
	case h.silence.lasted(maxSilence, now):
		return fmt.Sprintf("the registry has not answered for five minutes: %v", h.silence.cause)
	case !h.refusal.lasted(maxRefusal, now):
		return ""
	}
	return "the store has refused writes for two minutes: " + describe(h.refusal.cause)
}

func (s *Syncer) watchHealth(ctx context.Context) {
	var h health
	for pingAt := time.Now().Add(pingInterval); ctx.Err() == nil; wake.Wait(ctx, measureInterval) {
		usage, err := s.store.Usage()
		if err == nil {
			h.usage = &usage
			if usage.Refusal != nil {
				err = usage.Refusal
			}
		}
		h.refusal = h.refusal.after(err, time.Now())
		if time.Now().After(pingAt) {
			h.silence = h.silence.after(s.ping(ctx), time.Now())
			pingAt = time.Now().Add(pingInterval)
		}
		if ctx.Err() == nil {
			s.update(func(st *state) { st.health = h })
		}
	}
}

// ping asks the read listener as a peer would, certificate check included.
func (s *Syncer) ping(ctx context.Context) error {
	s.applying.Lock()
	self := s.clients.self
	s.applying.Unlock()
	if self == nil {
		return errNoAccess
	}
	return self.Ping(ctx)
}
