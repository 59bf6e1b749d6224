package operation

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/api/v1alpha1"
)

func TestControllerRules(t *testing.T) {
	const second, minute, hour = time.Second, time.Minute, time.Hour
	failed := entry{Node: "a", Phase: v1alpha1.ReplicaFailed, Reason: ReasonOperationFailed, StartedAt: stamp(at(0))}
	for name, c := range map[string]struct {
		op       object
		now      time.Duration
		cacheOff bool
		Cluster
		want string
	}{
		"accepted":               {op: created("op", at(0)), want: "Pending/Accepted Pending/ Pending/"},
		"no cache":               {op: created("op", at(0)), cacheOff: true, want: "Failed/NoCache"},
		"no replicas":            {op: created("op", at(0)), Cluster: Cluster{Storage: storageOn()}, want: "Failed/NoReplicas"},
		"created canceled":       {op: canceled(created("op", at(0))), want: "Canceled/Canceled"},
		"one has started":        {op: accepted(running("a", 0), pending("b")), want: "Running/InProgress Running/ Pending/"},
		"between two turns":      {op: accepted(succeeded("a", 0), waiting("b", ReasonTurn)), want: "Running/InProgress Succeeded/ Waiting/Turn"},
		"all have succeeded":     {op: accepted(succeeded("a", 0), succeeded("b", 0)), want: "Succeeded/Completed Succeeded/ Succeeded/"},
		"a failure stops nobody": {op: accepted(failed, pending("b")), want: "Running/InProgress Failed/OperationFailed Pending/"},
		"but fails the whole":    {op: accepted(failed, succeeded("b", 0)), want: "Failed/ReplicaFailed Failed/OperationFailed Succeeded/"},

		"just before the deadline": {op: accepted(pending("a"), waiting("b", ReasonFilling)), now: hour - second, want: "Pending/Accepted Pending/ Waiting/Filling"},
		"at the deadline":          {op: accepted(pending("a"), waiting("b", ReasonFilling)), now: hour, want: "Failed/ReplicaFailed Failed/DeadlineExceeded Failed/DeadlineExceeded"},
		"a turn has no deadline":   {op: accepted(waiting("a", ReasonPushing), waiting("b", ReasonTurn)), now: 24*hour - second, want: "Pending/Accepted Failed/DeadlineExceeded Waiting/Turn"},
		"but nothing takes a day": {
			op: accepted(running("a", 0), waiting("b", ReasonTurn)), now: 24 * hour, Cluster: Cluster{Lease: Lease{Holder: "a", RenewedAt: at(24 * hour)}},
			want: "Failed/ReplicaFailed Failed/TimedOut Failed/TimedOut",
		},

		"lease renewed lately":  {op: accepted(running("a", 0)), now: 9*minute - second, Cluster: Cluster{Lease: Lease{Holder: "a", RenewedAt: at(4 * minute)}}, want: "Running/InProgress Running/"},
		"lease not renewed":     {op: accepted(running("a", 0)), now: 9 * minute, Cluster: Cluster{Lease: Lease{Holder: "a", RenewedAt: at(4 * minute)}}, want: "Failed/ReplicaFailed Failed/ReplicaLost"},
		"lease taken lately":    {op: accepted(running("a", 0)), now: hour, Cluster: Cluster{Lease: Lease{Holder: "b", AcquiredAt: at(56 * minute)}}, want: "Running/InProgress Running/"},
		"lease taken long ago":  {op: accepted(running("a", 0)), now: hour, Cluster: Cluster{Lease: Lease{Holder: "b", AcquiredAt: at(55 * minute), RenewedAt: at(hour)}}, want: "Failed/ReplicaFailed Failed/ReplicaLost"},
		"lease seen with a lag": {op: accepted(running("a", hour)), now: hour, Cluster: Cluster{Lease: Lease{Holder: "b", AcquiredAt: at(0)}}, want: "Running/InProgress Running/"},
		"lease passed on twice": {
			op: accepted(running("a", 0), succeeded("b", minute)), now: 6 * minute, Cluster: Cluster{Lease: Lease{AcquiredAt: at(5 * minute)}},
			want: "Failed/ReplicaFailed Failed/ReplicaLost Succeeded/",
		},
		"node down a while":   {op: accepted(waiting("a", ReasonTurn)), now: 11*minute - second, Cluster: Cluster{NotReady: map[string]time.Time{"a": at(minute)}}, want: "Pending/Accepted Waiting/Turn"},
		"node down too long":  {op: accepted(waiting("a", ReasonTurn)), now: 11 * minute, Cluster: Cluster{NotReady: map[string]time.Time{"a": at(minute)}}, want: "Failed/ReplicaFailed Failed/ReplicaLost"},
		"node never reported": {op: accepted(pending("a")), now: 9 * minute, Cluster: Cluster{NotReady: map[string]time.Time{"a": {}}}, want: "Pending/Accepted Pending/"},
		"node down, lease held": {
			op: accepted(running("a", 0)), now: hour, Cluster: Cluster{NotReady: map[string]time.Time{"a": at(0)}, Lease: Lease{Holder: "a", RenewedAt: at(hour)}},
			want: "Running/InProgress Running/",
		},

		"one has left":     {op: accepted(succeeded("a", 0), pending("gone")), want: "Succeeded/Completed Succeeded/ Skipped/ReplicaGone"},
		"all have left":    {op: accepted(pending("gone")), want: "Failed/NoReplicas Skipped/ReplicaGone"},
		"cache turned off": {op: accepted(pending("a"), waiting("b", ReasonTurn)), cacheOff: true, want: "Failed/NoCache Skipped/NoCache Skipped/NoCache"},

		"canceled while waiting":        {op: canceled(accepted(succeeded("a", 0), waiting("b", ReasonTurn))), want: "Canceled/Canceled Succeeded/ Canceled/Canceled"},
		"canceled awaits who runs":      {op: canceled(accepted(running("a", 0), pending("b"))), want: "Running/InProgress Running/ Canceled/Canceled"},
		"canceled, and who ran is lost": {op: canceled(accepted(running("a", 0))), now: 5 * minute, want: "Canceled/Canceled Failed/ReplicaLost"},
		"canceled too late":             {op: canceled(accepted(succeeded("a", 0))), want: "Succeeded/Completed Succeeded/"},
		"deleted behind a finalizer":    {op: deleted(accepted(pending("a"))), want: "Canceled/Canceled Canceled/Canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.Now = at(c.now); !c.cacheOff {
				c.Storage = cmp.Or(c.Storage, storageOn("b", "a"))
			}
			before := c.op.DeepCopy()
			next := c.Advance([]object{c.op})
			assert.Equal(t, c.want, brief(next[0].Status))
			assert.Equal(t, Finished(next[0].Status), next[0].Status.FinishedAt != nil)
			assert.Equal(t, next, c.Advance(next), "a second step has nothing to write")
			assert.Equal(t, *before, c.op, "the input is shared with other hooks")
		})
	}
}

func TestOneOperationAtATime(t *testing.T) {
	c := Cluster{Now: at(time.Minute), Storage: storageOn("a")}
	reasons := func(operations ...object) (got []string) {
		for _, op := range c.Advance(operations) {
			got = append(got, op.Name+" "+op.Status.Reason)
		}
		return got
	}
	assert.Equal(t, []string{"older Accepted", "newer AnotherOperationActive"}, reasons(created("newer", at(time.Second)), created("older", at(0))))
	assert.Equal(t, []string{"op Accepted", "as-old AnotherOperationActive"}, reasons(created("as-old", at(0)), accepted(pending("a"))))
	assert.Equal(t, []string{"op Completed", "next Accepted"}, reasons(created("next", at(0)), accepted(succeeded("a", 0))))
}

func TestTotals(t *testing.T) {
	results := func(all ...*v1alpha1.CollectionResult) (entries []entry) {
		for _, result := range all {
			entries = append(entries, entry{GarbageCollection: result})
		}
		return entries
	}
	unmeasured := &v1alpha1.CollectionResult{RemovedManifests: 1, RemovedVersions: []string{"v1.10.0"}}
	measured := &v1alpha1.CollectionResult{RemovedManifests: 2, RemovedVersions: []string{"v1.9.0", "v1.10.0"}, RemovedBlobs: new(int64(3)), ReclaimedBytes: new(int64(0))}
	assert.Nil(t, total(results(nil)))
	assert.Equal(t, unmeasured, total(results(unmeasured, nil)))
	assert.Equal(t,
		&v1alpha1.CollectionResult{RemovedManifests: 5, RemovedVersions: []string{"v1.9.0", "v1.10.0"}, RemovedBlobs: new(int64(6)), ReclaimedBytes: new(int64(0))},
		total(results(unmeasured, measured, measured)))
}
