package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

const (
	// settleTime lets a layout and its credentials, which arrive apart, make one write. It also bounds the rate of writes.
	settleTime = 250 * time.Millisecond
	// farewellTimeout bounds the last write, which tells that the agent has stopped.
	farewellTimeout = 2 * time.Second
	maxSandboxImage = 1024
)

// facts are what one reconcile found.
type facts struct {
	// node is the RegistryNode last seen, and layout is what is served. Either may be nil.
	node   *registryNode
	layout *savedLayout
	// unread, unusable and unwritten say why the node's layout is not in full effect.
	unread, unusable, unwritten error

	conflicts []containerd.Conflict
	// inspected is set once the installer has reported on containerd.
	inspected      bool
	runtimeProblem string
	sandboxImage   string
}

func (f *facts) fromDisk() bool { return f.layout != nil && (f.node == nil || f.unread != nil) }

func (f *facts) bypassed() bool { return f.runtimeProblem != "" || len(f.conflicts) > 0 }

func (f *facts) reconciledCondition() v1alpha1.Condition {
	condition := func(holds bool, reason, message string) v1alpha1.Condition {
		return v1alpha1.NewCondition(v1alpha1.ConditionReconciled, holds, reason, message)
	}
	inClusterTaken := slices.ContainsFunc(f.conflicts, func(c containerd.Conflict) bool { return c.Host == platform.InClusterHost })
	switch {
	case f.unusable != nil:
		return condition(false, v1alpha1.ReasonInvalidSpec, fmt.Sprintf("The previous layout stays in effect: %v.", f.unusable))
	case f.unread != nil && f.layout == nil:
		return condition(false, v1alpha1.ReasonAPIUnavailable, fmt.Sprintf("The agent has no layout to serve: %v.", f.unread))
	case f.unwritten != nil:
		return condition(false, v1alpha1.ReasonWriteFailed, f.unwritten.Error())
	case f.runtimeProblem != "" || inClusterTaken:
		cause := f.containerdCondition()
		return condition(false, cause.Reason, cause.Message)
	case f.unread != nil:
		return condition(f.layout.isOf(f.node), v1alpha1.ReasonAppliedFromCache, fmt.Sprintf("The agent serves its copy on disk: %v.", f.unread))
	}
	return condition(true, v1alpha1.ReasonApplied, "")
}

func (f *facts) containerdCondition() v1alpha1.Condition {
	if f.runtimeProblem != "" {
		return v1alpha1.NewCondition(v1alpha1.ConditionContainerdConfigured, false, v1alpha1.ReasonHostsFilesUnused, f.runtimeProblem)
	}
	if len(f.conflicts) == 0 && !f.inspected {
		return v1alpha1.Condition{
			Type: v1alpha1.ConditionContainerdConfigured, Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonNotMeasured,
			Message: "The installer has not inspected containerd; its log says why.",
		}
	}
	if len(f.conflicts) == 0 {
		return v1alpha1.NewCondition(v1alpha1.ConditionContainerdConfigured, true, v1alpha1.ReasonApplied, "")
	}
	return v1alpha1.NewCondition(v1alpha1.ConditionContainerdConfigured, false, v1alpha1.ReasonForeignHostsFile, containerd.DescribeConflicts(f.conflicts))
}

// status returns what the RegistryNode should say, given what it says now.
func (f *facts) status(previous v1alpha1.RegistryNodeStatus, sources []upstream.SourceState, staleBytes int64, now time.Time) v1alpha1.RegistryNodeStatus {
	reconciled := f.reconciledCondition()
	status := v1alpha1.RegistryNodeStatus{
		Reconciled:     reconciled.IsTrue(),
		ProxyListening: true,
		ActiveBackends: activeBackends(sources),
		Conditions:     v1alpha1.StampConditions(previous.Conditions, f.node.Generation, now, reconciled, f.containerdCondition()),
	}
	if len(f.sandboxImage) <= maxSandboxImage {
		status.SandboxImage = f.sandboxImage
	}
	if f.layout != nil && f.layout.UID == f.node.UID {
		status.ObservedGeneration = f.layout.Generation
	}
	if f.layout != nil && !f.layout.Spec.Cache {
		status.StaleStorageDataBytes = staleBytes
	}
	return status
}

func activeBackends(sources []upstream.SourceState) []string {
	var active []string
	for _, source := range sources {
		name := route.Upstream
		if source.Endpoint.Direct {
			name = route.Storage
		}
		if source.Failure == nil && !slices.Contains(active, name) {
			active = append(active, name)
		}
	}
	return active
}

// report writes the status whenever it differs from the one that the watch last showed.
func (a *agent) report(ctx context.Context) {
	// shown is the object that known was taken from; a write replaces known until the watch catches up.
	var shown *registryNode
	var known v1alpha1.RegistryNodeStatus
	for a.reportSoon.wait(ctx, a.config.Resync) && wakeup(nil).wait(ctx, settleTime) {
		f := a.facts.Load()
		if f.node == nil {
			shown = nil
			continue
		}
		if f.node != shown {
			shown, known = f.node, f.node.Status
		}
		status := f.status(known, a.proxy.Primary(), a.staleBytes.Load(), time.Now())
		if !equality.Semantic.DeepEqual(status, known) && a.troubles.Note("write the status", a.writeStatus(ctx, status)) {
			known = status
		}
	}
	if shown != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
		defer cancel()
		known.ProxyListening, known.ActiveBackends = false, nil
		a.troubles.Note("write the status", a.writeStatus(ctx, known))
	}
}

func (a *agent) writeStatus(ctx context.Context, status v1alpha1.RegistryNodeStatus) error {
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, value)
	return a.api.Patch(ctx, nodesPath+"/"+a.config.NodeName+"/status", types.JSONPatchType, patch)
}
