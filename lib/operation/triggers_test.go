package operation

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
)

// triggers is a controller whose operations are accepted, and are gone a moment later.
type triggers struct {
	Cluster
	t      *testing.T
	ledger Ledger
}

func newTriggers(t *testing.T, schedule string) *triggers {
	g := &triggers{t: t, Cluster: Cluster{Storage: storageOn("a", "b")}}
	g.Storage.Status.Leader, g.Storage.Spec.GarbageCollection.Schedule = "a", schedule
	require.Empty(t, g.step(0))
	return g
}

// step returns the cause of the operation that is started at a time, if one is.
func (g *triggers) step(now time.Duration) string {
	g.Now = at(now)
	ledger, op, err := g.Trigger(g.ledger, nil)
	require.NoError(g.t, err)
	if g.ledger = ledger; op == nil {
		return ""
	}
	g.ledger, _, err = g.Trigger(ledger, g.Advance([]object{*op}))
	require.NoError(g.t, err)
	return op.Spec.Cause
}

func (g *triggers) hold(replica int) {
	g.Storage.Status.Replicas[replica].Full, g.Storage.Status.Replicas[replica].VerifiedSet = true, g.Storage.Spec.SetFingerprint()
}

func (g *triggers) refuse(reason v1alpha1.RefusalReason) {
	g.Storage.Status.Replicas[1].Store = &v1alpha1.StoreStatus{Reason: reason}
}

func TestSchedule(t *testing.T) {
	const day = 24 * time.Hour
	g := newTriggers(t, "0 2 * * *")
	assert.Empty(t, g.step(2*time.Hour-time.Second))
	assert.Equal(t, `The schedule "0 2 * * *" was due at 2030-01-01T02:00:00Z.`, g.step(2*time.Hour))
	assert.Empty(t, g.step(2*time.Hour))
	assert.Empty(t, g.step(time.Hour), "a clock that goes back")
	assert.Empty(t, g.step(2*time.Hour))

	assert.NotEmpty(t, g.step(7*day), "a week without a controller")
	assert.Empty(t, g.step(7*day), "is made up for once")

	g.Storage.Spec.GarbageCollection.Schedule = "30 0 * * *"
	assert.Empty(t, g.step(7*day+time.Hour), "a new schedule does not reach into the past")
	assert.Empty(t, g.step(7*day+2*time.Hour), "and the old one is over")
	assert.NotEmpty(t, g.step(8*day+30*time.Minute))
}

func TestScheduleIsInUTC(t *testing.T) {
	c := Cluster{Now: at(0).In(time.FixedZone("east", 5*3600)), Storage: storageOn("a")}
	c.Storage.Spec.GarbageCollection.Schedule = "0 2 * * Sun"
	ledger, _, err := c.Trigger(Ledger{}, nil)
	require.NoError(t, err)
	assert.Equal(t, time.Date(2030, 1, 6, 2, 0, 0, 0, time.UTC), ledger.Due)
}

func TestBadScheduleStopsNoOtherTrigger(t *testing.T) {
	g := newTriggers(t, "0 2 * * *")
	g.Storage.Spec.GarbageCollection.Schedule = "nightly"
	g.refuse(v1alpha1.BudgetExhausted)
	ledger, op, err := g.Trigger(g.ledger, nil)
	require.ErrorContains(t, err, "needs five")
	assert.Zero(t, ledger.Due)
	assert.NotNil(t, op)
}

func TestNewSet(t *testing.T) {
	g := newTriggers(t, "")
	g.hold(0)
	assert.Empty(t, g.step(0), "a plain cache has no set")
	g.Storage.Spec.Set.Platform = "v1.1.0"
	assert.Empty(t, g.step(0), "full, but of the set before")
	g.hold(1)
	assert.Empty(t, g.step(0), "only a follower holds it")
	g.hold(0)
	assert.Contains(t, g.step(0), "v1.1.0")

	g.Storage.Status.Replicas[0].Full = false
	assert.Empty(t, g.step(0))
	g.hold(0)
	assert.Empty(t, g.step(0), "the same set, verified again")
	g.Storage.Spec.Set.Modules = []v1alpha1.ModuleVersion{{Name: "console", Version: "v1.0.0"}}
	g.hold(0)
	assert.NotEmpty(t, g.step(0))
}

func TestRefusal(t *testing.T) {
	g := newTriggers(t, "")
	set := &g.Storage.Spec.Set
	set.Platform = "v1.1.0"
	g.refuse(v1alpha1.NotWritable)
	assert.Empty(t, g.step(0), "no collection cures that")
	g.refuse(v1alpha1.ReserveExhausted)
	set.Error = "unknown"
	assert.Empty(t, g.step(0), "it would remove nothing")
	set.Error = ""
	assert.Equal(t, "The store on b refuses writes (ReserveExhausted).", g.step(0))
	set.Modules = []v1alpha1.ModuleVersion{{Name: "console", Version: "v1.0.0"}}
	assert.Empty(t, g.step(1000*time.Hour), "the same release")
	set.Platform = "v1.2.0"
	assert.NotEmpty(t, g.step(1000*time.Hour))
}

func TestTurnedOff(t *testing.T) {
	g := newTriggers(t, "0 2 * * *")
	g.Storage.Spec.Set.Platform, g.Storage.Spec.GarbageCollection.Enabled = "v1.1.0", new(false)
	g.hold(0)
	g.refuse(v1alpha1.BudgetExhausted)
	assert.Empty(t, g.step(3*time.Hour))

	g.Storage.Spec.GarbageCollection.Enabled = nil
	cause := g.step(4 * time.Hour)
	assert.Regexp(t, "refuses writes.*new image set", cause, "both still hold, and share one operation")
	assert.NotContains(t, cause, "schedule")
}

func TestCauseFitsTheSchema(t *testing.T) {
	g := newTriggers(t, "")
	g.Storage.Spec.Set.Platform = strings.Repeat("v", 2000)
	g.hold(0)
	assert.Len(t, g.step(0), 1024)
}
