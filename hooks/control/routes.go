package control

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/usage"
)

const parallelTrials = 32

// routeProber probes each edit of a RegistryUpstream that has a route, for the layout hook to act on.
type routeProber struct {
	run       probe.Func
	upstreams hook.Binding[v1alpha1.RegistryUpstream]
	pulled    hook.Binding[[]usage.Image]
	trials    map[edit]*trial
}

type edit struct {
	uid        string
	generation int64
}

// trial is an edit that is not in effect yet.
type trial struct {
	backoff
	object v1alpha1.RegistryUpstream
	edited v1alpha1.Upstream
	match  string
	// images are some that pods have pulled through the route.
	images []string
}

func routesHook(run probe.Func) hook.Hook {
	p := &routeProber{run: run, upstreams: hook.Bind("upstreams", objects.Resource(v1alpha1.KindUpstream), func(object *unstructured.Unstructured) v1alpha1.RegistryUpstream {
		upstream := hook.Typed[v1alpha1.RegistryUpstream](object)
		upstream.Status = v1alpha1.RegistryUpstreamStatus{Probe: upstream.Status.Probe}
		return upstream
	})}
	p.pulled = hook.Bind("pulled", kube.Ref{APIVersion: "v1", Kind: "Pod"}, readPulled).Quiet()
	sources := []hook.Source{p.upstreams.Source, p.pulled.Source, objects.Records().Quiet().Source}
	return hook.Hook{Name: "routes", Queue: "routes", Sources: sources, Every: 5 * time.Second, Run: p.probe}
}

func (p *routeProber) probe(ctx context.Context, in *hook.Input) error {
	due := p.due(in)
	if len(due) == 0 {
		return nil
	}
	// Afresh, since a route beside the wrong version of its login would seem not to work.
	recorded, recordErr := objects.GetData(ctx, in, objects.ConfigMap(platform.LayoutConfigMap))
	resolved, resolvedErr := objects.GetData(ctx, in, objects.Secret(platform.ResolvedAuthSecret))
	if err := errors.Join(recordErr, resolvedErr); err != nil {
		return err
	}
	record := objects.Record(recorded)
	var group errgroup.Group
	group.SetLimit(parallelTrials)
	for _, t := range due {
		group.Go(func() error { return p.try(ctx, in, t, record.Serving(t.match, layout.Credentials(resolved))) })
	}
	return group.Wait()
}

// due forgets the edits that are settled, and returns those to probe now.
func (p *routeProber) due(in *hook.Input) (due []*trial) {
	record, _ := objects.Records().One(in)
	known := p.trials
	p.trials = map[edit]*trial{}
	for _, object := range p.upstreams.All(in) {
		i := slices.IndexFunc(record.Claims, func(claim arbitrate.Claim) bool { return claim.UID == string(object.UID) })
		if i < 0 {
			continue
		}
		edited, waits := record.Claims[i].AwaitsProbe(object)
		if !waits {
			continue
		}
		key := edit{string(object.UID), object.Generation}
		t := known[key]
		if t == nil {
			match := record.Claims[i].Match
			t = &trial{edited: edited, match: match, images: p.sample(in, match)}
		}
		if t.object, p.trials[key] = object, t; t.isDue(in.Now) {
			due = append(due, t)
		}
	}
	return due
}

func (p *routeProber) try(ctx context.Context, in *hook.Input, t *trial, serving *v1alpha1.Upstream) error {
	previous := t.object.Status.Probe
	heldBack := previous != nil && previous.Generation == t.object.Generation
	ref := objects.Resource(v1alpha1.KindUpstream).Named(t.object.Name)
	current, stop := untilEdited(ctx, in.API, ref, t.object.ObjectMeta)
	defer stop()
	result := v1alpha1.ProbeResult{Generation: t.object.Generation}
	if result.Reason, result.Message = p.run.Edit(current, t.edited, serving, t.images, heldBack); current.Err() != nil {
		return nil
	}
	if previous == nil || *previous != result {
		in.Log.Info("route probed", "match", t.match, "reason", result.Reason, "message", result.Message)
		if err := in.Apply(ctx, kube.UpdateStatus(ref, probed{&result}, probed{&result})); err != nil {
			return err
		}
	}
	t.retryLater(in.Now)
	return nil
}

// readPulled is the filter for a pod: the images that it has pulled by an outside name.
func readPulled(pod *unstructured.Unstructured) (pulled []usage.Image) {
	for _, image := range objects.ReadWorkload(pod).Images {
		if image.Pulled && !strings.HasPrefix(image.Name, platform.InClusterHost+"/") {
			pulled = append(pulled, image)
		}
	}
	return pulled
}

// sample returns some images that pods have pulled through a route, which show a wrong path.
func (p *routeProber) sample(in *hook.Input, match string) []string {
	all := []usage.Workload{{Images: slices.Concat(p.pulled.All(in)...)}}
	return usage.Count(all, usage.Names{Current: []v1alpha1.Alias{{Host: match}}}).Running
}
