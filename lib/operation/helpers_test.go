package operation

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/api/v1alpha1"
)

type (
	entry  = v1alpha1.OperationReplica
	object = v1alpha1.RegistryOperation
)

// at returns a time after that at which the tests' operations are accepted.
func at(after time.Duration) time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(after) }

func storageOn(nodes ...string) *v1alpha1.RegistryStorage {
	storage := &v1alpha1.RegistryStorage{}
	for _, node := range nodes {
		storage.Status.Replicas = append(storage.Status.Replicas, v1alpha1.ReplicaStatus{Node: node})
	}
	return storage
}

func created(name string, when time.Time) object {
	return object{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: *stamp(when)}}
}

func accepted(entries ...entry) object {
	op := created("op", at(0))
	op.Status = v1alpha1.RegistryOperationStatus{
		Phase: v1alpha1.OperationPending, AcceptedAt: stamp(at(0)), Deadline: stamp(at(time.Hour)), Replicas: entries,
	}
	return op
}

func canceled(op object) object {
	op.Labels = map[string]string{v1alpha1.CancelLabel: "true"}
	return op
}

func deleted(op object) object {
	op.DeletionTimestamp = stamp(at(0))
	return op
}

func pending(node string) entry { return entry{Node: node, Phase: v1alpha1.ReplicaPending} }

func waiting(node, reason string) entry {
	return entry{Node: node, Phase: v1alpha1.ReplicaWaiting, Reason: reason}
}

func running(node string, since time.Duration) entry {
	return entry{Node: node, Phase: v1alpha1.ReplicaRunning, StartedAt: stamp(at(since))}
}

func succeeded(node string, since time.Duration) entry {
	return entry{Node: node, Phase: v1alpha1.ReplicaSucceeded, StartedAt: stamp(at(since))}
}

// brief words a status as "Failed/ReplicaFailed Succeeded/ Failed/TimedOut": the operation, then each replica.
func brief(status v1alpha1.RegistryOperationStatus) string {
	text := string(status.Phase) + "/" + status.Reason
	for _, e := range status.Replicas {
		text += " " + string(e.Phase) + "/" + e.Reason
	}
	return text
}
