package operation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/api/v1alpha1"
)

func TestReplicaRules(t *testing.T) {
	fresh, queued, busy := accepted(pending("a")), accepted(waiting("a", ReasonTurn)), accepted(waiting("a", ReasonPushing))
	started := accepted(running("a", 0))
	pushing := Store{Pushing: true}
	for name, c := range map[string]struct {
		op   object
		late bool
		Replica
		want   string
		action Action
	}{
		"a quiet store queues":           {op: fresh, want: "Waiting/Turn", action: Queue},
		"a fill is waited for":           {op: fresh, Replica: Replica{Store: Store{Filling: true}}, want: "Waiting/Filling", action: AwaitQuiet},
		"a push is waited for":           {op: fresh, Replica: Replica{Store: pushing}, want: "Waiting/Pushing", action: AwaitQuiet},
		"a full store is not":            {op: fresh, Replica: Replica{Store: Store{true, true, true}}, want: "Waiting/Turn", action: Queue},
		"the store goes quiet":           {op: busy, want: "Waiting/Turn", action: Queue},
		"the queue is kept":              {op: queued, Replica: Replica{Store: pushing}, want: "Waiting/Turn", action: Queue},
		"the turn comes":                 {op: queued, Replica: Replica{HasTurn: true}, want: "Running/", action: Collect},
		"the turn is given back":         {op: queued, Replica: Replica{HasTurn: true, Store: pushing}, want: "Waiting/Pushing", action: AwaitQuiet},
		"the turn comes late":            {op: queued, late: true, Replica: Replica{HasTurn: true}, want: "Running/", action: Collect},
		"late, and to a busy store":      {op: queued, late: true, Replica: Replica{HasTurn: true, Store: pushing}, want: "Failed/DeadlineExceeded"},
		"picked up late":                 {op: fresh, late: true, want: "Failed/DeadlineExceeded"},
		"busy until the deadline":        {op: busy, late: true, Replica: Replica{Store: pushing}, want: "Failed/DeadlineExceeded"},
		"canceled as the turn comes":     {op: canceled(queued), Replica: Replica{HasTurn: true}, want: "Canceled/Canceled"},
		"deleted as the turn comes":      {op: deleted(queued), Replica: Replica{HasTurn: true}, want: "Canceled/Canceled"},
		"succeeded":                      {op: started, Replica: Replica{Begun: "op", Outcome: &Outcome{}}, want: "Succeeded/"},
		"finished before it was stopped": {op: canceled(started), Replica: Replica{Begun: "op", Outcome: &Outcome{}}, want: "Succeeded/"},
		"failed":                         {op: started, Replica: Replica{Begun: "op", Outcome: &Outcome{Failure: "no"}}, want: "Failed/OperationFailed"},
		"stopped":                        {op: canceled(started), Replica: Replica{Begun: "op", Outcome: &Outcome{Failure: "no", Stopped: true}}, want: "Canceled/Canceled"},
		"restarted":                      {op: started, want: "Failed/OperationFailed"},
		"restarted and canceled":         {op: canceled(started), want: "Canceled/Canceled"},
		"another's outcome":              {op: started, Replica: Replica{Begun: "former", Outcome: &Outcome{}}, want: "Failed/OperationFailed"},
		"a lost answer":                  {op: started, Replica: Replica{Begun: "op", HasTurn: true}, want: "Running/", action: Collect},
		"a lost answer and a lost turn":  {op: started, Replica: Replica{Begun: "op"}, want: "Waiting/Turn", action: Queue},
	} {
		t.Run(name, func(t *testing.T) {
			if c.Node, c.Now = "a", at(time.Hour-time.Second); c.late {
				c.Now = at(time.Hour)
			}
			status, action := c.Step(c.op)
			assert.Equal(t, "Pending/ "+c.want, brief(status))
			assert.Equal(t, c.action, action)
		})
	}
}

func TestWhatStopsACollection(t *testing.T) {
	started := accepted(running("a", 0))
	assert.False(t, MustStop(started, "a"))
	assert.False(t, MustStop(deleted(started), "a"))
	assert.True(t, MustStop(canceled(started), "a"))
	assert.True(t, MustStop(accepted(entry{Node: "a", Phase: v1alpha1.ReplicaFailed, Reason: ReasonTimedOut}), "a"))
	for value, want := range map[string]bool{"True": true, "false": false, "": false} {
		started.Labels = map[string]string{v1alpha1.CancelLabel: value}
		assert.Equal(t, want, MustStop(started, "a"), value)
	}
}
