package probe

import (
	"context"

	"example.com/registry/lib/api/v1alpha1"
)

// Func is Run, or a test's stand-in for it.
type Func func(ctx context.Context, registry v1alpha1.Registry, sentinel Sentinel) (reason, message string)

type outcome struct{ reason, message string }

// Edit probes the edited upstream of a route beside the one that serves it, which may be nil. The edit fails only
// if it would take away a source that works: a registry that only the nodes can reach must stay editable.
// One that has been heldBack must pass, so that a moment's outage of the old registry does not let it in.
func (run Func) Edit(ctx context.Context, edited v1alpha1.Upstream, serving *v1alpha1.Upstream, images []string, heldBack bool) (reason, message string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	after := run.anyOf(ctx, edited, images)
	var before <-chan outcome
	if serving != nil && !heldBack {
		before = run.anyOf(ctx, *serving, images)
	}
	result, old := compare(before, after)
	if serving != nil && heldBack && result.reason == v1alpha1.ReasonSentinelMissing {
		old = <-run.anyOf(ctx, *serving, images)
	}
	if old.reason == v1alpha1.ReasonSentinelMissing && len(images) > 0 {
		// Images that were deleted after pods pulled them say nothing of either spec.
		return run.Edit(ctx, edited, serving, nil, heldBack)
	}
	return result.reason, result.message
}

// compare returns as soon as a change is known to be harmless, or else its failure. before may be nil. old is what
// it has yielded by then.
func compare(before, after <-chan outcome) (result, old outcome) {
	for after != nil || before != nil {
		select {
		case result = <-after:
			if after = nil; result.reason == v1alpha1.ReasonProbed {
				return result, old
			}
		case old = <-before:
			if before = nil; old.reason != v1alpha1.ReasonProbed {
				return outcome{v1alpha1.ReasonInconclusive, "The previous spec fails its probe, so the edit is not held back: " + old.message}, old
			}
		}
	}
	return result, old
}

// anyOf yields a pass as soon as a registry or one of its mirrors has one, or else the registry's failure.
func (run Func) anyOf(ctx context.Context, upstream v1alpha1.Upstream, images []string) <-chan outcome {
	type numbered struct {
		outcome
		index int
	}
	registries := upstream.Registries()
	results, verdict := make(chan numbered, len(registries)), make(chan outcome, 1)
	for i, registry := range registries {
		go func() {
			reason, message := run(ctx, registry, Sentinel{Images: images, Anonymous: registry.Auth == nil})
			results <- numbered{outcome{reason, message}, i}
		}()
	}
	go func() {
		var failure outcome
		for range registries {
			switch result := <-results; {
			case result.reason == v1alpha1.ReasonProbed:
				verdict <- result.outcome
				return
			case result.index == 0:
				failure = result.outcome
			}
		}
		verdict <- failure
	}()
	return verdict
}
