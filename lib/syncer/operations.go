package syncer

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/wake"
	"example.com/registry/lib/watch"
)

// operate takes part in RegistryOperations until ctx ends.
func operate(ctx context.Context, api *watch.API, c cluster, node string, store collectable, log *slog.Logger) {
	all := &operations{resource: c.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceOperations))}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		watch.Object[struct{}]{API: api, Path: "/apis/" + v1alpha1.APIVersion + "/" + v1alpha1.ResourceOperations}.Run(ctx, func(watch.Event[struct{}]) {
			all.current.Store(false)
			all.changed.Fire()
		})
	})
	r := runner{
		operations: all, store: store, log: log, self: operation.Replica{Node: node},
		turn: &turn{lock: c.leaseLock(platform.CollectionLease, node), log: log},
	}
	r.run(ctx)
}

// operations reads the RegistryOperations again whenever they may have changed. There are few, and they
// change seldom.
type operations struct {
	resource dynamic.ResourceInterface
	changed  wake.Signal
	// current says that items is as stored.
	current atomic.Bool
	items   []v1alpha1.RegistryOperation
}

func (o *operations) list(ctx context.Context) (_ []v1alpha1.RegistryOperation, err error) {
	if o.current.Swap(true) {
		return o.items, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var list v1alpha1.RegistryOperationList
	stored, err := o.resource.List(ctx, metav1.ListOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(stored.UnstructuredContent(), &list)
	}
	if o.items = list.Items; err != nil {
		o.current.Store(false)
		return nil, fmt.Errorf("list the operations: %w", err)
	}
	return o.items, nil
}

// replaceStatus fails with a conflict if anybody has written op since it was read.
func (o *operations) replaceStatus(ctx context.Context, op v1alpha1.RegistryOperation, status v1alpha1.RegistryOperationStatus) error {
	defer o.current.Store(false)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	op.Status = status
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&op)
	if err == nil {
		_, err = o.resource.UpdateStatus(ctx, &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the status of %s: %w", op.Name, err)
	}
	return nil
}
