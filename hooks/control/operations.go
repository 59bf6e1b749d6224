package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
)

const ledgerKey = "triggers.json"

// supervisor starts, admits, ends and deletes RegistryOperations.
type supervisor struct {
	operations hook.Binding[v1alpha1.RegistryOperation]
	ledger     hook.Binding[objects.Data]
	lease      hook.Binding[operation.Lease]
	readiness  hook.Binding[readiness]
	// announced has the status of each operation as far as Events have told it. Replicas write no Events.
	announced map[types.UID]v1alpha1.RegistryOperationStatus
}

type readiness struct {
	Node  string
	Ready bool
	Since time.Time
}

func operationsHook() hook.Hook {
	s := &supervisor{
		operations: hook.Bind("operations", objects.Resource(v1alpha1.KindOperation), readOperation),
		ledger:     hook.Bind("ledger", objects.ConfigMap(platform.CollectionsConfigMap), objects.ReadData),
		// These two matter only after minutes, which the timer notices.
		lease: hook.Bind("lease", objects.Lease(platform.CollectionLease), func(object *unstructured.Unstructured) operation.Lease {
			spec := hook.Field(object, "spec")
			return operation.Lease{Holder: spec.Get("holderIdentity").String(), AcquiredAt: spec.Get("acquireTime").Time(), RenewedAt: spec.Get("renewTime").Time()}
		}).Quiet(),
		readiness: hook.Bind("readiness", kube.Ref{APIVersion: "v1", Kind: "Node"}, func(object *unstructured.Unstructured) readiness {
			ready := hook.Field(object, "status", "conditions").Get(`#(type=="Ready")`)
			return readiness{Node: object.GetName(), Ready: ready.Get("status").String() == "True", Since: ready.Get("lastTransitionTime").Time()}
		}).Quiet(),
	}
	return hook.Hook{
		Name:    "operations",
		Queue:   "operations",
		Sources: []hook.Source{s.operations.Source, s.ledger.Source, s.lease.Source, s.readiness.Source, storages().Source},
		Every:   10 * time.Second,
		Run:     s.run,
	}
}

// readOperation keeps the resource version, so that any write that beats one of ours runs the hook again.
func readOperation(object *unstructured.Unstructured) v1alpha1.RegistryOperation {
	op := hook.Typed[v1alpha1.RegistryOperation](object)
	op.ResourceVersion, op.DeletionTimestamp = object.GetResourceVersion(), object.GetDeletionTimestamp()
	return op
}

func (s *supervisor) run(ctx context.Context, in *hook.Input) error {
	c := operation.Cluster{Now: in.Now, NotReady: map[string]time.Time{}}
	c.Lease, _ = s.lease.One(in)
	if storage, found := storages().One(in); found {
		c.Storage = &storage
	}
	for _, node := range s.readiness.All(in) {
		if !node.Ready {
			c.NotReady[node.Node] = node.Since
		}
	}
	if s.settled(in, c) {
		return nil
	}
	// A snapshot older than our own last write could admit a second operation, or fire a trigger again.
	var operations []v1alpha1.RegistryOperation
	err := in.API.List(ctx, objects.Resource(v1alpha1.KindOperation), func(object *unstructured.Unstructured) {
		operations = append(operations, readOperation(object))
	})
	if err == nil {
		operations, err = s.advance(ctx, in, c, operations)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	// Deletion comes last, since the ledger may be waiting to hear what became of an operation.
	if err := trigger(ctx, in, c, operations); err != nil {
		return err
	}
	var removals []kube.Write
	for _, op := range operations {
		if operation.Expired(op, in.Now) && op.DeletionTimestamp == nil {
			removal := kube.Delete(operationRef(op))
			removal.Body = metav1.NewPreconditionDeleteOptions(string(op.UID))
			removals = append(removals, removal)
		}
	}
	return in.Apply(ctx, removals...)
}

// settled reports whether the snapshots show nothing to do, which then costs no request.
func (s *supervisor) settled(in *hook.Input, c operation.Cluster) bool {
	operations := s.operations.All(in)
	data, _ := s.ledger.One(in)
	ledger := readLedger(data)
	next, create, _ := c.Trigger(ledger, operations)
	return next == ledger && create == nil && !slices.ContainsFunc(c.Advance(operations), func(op v1alpha1.RegistryOperation) bool {
		announced, known := s.announced[op.UID]
		return !known || objects.Encode(announced) != objects.Encode(op.Status) || operation.Expired(op, in.Now) && op.DeletionTimestamp == nil
	})
}

// advance stops at the first write that fails, since the later ones may count on it.
func (s *supervisor) advance(ctx context.Context, in *hook.Input, c operation.Cluster, stored []v1alpha1.RegistryOperation) ([]v1alpha1.RegistryOperation, error) {
	old, announced := map[types.UID]v1alpha1.RegistryOperationStatus{}, map[types.UID]v1alpha1.RegistryOperationStatus{}
	for _, op := range stored {
		old[op.UID], announced[op.UID] = op.Status, op.Status
		if status, known := s.announced[op.UID]; known {
			announced[op.UID] = status
		}
	}
	s.announced = announced

	next := c.Advance(stored)
	for _, op := range next {
		if objects.Encode(old[op.UID]) != objects.Encode(op.Status) {
			write := kube.ReplaceStatus(operationRef(op), op.ResourceVersion, op.Status)
			if err := in.API.Write(ctx, write); err != nil {
				return nil, fmt.Errorf("%s: %w", write, err)
			}
		}
		subject := objects.Subject{Kind: v1alpha1.KindOperation, Meta: op.ObjectMeta, Now: in.Now}
		var events []kube.Write
		for _, transition := range operation.Transitions(announced[op.UID], op.Status) {
			events = append(events, subject.Event(transition.Warning, transition.Reason, transition.Message))
		}
		announced[op.UID] = op.Status
		if err := in.Apply(ctx, events...); err != nil {
			in.Log.Warn("cannot record an Event", "operation", op.Name, "error", err)
		}
	}
	return next, nil
}

// trigger stores the name of an operation before it creates it, so that a restart between the two neither
// loses it nor makes a second.
func trigger(ctx context.Context, in *hook.Input, c operation.Cluster, operations []v1alpha1.RegistryOperation) error {
	ref := objects.ConfigMap(platform.CollectionsConfigMap)
	data, err := objects.GetData(ctx, in, ref)
	if err != nil {
		return err
	}
	ledger := readLedger(data)
	next, create, err := c.Trigger(ledger, operations)
	if err != nil {
		in.Log.Warn("no collection is scheduled", "error", err)
	}
	if next != ledger {
		if err := objects.PutData(ctx, in, ref, data, objects.Data{ledgerKey: objects.Encode(next)}); err != nil {
			return err
		}
	}
	if create == nil {
		return nil
	}
	in.Log.Info("starting a collection", "operation", create.Name, "cause", create.Spec.Cause)
	create.TypeMeta, create.ObjectMeta = objects.Meta(operationRef(*create))
	return in.Apply(ctx, kube.Create(operationRef(*create), create))
}

// readLedger starts anew from a ledger that is absent or damaged. That costs one collection too many at most.
func readLedger(data objects.Data) (ledger operation.Ledger) {
	if stored := objects.Decode[operation.Ledger](data, ledgerKey); stored != nil {
		return *stored
	}
	return ledger
}

func operationRef(op v1alpha1.RegistryOperation) kube.Ref {
	return objects.Resource(v1alpha1.KindOperation).Named(op.Name)
}
