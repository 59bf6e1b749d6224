package control

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/probe"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/usage"
)

const (
	// A failed probe is retried ever more slowly, so that a wrong password does not lock the account.
	firstRetry, slowestRetry = 2 * time.Second, 30 * time.Second
	// recheck is how soon an upstream that passed is probed again, so that an expired licence shows.
	recheck = 10 * time.Minute
)

type probeFunc func(ctx context.Context, registry v1alpha1.Registry, sentinel probe.Sentinel) (reason, message string)

// prober probes each generation of RegistryConfig, and writes the result for the layout hook to act on.
type prober struct {
	run     probeFunc
	configs hook.Binding[v1alpha1.RegistryConfig]
	// probed is the object and generation that due and delay are for.
	probed metav1.ObjectMeta
	due    time.Time
	delay  time.Duration
}

func probeHook(run probeFunc) hook.Hook {
	p := &prober{run: run, configs: hook.Bind("config", objects.Config(), func(object *unstructured.Unstructured) v1alpha1.RegistryConfig {
		config := hook.Typed[v1alpha1.RegistryConfig](object)
		config.Status = v1alpha1.RegistryConfigStatus{Probe: config.Status.Probe}
		return config
	})}
	return hook.Hook{
		Name:    "probe",
		Queue:   "probe",
		Sources: []hook.Source{p.configs.Source, objects.Records().Quiet().Source, summaries().Quiet().Source, platformReleases().Quiet().Source},
		Every:   firstRetry,
		Run:     p.probe,
	}
}

func (p *prober) probe(ctx context.Context, in *hook.Input) error {
	config, found := p.configs.One(in)
	if config.UID != p.probed.UID || config.Generation != p.probed.Generation {
		p.probed, p.due, p.delay = config.ObjectMeta, time.Time{}, 0
	}
	if !found || in.Now.Before(p.due) {
		return nil
	}
	spec, invalid := settings.CleanConfig(config.Spec)
	if invalid != nil || spec.Mode != v1alpha1.ModeManaged || spec.Primary.Upstream == nil {
		p.due = in.Now.Add(recheck)
		return nil
	}

	current, stop := untilEdited(ctx, in.API, config)
	defer stop()
	result := v1alpha1.ProbeResult{Generation: config.Generation}
	if result.Reason, result.Message = p.run(current, spec.Primary.Upstream.Registry, sentinel(in, spec)); current.Err() != nil {
		return nil
	}
	countProbe(in, result.Reason)
	if previous := config.Status.Probe; previous == nil || *previous != result {
		in.Log.Info("upstream probed", "host", spec.Primary.Upstream.Host, "reason", result.Reason, "message", result.Message)
		next := v1alpha1.RegistryConfigStatus{Probe: &result}
		if err := in.Apply(ctx, kube.UpdateStatus(objects.Config(), next, next)); err != nil {
			return err
		}
	}
	if p.delay = min(max(2*p.delay, firstRetry), slowestRetry); result.Reason == v1alpha1.ReasonProbed {
		p.delay = recheck
	}
	p.due = in.Now.Add(p.delay)
	return nil
}

// countProbe touches every outcome, so that the first failure shows as a rise from zero.
func countProbe(in *hook.Input, reason string) {
	for outcome, reasons := range map[string][]string{
		"accepted":    {v1alpha1.ReasonProbed},
		"unreachable": {v1alpha1.ReasonUnreachable, v1alpha1.ReasonProbeFailed},
		"auth":        {v1alpha1.ReasonAuthFailed},
		"sentinel":    {v1alpha1.ReasonSentinelMissing},
	} {
		in.Count("upstream_probes_total", hook.Flag(slices.Contains(reasons, reason)), "outcome", outcome)
	}
}

// untilEdited returns a context that ends when the spec changes, so that a correction does not wait behind the
// probe of a silent host.
func untilEdited(ctx context.Context, api kube.API, config v1alpha1.RegistryConfig) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
			latest, err := api.Get(ctx, objects.Config())
			return err == nil && (latest == nil || latest.GetUID() != config.UID || latest.GetGeneration() != config.Generation), nil
		})
	}()
	return ctx, cancel
}

func sentinel(in *hook.Input, spec v1alpha1.RegistryConfigSpec) probe.Sentinel {
	sentinel := probe.Sentinel{ReleaseChannel: len(platformReleases().All(in)) > 0}
	if source := spec.Storage.Source; source != nil {
		sentinel.Images = usage.Sample(source.Images)
	}
	if counted := summary(in); counted != nil {
		sentinel.Images = append(sentinel.Images, counted.Running...)
	}
	record, _ := objects.Records().One(in)
	if effective := record.Upstream(); effective != nil {
		sentinel.PathKnown = effective.Host == spec.Primary.Upstream.Host && effective.Path == spec.Primary.Upstream.Path
	}
	return sentinel
}
