package monitor

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"example.com/registry/lib/kube"
)

// feed is the monitors of one selection, as the store of a reflector.
type feed []*monitor

// run follows the objects until all of its monitors have stopped.
func (f feed) run(ctx context.Context, client dynamic.Interface, watched selection) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for _, m := range f {
			<-m.ctx.Done()
		}
	}()
	objects := client.Resource(watched.Resource()).Namespace(watched.Namespace)
	selectors := metav1.ListOptions{LabelSelector: watched.labels}
	if watched.Name != "" {
		selectors.FieldSelector = "metadata.name=" + watched.Name
	}
	// A resync does nothing here, but with no period the reflector waits on a global channel that testing/synctest cannot follow.
	reflector := cache.ReflectorOptions{TypeDescription: watched.String(), ResyncPeriod: time.Hour}
	cache.NewReflectorWithOptions(&cache.ListWatch{
		// The reflector's options ask for the API server's cache, which answers in one piece and may lag.
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			version, err := f.list(ctx, objects, selectors)
			return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// Where client-go would stream its first list, this sends it back to the list above.
			if options.SendInitialEvents != nil {
				return nil, errors.ErrUnsupported
			}
			options.LabelSelector, options.FieldSelector = selectors.LabelSelector, selectors.FieldSelector
			return objects.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, f, reflector).RunWithContext(ctx)
}

// list replaces the snapshots, but only once it has seen every object.
func (f feed) list(ctx context.Context, objects dynamic.ResourceInterface, selectors metav1.ListOptions) (version string, err error) {
	listed := make([]results, len(f))
	for i := range listed {
		listed[i] = results{}
	}
	version, err = kube.Each(ctx, objects, selectors, func(object *unstructured.Unstructured) {
		for i, m := range f {
			listed[i][keyOf(object)] = m.filter(object)
		}
	})
	if err != nil {
		return "", err
	}
	for i, m := range f {
		m.replace(listed[i])
	}
	return version, nil
}

func keyOf(object *unstructured.Unstructured) string { return cache.MetaObjectToName(object).String() }

func (f feed) Add(object any) error { return f.Update(object) }

func (f feed) Update(object any) error {
	changed := object.(*unstructured.Unstructured)
	for _, m := range f {
		m.put(keyOf(changed), m.filter(changed))
	}
	return nil
}

func (f feed) Delete(object any) error {
	for _, m := range f {
		m.remove(keyOf(object.(*unstructured.Unstructured)))
	}
	return nil
}

// Replace has nothing left to do after list.
func (feed) Replace([]any, string) error { return nil }

func (feed) Resync() error { return nil }
