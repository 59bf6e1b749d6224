package operation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/api/v1alpha1"
)

// simulation is a controller, three replicas and an administrator around an API server. While there are
// faults, any process may stop before or after any write, and replicas act on what they read a while ago.
type simulation struct {
	Cluster
	t      *testing.T
	random *rand.Rand
	faults bool

	operations []object
	ledger     Ledger
	replicas   []*process
	serial     int

	collections map[string]int
	// settled counts the accepted operations for each cause.
	settled map[string]int
	seen    map[string]bool
}

type process struct {
	Replica
	down bool
	view []object
	// collecting is the operation for which it collects.
	collecting types.UID
}

func (s *simulation) chance(percent int) bool { return s.faults && s.random.IntN(100) < percent }

func (s *simulation) find(uid types.UID) *object {
	if i := slices.IndexFunc(s.operations, func(op object) bool { return op.UID == uid }); i >= 0 {
		return &s.operations[i]
	}
	return nil
}

func (s *simulation) touch(op *object) {
	s.serial++
	op.ResourceVersion = fmt.Sprint(s.serial)
}

func (s *simulation) create(name, cause string) {
	op := created(name, s.Now)
	s.touch(&op)
	op.UID, op.Spec.Cause = types.UID(op.ResourceVersion), cause
	s.operations = append(s.operations, op)
}

// write reports whether the writer heard that its write went through, and checks what must always hold.
func (s *simulation) write(read object, status v1alpha1.RegistryOperationStatus) bool {
	if equality.Semantic.DeepEqual(read.Status, status) {
		return true
	}
	stored := s.find(read.UID)
	if stored == nil || stored.ResourceVersion != read.ResourceVersion || s.chance(10) {
		return false
	}
	old := stored.Status
	require.False(s.t, Finished(old), "a finished operation has changed")
	require.False(s.t, old.Phase == v1alpha1.OperationRunning && status.Phase == v1alpha1.OperationPending)
	for _, before := range old.Replicas {
		after := *Entry(status, before.Node)
		require.True(s.t, !ended(before) || equality.Semantic.DeepEqual(before, after), "an ended part has changed")
		require.False(s.t, labelledCancel(*stored) && before.Phase != after.Phase && after.Phase == v1alpha1.ReplicaRunning)
		require.True(s.t, ended(after) || !Finished(status))
		require.True(s.t, after.Phase != v1alpha1.ReplicaSucceeded || s.collections[string(read.UID)+after.Node] == 1)
		s.seen[string(after.Phase)+"/"+after.Reason] = true
	}
	if old.AcceptedAt == nil && (status.AcceptedAt != nil || status.Phase == v1alpha1.OperationCanceled) {
		s.settled[stored.Spec.Cause]++
	}
	s.seen[string(status.Phase)+"/"+status.Reason] = true
	stored.Status = status
	s.touch(stored)
	active := slices.DeleteFunc(slices.Clone(s.operations), func(op object) bool { return op.Status.Phase == "" || Finished(op.Status) })
	require.LessOrEqual(s.t, len(active), 1, "two operations are active")
	return !s.chance(10)
}

// control is one run of the controller, which keeps nothing between runs.
func (s *simulation) control() {
	next := s.Advance(s.operations)
	for _, op := range next {
		if !s.write(*s.find(op.UID), op.Status) {
			return
		}
	}
	ledger, create, err := s.Trigger(s.ledger, next)
	require.NoError(s.t, err)
	if s.chance(20) {
		return
	}
	if s.ledger = ledger; s.chance(20) {
		return
	}
	if create != nil {
		s.create(create.Name, create.Spec.Cause)
	}
	s.operations = slices.DeleteFunc(s.operations, func(op object) bool { return Expired(op, s.Now) })
}

func (s *simulation) release(p *process) {
	if p.HasTurn {
		p.HasTurn, s.Lease = false, Lease{AcquiredAt: s.Now, RenewedAt: s.Now}
	}
}

func (s *simulation) serve(p *process) {
	if p.Now = s.Now; !s.chance(20) {
		p.view = slices.Clone(s.operations)
	}
	if p.collecting != "" {
		op := s.find(p.collecting)
		if stop := op != nil && MustStop(*op, p.Node); stop || !s.chance(50) {
			p.collecting, p.Outcome = "", &Outcome{Result: &v1alpha1.CollectionResult{RemovedManifests: 1}, Stopped: stop}
		}
		return
	}
	op := Assigned(p.view, p.Node)
	if op == nil {
		s.release(p)
		return
	}
	status, action := p.Step(*op)
	if action == Collect {
		p.Begun, p.Outcome = op.UID, nil
	}
	switch {
	case !s.write(*op, status):
	case action == Collect:
		require.True(s.t, p.HasTurn)
		s.collections[string(op.UID)+p.Node]++
		require.Equal(s.t, 1, s.collections[string(op.UID)+p.Node], "a replica has collected twice")
		p.collecting = op.UID
	case action != Queue:
		s.release(p)
	case !slices.ContainsFunc(s.replicas, func(other *process) bool { return other.HasTurn }):
		p.HasTurn, s.Lease = true, Lease{Holder: p.Node, AcquiredAt: s.Now, RenewedAt: s.Now}
	}
}

func (s *simulation) pass(interval time.Duration) {
	s.Now = s.Now.Add(interval)
	if slices.ContainsFunc(s.replicas, func(p *process) bool { return p.HasTurn }) {
		s.Lease.RenewedAt = s.Now
	}
}

func (s *simulation) disturb(p *process) {
	switch s.random.IntN(12) {
	case 0, 1:
		*p = process{Replica: Replica{Node: p.Node}, down: s.chance(30)}
		delete(s.NotReady, p.Node)
		if p.down && s.chance(50) {
			s.NotReady[p.Node] = s.Now
		}
	case 2, 3:
		p.Store = Store{Filling: s.chance(20), Pushing: s.chance(20), RefusesWrites: s.chance(20)}
	case 4:
		s.create(fmt.Sprint("manual-", s.random.Int()), "")
	case 5:
		if len(s.operations) > 0 {
			op := &s.operations[len(s.operations)-1]
			*op = canceled(*op)
			s.touch(op)
		}
	case 6:
		// One that is deleted before the ledger has seen it is made again.
		s.operations = slices.DeleteFunc(s.operations, func(op object) bool { return op.Name != s.ledger.Starting && s.chance(50) })
	case 7:
		s.pass([]time.Duration{6 * time.Minute, time.Hour, 24 * time.Hour}[s.random.IntN(3)])
	case 8:
		if p.HasTurn = false; p.collecting != "" {
			p.collecting, p.Outcome = "", &Outcome{Failure: "the lease was lost"}
		}
	}
}

// deploy brings a new set, and returns the cause of the operation that it must lead to.
func (s *simulation) deploy(version string) string {
	s.Storage.Spec.Set.Platform = version
	leader := &s.Storage.Status.Replicas[0]
	leader.Full, leader.VerifiedSet = true, s.Storage.Spec.SetFingerprint()
	return "The store holds a new image set, with the platform at " + version + "."
}

func (s *simulation) run(steps int) {
	for range steps {
		s.pass(time.Duration(s.random.IntN(1500)) * time.Millisecond)
		switch p := s.replicas[s.random.IntN(len(s.replicas))]; {
		case s.chance(15):
			s.disturb(p)
		case s.random.IntN(4) == 0:
			s.control()
		case !p.down:
			s.serve(p)
		}
	}
}

func TestAnyRestartAtAnyStep(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &simulation{
				Cluster: Cluster{Now: at(0), Storage: storageOn("a", "b", "c"), NotReady: map[string]time.Time{}},
				t:       t, random: rand.New(rand.NewPCG(seed, 0)), seen: seen, collections: map[string]int{}, settled: map[string]int{},
			}
			s.Storage.Status.Leader = "a"
			for _, replica := range s.Storage.Status.Replicas {
				s.replicas = append(s.replicas, &process{Replica: Replica{Node: replica.Node}})
			}
			for round := range 3 {
				s.faults = true
				s.run(s.random.IntN(100))
				cause := s.deploy(fmt.Sprintf("v1.%d.0", round))
				s.run(s.random.IntN(300))

				s.faults, s.NotReady = false, map[string]time.Time{}
				for _, p := range s.replicas {
					p.down, p.Store = false, Store{}
				}
				s.run(300)
				require.Equal(t, 1, s.settled[cause], "a trigger fires once")
				for _, op := range s.operations {
					require.True(t, Finished(op.Status), brief(op.Status))
				}
			}
			s.create("last", "")
			s.run(200)
			last := s.operations[len(s.operations)-1].Status
			require.Equal(t, "Succeeded/Completed Succeeded/ Succeeded/ Succeeded/", brief(last))
			require.EqualValues(t, 3, last.GarbageCollection.RemovedManifests)
			s.pass(KeptFor)
			s.control()
			require.Empty(t, s.operations)
		})
	}
	for _, state := range []string{
		"Waiting/Filling", "Waiting/Pushing", "Failed/OperationFailed", "Failed/DeadlineExceeded", "Failed/TimedOut",
		"Failed/ReplicaLost", "Canceled/Canceled", "Failed/AnotherOperationActive", "Failed/ReplicaFailed",
	} {
		assert.True(t, seen[state], "no run reached %s", state)
	}
}
