package syncer

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
)

// collection is the outcome of this replica's last collection.
type collection struct {
	at      *metav1.Time
	problem string
	// recalled is set once the outcome that an earlier process reported has been taken over.
	recalled bool
}

// Filling reports whether the fill, replication or a repair is writing to the store.
func (s *Syncer) Filling() bool { return s.copier.Busy() }

// PauseFill stops them, and returns once they have stopped. They go on after resume.
func (s *Syncer) PauseFill() (resume func()) { return s.copier.Pause() }

// ReportCollection records in the replica's entry that a collection ended at a time, with err if it did not finish.
func (s *Syncer) ReportCollection(at time.Time, err error) {
	s.update(func(st *state) {
		if st.collection.problem = describe(err); err == nil {
			st.collection.at, st.collection.recalled = new(metav1.NewTime(at.Truncate(time.Second))), true
		}
	})
}

// recallCollection carries the outcome over a restart, from the entry that outlived it.
func (s *Syncer) recallCollection(stored *v1alpha1.ReplicaStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := &s.collection; !c.recalled && stored != nil {
		c.at, c.problem = stored.CollectedAt, cmp.Or(c.problem, stored.CollectionError)
	}
	s.collection.recalled = true
}
