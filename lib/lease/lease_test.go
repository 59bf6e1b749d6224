package lease

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// server keeps one lease with the API server's optimistic concurrency.
type server struct {
	mu      sync.Mutex
	record  resourcelock.LeaderElectionRecord
	version int
	working atomic.Int32
}

// contender is one process: its connection to the server, and its elector.
type contender struct {
	*Elector
	server            *server
	name              string
	version           int
	cutOff, unwilling atomic.Bool
	working           atomic.Bool
	term              atomic.Uint64
	windDown          time.Duration
	stop              func()
}

func (c *contender) reach(ctx context.Context) error {
	if c.cutOff.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (c *contender) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if err := c.reach(ctx); err != nil {
		return nil, nil, err
	}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.version = c.server.version; c.version == 0 {
		return nil, nil, apierrors.NewNotFound(schema.GroupResource{Resource: "leases"}, "test")
	}
	record := c.server.record
	raw, err := json.Marshal(record)
	return &record, raw, err
}

func (c *contender) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := c.reach(ctx); err != nil {
		return err
	}
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.version != c.server.version {
		return errors.New("conflict")
	}
	c.version++
	c.server.record, c.server.version = record, c.version
	return nil
}

func (c *contender) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return c.Update(ctx, record)
}
func (c *contender) RecordEvent(string) {}
func (c *contender) Identity() string   { return c.name }
func (c *contender) Describe() string   { return "test" }

func (s *server) join(t *testing.T, name string, windDown time.Duration) *contender {
	c := &contender{server: s, name: name, windDown: windDown}
	c.Elector = New(Config{
		Lock: c,
		Log:  slog.New(slog.DiscardHandler),
		Want: func(State) bool { return !c.unwilling.Load() },
		Lead: func(ctx context.Context) {
			assert.EqualValues(t, 1, s.working.Add(1), "two contenders work at once")
			c.term.Store(c.State().Term)
			c.working.Store(true)
			<-ctx.Done()
			time.Sleep(c.windDown)
			c.working.Store(false)
			s.working.Add(-1)
		},
	})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, c.Run(ctx)) })
	c.stop = func() { cancel(); running.Wait() }
	t.Cleanup(c.stop)
	return c
}

// within advances virtual time until done holds.
func within(t *testing.T, limit time.Duration, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), limit)
	}
}

func TestCutOffHolderStopsBeforeItIsReplaced(t *testing.T) {
	for offset := time.Duration(0); offset < 3*time.Second; offset += 70 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			s := &server{}
			a := s.join(t, "a", 500*time.Millisecond)
			within(t, time.Second, a.working.Load)
			b := s.join(t, "b", 0)
			time.Sleep(5*time.Second + offset)

			a.cutOff.Store(true)
			within(t, 13*time.Second, b.working.Load)
			assert.False(t, a.Held())
			assert.Equal(t, a.term.Load()+1, b.term.Load())

			a.cutOff.Store(false)
			time.Sleep(time.Minute)
			assert.True(t, b.Held(), "the returning holder disturbs its successor")
			assert.Equal(t, State{Holder: "b", Term: 2, Connected: true}, a.State())
		})
	}
}

func TestSlowShutdownKeepsTheLeaseUntilWorkHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		a := s.join(t, "a", time.Minute)
		within(t, time.Second, a.working.Load)
		b := s.join(t, "b", 0)
		a.stop()
		within(t, 2*time.Second, b.working.Load)
	})
}

func TestUnwantedLeaseIsReleasedAndLeftVacant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := (&server{}).join(t, "a", 0)
		within(t, time.Second, a.working.Load)
		a.unwilling.Store(true)
		time.Sleep(30 * time.Second)
		assert.False(t, a.working.Load())
		assert.Empty(t, a.State().Holder)
		assert.Greater(t, a.State().VacantFor, 25*time.Second)

		a.unwilling.Store(false)
		within(t, 2*time.Second, a.working.Load)
		assert.EqualValues(t, 2, a.term.Load())
	})
}

func TestOutageDoesNotMakeTheHolderLookLapsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		within(t, time.Second, s.join(t, "a", 0).working.Load)
		b := s.join(t, "b", 0)
		within(t, time.Second, func() bool { return b.State().Holder == "a" })
		b.cutOff.Store(true)
		time.Sleep(time.Minute)
		assert.Equal(t, State{Holder: "a", Term: 1}, b.State())
	})
}

func TestRestartedHolderLeadsAtOnceInANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 1, record: resourcelock.LeaderElectionRecord{HolderIdentity: "a", LeaseDurationSeconds: 9, LeaderTransitions: 7}}
		a := s.join(t, "a", 0)
		within(t, 100*time.Millisecond, a.working.Load)
		time.Sleep(time.Minute)
		a.stop()
		assert.EqualValues(t, 8, a.term.Load())
		assert.Equal(t, 8, s.record.LeaderTransitions)
	})
}

func (s *server) deleteLease() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record, s.version = resourcelock.LeaderElectionRecord{}, 0
}

func TestDeletedLeaseIsNotTakenWhileItsHolderMayStillWork(t *testing.T) {
	for _, cutOff := range []bool{false, true} {
		for offset := time.Duration(0); offset < 2*time.Second; offset += 130 * time.Millisecond {
			synctest.Test(t, func(t *testing.T) {
				s := &server{}
				a := s.join(t, "a", 500*time.Millisecond)
				within(t, time.Second, a.working.Load)
				b := s.join(t, "b", 0)
				time.Sleep(5*time.Second + offset)

				a.cutOff.Store(cutOff)
				s.deleteLease()
				time.Sleep(13 * time.Second)
				assert.EqualValues(t, 1, s.working.Load())
				assert.False(t, cutOff && a.working.Load())
				assert.Greater(t, b.State().Term, uint64(1))
			})
		}
	}
}
