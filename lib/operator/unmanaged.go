package operator

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/unmanaged"
	"example.com/registry/lib/wake"
)

// rejudgeInterval bounds how long a verdict lags behind what is not watched: nodes, node groups and ModuleSources.
const rejudgeInterval = 30 * time.Second

// arbitrateWhileOff writes the status of RegistryUpstreams whenever nobody else does. It is no hook, since
// addon-operator runs none for a module that is off.
func (p *process) arbitrateWhileOff(ctx context.Context) {
	var changed wake.Signal
	p.signalChanges(ctx, &changed, v1alpha1.Resource(v1alpha1.ResourceUpstreams), "", "")
	p.signalChanges(ctx, &changed, v1alpha1.Resource(v1alpha1.ResourceConfigs), "", platform.Module)
	p.signalChanges(ctx, &changed, corev1.SchemeGroupVersion.WithResource("secrets"), platform.Namespace, platform.StateSecret)
	p.signalChanges(ctx, &changed, corev1.SchemeGroupVersion.WithResource("configmaps"), platform.Namespace, platform.LayoutConfigMap)
	for ctx.Err() == nil {
		next, pause := changed.Next(), rejudgeInterval
		if err := unmanaged.Judge(ctx, p.api, objects.VerdictWrites); err != nil && ctx.Err() == nil {
			p.Log.Error("cannot judge the RegistryUpstreams", "error", err)
			pause = retryInterval
		}
		wake.Wait(ctx, pause, next)
	}
}

// signalChanges fires a signal for each change to the named object, or to any if name is empty.
func (p *process) signalChanges(ctx context.Context, signal *wake.Signal, resource schema.GroupVersionResource, namespace, name string) {
	informer := metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(p.config), resource, namespace, 0, nil, func(options *metav1.ListOptions) {
		if name != "" {
			options.FieldSelector = "metadata.name=" + name
		}
	}).Informer()
	fire := func(any) { signal.Fire() }
	// Only a stopped informer refuses a handler.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: fire, DeleteFunc: fire, UpdateFunc: func(_, _ any) { signal.Fire() }})
	go informer.RunWithContext(ctx)
}
