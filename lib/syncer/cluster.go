package syncer

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/wake"
	"example.com/registry/lib/watch"
)

const reconnectInterval = 2 * time.Second

// observed is the last state of the watched objects. An outage leaves it as it is.
type observed struct {
	storage          *v1alpha1.RegistryStorage
	access, resolved *watch.Secret
	// storageErr is set while storage may be out of date.
	storageErr error
}

// cluster is the clients through which a replica writes.
type cluster struct {
	leases  coordinationv1.LeasesGetter
	objects dynamic.Interface
}

// join follows the cluster, contends for the lease and reports, until ctx ends.
func (s *Syncer) join(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	defer loops.Wait()
	defer cancel()
	api, secrets := watch.NewAPI(s.options.API), watch.SecretsPath(platform.Namespace)
	loops.Go(func() { s.followStorage(ctx, api) })
	loops.Go(func() {
		follow(ctx, s, watch.Object[watch.Secret]{API: api, Path: secrets, Name: platform.StoreAccessSecret}, &s.observed.access, new(error))
	})
	loops.Go(func() {
		follow(ctx, s, watch.Object[watch.Secret]{API: api, Path: secrets, Name: platform.ResolvedAuthSecret}, &s.observed.resolved, new(error))
	})

	// The watches log why the connection cannot be loaded.
	c, err := connect(s.options.API)
	for ; err != nil; c, err = connect(s.options.API) {
		if wake.Wait(ctx, reconnectInterval); ctx.Err() != nil {
			return nil
		}
	}
	reporting, stopReporting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReporting()
	loops.Go(func() { s.report(reporting, c) })
	loops.Go(func() { operate(ctx, api, c, s.options.NodeName, replicaStore{s, c}, s.log) })
	return s.contend(ctx, c)
}

func (s *Syncer) followStorage(ctx context.Context, api *watch.API) {
	object := watch.Object[v1alpha1.RegistryStorage]{API: api, Path: "/apis/" + v1alpha1.APIVersion + "/" + v1alpha1.ResourceStorages, Name: platform.Module}
	follow(ctx, s, object, &s.observed.storage, &s.observed.storageErr)
}

// follow keeps *into, a field of the shared state, at the object's last known state, and *failure at
// the reason why it is not followed now.
func follow[T any](ctx context.Context, s *Syncer, object watch.Object[T], into **T, failure *error) {
	failing := false
	object.Run(ctx, func(event watch.Event[T]) {
		if event.Err != nil && !failing {
			s.log.Warn("cannot watch; keeping what is known", "name", object.Name, "error", event.Err)
			s.update(func(*state) { *failure = event.Err })
		}
		if failing = event.Err != nil; !failing {
			s.update(func(*state) { *into, *failure = event.Object, nil })
			s.apply()
		}
	})
}

func connect(load func() (*rest.Config, error)) (cluster, error) {
	config, err := load()
	if err != nil {
		return cluster{}, err
	}
	leases, leasesErr := coordinationv1.NewForConfig(config)
	objects, objectsErr := dynamic.NewForConfig(config)
	return cluster{leases: leases, objects: objects}, errors.Join(leasesErr, objectsErr)
}
