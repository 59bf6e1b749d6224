package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/settings"
)

// LedgerFormat is the version of Ledger's stored form.
const LedgerFormat = 1

// maxCause is the limit of spec.cause.
const maxCause = 1024

// Ledger remembers which triggers have fired, since the operations that they start do not last.
type Ledger struct {
	Format int `json:"format"`
	// Schedule is the one that gave Due, its next time.
	Schedule string    `json:"schedule,omitempty"`
	Due      time.Time `json:"due,omitzero"`
	// HeldSet is the fingerprint of the last set that the store came to hold.
	HeldSet string `json:"heldSet,omitempty"`
	// RefusedUnder is the release under which a store last ran out of room.
	RefusedUnder string `json:"refusedUnder,omitempty"`
	// Owed has the triggers for which no operation has been accepted yet. One operation settles them all.
	Owed Causes `json:"owed,omitzero"`
	// Starting is the name of the operation for Owed, chosen before it is created.
	Starting string `json:"starting,omitempty"`
}

// Causes has a sentence for each trigger that has fired.
type Causes struct {
	Schedule string `json:"schedule,omitempty"`
	NewSet   string `json:"newSet,omitempty"`
	Refusal  string `json:"refusal,omitempty"`
}

func (c Causes) String() string {
	sentences := slices.DeleteFunc([]string{c.Refusal, c.NewSet, c.Schedule}, func(s string) bool { return s == "" })
	return fmt.Sprintf("%.*s", maxCause, strings.Join(sentences, " "))
}

// Trigger returns the next ledger, and an operation to create after that ledger has been stored, or nil.
// operations must be as they are stored. The error is for a schedule that cannot be read; the other triggers
// still work.
func (c Cluster) Trigger(ledger Ledger, operations []v1alpha1.RegistryOperation) (Ledger, *v1alpha1.RegistryOperation, error) {
	if c.Storage == nil || !c.Storage.Spec.GarbageCollection.IsEnabled() {
		ledger.Schedule, ledger.Due, ledger.Owed, ledger.Starting = "", time.Time{}, Causes{}, ""
		return ledger, nil, nil
	}
	ledger.Format = LedgerFormat
	named := func(name string) int {
		return slices.IndexFunc(operations, func(op v1alpha1.RegistryOperation) bool { return op.Name == name })
	}
	if i := named(ledger.Starting); i >= 0 && operations[i].Status.Phase != "" {
		// One that was refused, having lost a race with one made by hand, has settled nothing.
		if status := operations[i].Status; status.AcceptedAt != nil || status.Phase == v1alpha1.OperationCanceled {
			ledger.Owed = Causes{}
		}
		ledger.Starting = ""
	}
	// An operation that awaits admission names only the causes so far. Others fire at the next step.
	var err error
	if named(ledger.Starting) < 0 {
		err = c.noteSchedule(&ledger)
		c.noteNewSet(&ledger)
		c.noteRefusal(&ledger)
	}

	active := slices.ContainsFunc(operations, func(op v1alpha1.RegistryOperation) bool { return !Finished(op.Status) })
	if ledger.Owed == (Causes{}) || active || len(c.Storage.Status.Replicas) == 0 {
		return ledger, nil, err
	}
	for at := c.Now.UTC(); ledger.Starting == "" || named(ledger.Starting) >= 0; at = at.Add(time.Second) {
		ledger.Starting = at.Format("gc-20060102-150405")
	}
	return ledger, &v1alpha1.RegistryOperation{
		ObjectMeta: metav1.ObjectMeta{Name: ledger.Starting},
		Spec:       v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection, Cause: ledger.Owed.String()},
	}, err
}

// noteSchedule fires once for however many times were missed. A new schedule counts from now.
func (c Cluster) noteSchedule(ledger *Ledger) error {
	due := !ledger.Due.IsZero() && !c.Now.Before(ledger.Due)
	if due {
		ledger.Owed.Schedule = fmt.Sprintf("The schedule %q was due at %s.", ledger.Schedule, ledger.Due.UTC().Format(time.RFC3339))
	}
	text := c.Storage.Spec.GarbageCollection.Schedule
	if !due && text == ledger.Schedule {
		return nil
	}
	ledger.Schedule, ledger.Due = text, time.Time{}
	if text == "" {
		return nil
	}
	schedule, err := settings.ParseSchedule(text)
	if err != nil {
		return fmt.Errorf("garbageCollection.schedule: %w", err)
	}
	ledger.Due = schedule.Next(c.Now).UTC()
	return nil
}

// noteNewSet goes by the leader, so that a replica that is down does not hold the others' collection back.
func (c Cluster) noteNewSet(ledger *Ledger) {
	spec, status := c.Storage.Spec, c.Storage.Status
	set, leader := spec.SetFingerprint(), status.Replica(status.Leader)
	if !spec.DeclaresSet() || set == ledger.HeldSet || leader == nil || !leader.Full || leader.VerifiedSet != set {
		return
	}
	ledger.HeldSet, ledger.Owed.NewSet = set, "The store holds a new image set."
	if spec.Set.Platform != "" {
		ledger.Owed.NewSet = "The store holds a new image set, with the platform at " + spec.Set.Platform + "."
	}
}

// noteRefusal counts a changed set as a new release on a cluster that has no platform.
func (c Cluster) noteRefusal(ledger *Ledger) {
	spec := c.Storage.Spec
	release := cmp.Or(spec.Set.Platform, "set "+spec.SetFingerprint())
	// With an unknown set nothing would be removed, and the release's one collection would be spent.
	if release == ledger.RefusedUnder || spec.Set.Error != "" {
		return
	}
	for _, replica := range c.Storage.Status.Replicas {
		if store := replica.Store; store != nil && !store.Writable && store.Reason != v1alpha1.NotWritable {
			ledger.RefusedUnder, ledger.Owed.Refusal = release, fmt.Sprintf("The store on %s refuses writes (%s).", replica.Node, store.Reason)
			return
		}
	}
}
