package syncer

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/leadership"
	"example.com/registry/lib/lease"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// contend takes part in the election until ctx ends.
func (s *Syncer) contend(ctx context.Context, c cluster) error {
	elector := lease.New(lease.Config{
		Lock: c.leaseLock(platform.LeaderLease, s.options.NodeName),
		Want: s.wantLease,
		Lead: func(ctx context.Context) { s.lead(ctx, c) },
		Log:  s.log,
	})
	s.update(func(st *state) { st.elector = elector })
	defer s.update(func(st *state) { st.elector = nil })
	return elector.Run(ctx)
}

func (c cluster) leaseLock(name, node string) resourcelock.Interface {
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: platform.Namespace, Name: name},
		Client:     c.leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: node},
		Labels:     map[string]string{platform.ModuleLabel: platform.Module},
	}
}

func (s *Syncer) lead(ctx context.Context, c cluster) {
	// The store learns the term before the first push is admitted.
	s.apply()
	s.update(func(st *state) { st.term = ctx })
	s.apply()
	s.publishEndpoint(ctx, c)
	s.update(func(st *state) { st.term = nil })
	// This takes the upstream away from the fill before the lease is released.
	s.apply()
}

func (st state) leads() bool { return st.term != nil && st.term.Err() == nil && st.elector.Held() }

// ready reports whether the replica can answer pulls.
func (st state) ready() bool { return st.config.Access != access{} }

// contending reports whether this replica could take the lease.
func (s *Syncer) contending() bool {
	st := s.snapshot()
	return st.ready() && st.config.Spec != nil && st.elector != nil && st.elector.State().Connected
}

func (s *Syncer) wantLease(seen lease.State) bool {
	st := s.snapshot()
	if !st.ready() || st.config.Spec == nil {
		// A restarted leader keeps its lease for the moment that it needs to read its configuration.
		return seen.Holder == s.options.NodeName && time.Since(s.startedAt) < lease.Duration
	}
	view := leadership.View{
		Self: candidate(s.entry(st)), Set: st.plan.Set, Upstream: st.spec().Upstream != nil,
		Holder: seen.Holder, Lapsed: seen.Lapsed, VacantFor: seen.VacantFor,
		RecentlyYielded: time.Since(st.yieldedAt) < leadership.HandOverPause,
	}
	// A follower can finish counting a new set, or a push, a moment before the leader does.
	report, _ := s.filler.Report()
	view.Self.Counted = report.Set == st.plan.Set && !s.store.LastPush().After(report.SurveyedAt)
	if storage := st.observed.storage; storage != nil {
		for _, entry := range storage.Status.Replicas {
			peer := candidate(entry)
			peer.Absent = !s.peers.Contending(entry.Node)
			view.Peers = append(view.Peers, peer)
		}
	}
	decision := leadership.Decide(view)
	if !decision.Lead && st.term != nil {
		s.log.Info("stepping aside", "reason", decision.Reason, "successor", decision.Successor)
		s.update(func(st *state) { st.yieldedAt = time.Now() })
	}
	return decision.Lead
}

func candidate(entry v1alpha1.ReplicaStatus) leadership.Replica {
	return leadership.Replica{
		Node: entry.Node, Counted: entry.SyncerStartedAt != nil,
		Full: entry.Full, VerifiedSet: entry.VerifiedSet, Verified: int(entry.VerifiedDigests),
		Failed: entry.Error != "", Unhealthy: entry.HealthError != "", RefusesWrites: refusesWrites(entry),
	}
}

// admitPush lets a request to the write listener through only on the leader of a published store.
func (s *Syncer) admitPush() error {
	switch st := s.snapshot(); {
	case st.config.Spec != nil && !st.config.Spec.Publish:
		return oci.Errorf(oci.Denied, "publishing is turned off: see the setting storage.publish")
	case st.config.Spec == nil || !st.leads():
		return oci.Errorf(oci.Unavailable, "the replica on %s is not the leader: push through the published address, and try again", s.options.NodeName)
	}
	return nil
}
