package syncer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

const (
	sizeStep = 16 << 20
	// The entry names so many images, and so many characters of an error.
	maxNamedImages = 5
	maxErrorLength = 1024
)

var errNoAccess = errors.New("the Secret " + platform.StoreAccessSecret + " has not been read")

// entry returns what this replica has to say about itself now.
func (s *Syncer) entry(st state) v1alpha1.ReplicaStatus {
	report, _ := s.filler.Report()
	replication := s.replicator.Status()
	entry := v1alpha1.ReplicaStatus{
		Node:    s.options.NodeName,
		Address: s.address(platform.StoreReadPort),
		Role:    v1alpha1.RoleFollower,
		Source:  st.wiring.leader,
		// Where the set is what was pushed, it includes what was pushed to the others.
		Full:              report.Full && (!st.plan.Undeclared || replication.Behind == 0),
		DeclaredDigests:   int32(report.Declared),
		VerifiedDigests:   int32(report.Verified),
		TotalDigests:      int32(report.Total),
		MissingImages:     firstFew(report.Missing),
		InUseSet:          report.InUseSet,
		UnavailableImages: firstFew(report.Unavailable),
		AheadSet:          strings.Join(report.Ahead, ","),
		SingleCopyImages:  int32(replication.SingleCopies),
		HealthError:       st.health.problem(time.Now()),
		CollectedAt:       st.collection.at,
		CollectionError:   st.collection.problem,
	}
	if st.leads() {
		entry.Role = v1alpha1.RoleLeader
	}
	if report.Set != "" {
		entry.SyncerStartedAt = new(metav1.NewTime(s.startedAt.Truncate(time.Second)))
	}
	if entry.Full {
		entry.VerifiedSet = report.Set
	}
	if st.ready() {
		entry.TrustedCA = pki.Fingerprint(st.config.Access.Trust)
	}
	var unwritable error
	if usage := st.health.usage; usage != nil {
		entry.Store = storeStatus(*usage)
		if entry.Store.Reason == v1alpha1.NotWritable {
			unwritable = usage.Refusal
		}
	}
	entry.Error = cmp.Or(describe(cmp.Or(unwritable, st.configErr, report.Err, replication.Err)), entry.HealthError)
	return entry
}

func storeStatus(usage store.Usage) *v1alpha1.StoreStatus {
	down := func(size int64) int64 { return size / sizeStep * sizeStep }
	status := &v1alpha1.StoreStatus{
		Writable:                usage.Refusal == nil,
		UsedBytes:               down(usage.Used + sizeStep - 1),
		BudgetBytes:             usage.Budget,
		ReserveBytes:            usage.Reserve,
		FilesystemCapacityBytes: down(usage.Capacity),
		FilesystemFreeBytes:     down(usage.Free),
		DedicatedFilesystem:     usage.Dedicated,
	}
	if usage.Refusal != nil {
		status.Reason = v1alpha1.RefusalReason(usage.Refusal.Reason)
	}
	return status
}

// describe words an error for the status. A lack of room is named without its figures, which are in the
// entry already and change with every write on the node.
func describe(err error) string {
	if err == nil {
		return ""
	}
	if refusal, ok := errors.AsType[*store.Refusal](err); ok {
		switch refusal.Reason {
		case store.BudgetExhausted:
			return "BudgetExhausted: the store has no room within storage.size; raise it, or collect garbage"
		case store.ReserveExhausted:
			return "ReserveExhausted: the filesystem has no room beyond its reserve; free space, or grow it"
		}
	}
	return fmt.Sprintf("%.*s", maxErrorLength, strings.ToValidUTF8(err.Error(), "?"))
}

func firstFew(refs []imageset.Ref) []string {
	var names []string
	for _, ref := range refs[:min(len(refs), maxNamedImages)] {
		names = append(names, ref.String())
	}
	return names
}
