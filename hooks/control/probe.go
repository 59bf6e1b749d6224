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
)

const (
	// A failed probe is retried ever more slowly, so that a wrong password does not lock the account.
	firstRetry, slowestRetry = 2 * time.Second, 30 * time.Second
	// recheck is how soon an upstream that passed is probed again, so that an expired licence shows.
	recheck = 10 * time.Minute
)

// backoff says when to probe next. Its zero value is due.
type backoff struct {
	due   time.Time
	delay time.Duration
}

func (b *backoff) isDue(now time.Time) bool { return !now.Before(b.due) }

func (b *backoff) retryLater(now time.Time) {
	b.delay = min(max(2*b.delay, firstRetry), slowestRetry)
	b.due = now.Add(b.delay)
}

// probed is the part of a status that a probing hook writes.
type probed struct {
	Probe *v1alpha1.ProbeResult `json:"probe"`
}

// prober probes each generation of RegistryConfig, and writes the result for the layout hook to act on.
type prober struct {
	run     probe.Func
	configs hook.Binding[v1alpha1.RegistryConfig]
	// probed is the object and generation that the backoff is for.
	probed metav1.ObjectMeta
	backoff
}

func probeHook(run probe.Func) hook.Hook {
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
		p.probed, p.backoff = config.ObjectMeta, backoff{}
	}
	if !found || !p.isDue(in.Now) {
		return nil
	}
	spec, invalid := settings.CleanConfig(config.Spec)
	if invalid != nil || spec.Mode != v1alpha1.ModeManaged || spec.Primary.Upstream == nil {
		p.due = in.Now.Add(recheck)
		return nil
	}

	current, stop := untilEdited(ctx, in.API, objects.Config(), config.ObjectMeta)
	defer stop()
	result := v1alpha1.ProbeResult{Generation: config.Generation}
	if result.Reason, result.Message = p.run(current, spec.Primary.Upstream.Registry, sentinel(in, spec)); current.Err() != nil {
		return nil
	}
	countProbe(in, result.Reason)
	if previous := config.Status.Probe; previous == nil || *previous != result {
		in.Log.Info("upstream probed", "host", spec.Primary.Upstream.Host, "reason", result.Reason, "message", result.Message)
		if err := in.Apply(ctx, kube.UpdateStatus(objects.Config(), probed{&result}, probed{&result})); err != nil {
			return err
		}
	}
	if p.retryLater(in.Now); result.Reason == v1alpha1.ReasonProbed {
		p.backoff = backoff{due: in.Now.Add(recheck), delay: slowestRetry}
	}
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
func untilEdited(ctx context.Context, api kube.API, ref kube.Ref, seen metav1.ObjectMeta) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
			latest, err := api.Get(ctx, ref)
			return err == nil && (latest == nil || latest.GetUID() != seen.UID || latest.GetGeneration() != seen.Generation), nil
		})
	}()
	return ctx, cancel
}

func sentinel(in *hook.Input, spec v1alpha1.RegistryConfigSpec) probe.Sentinel {
	var running []string
	if counted := summary(in); counted != nil {
		running = counted.Running
	}
	record, _ := objects.Records().One(in)
	return probe.SentinelOf(spec, len(platformReleases().All(in)) > 0, running, record.Upstream())
}
