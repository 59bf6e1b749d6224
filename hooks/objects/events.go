package objects

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/platform"
)

// Subject is a cluster-scoped object that Events are about.
type Subject struct {
	Kind string
	Meta metav1.ObjectMeta
	Now  time.Time
}

// Event returns the write that records a transition. The same one in the same second has the same name, so a
// hook that runs again on a lagging snapshot does not record it twice.
func (s Subject) Event(warning bool, reason, message string) kube.Write {
	now := metav1.NewTime(s.Now)
	sum := sha256.Sum256(fmt.Append(nil, s.Meta.UID, reason, message, s.Now.Unix()))
	ref := kube.Ref{APIVersion: "v1", Kind: "Event", Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("%s.%x", strings.ToLower(s.Kind), sum[:8])}
	event := corev1.Event{
		InvolvedObject: corev1.ObjectReference{APIVersion: v1alpha1.APIVersion, Kind: s.Kind, Name: s.Meta.Name, UID: s.Meta.UID},
		Type:           corev1.EventTypeNormal,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: platform.ControllerWorkload},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	event.TypeMeta, event.ObjectMeta = Meta(ref)
	return kube.Create(ref, event)
}

// Transitions returns an Event for each condition that became True or False, or changed its reason.
func (s Subject) Transitions(old, next []v1alpha1.Condition) []kube.Write {
	// These are False in the ordinary course of things.
	routine := []string{v1alpha1.ConditionAirGapReady, v1alpha1.ConditionReplicated}
	var events []kube.Write
	for _, condition := range next {
		before := v1alpha1.FindCondition(old, condition.Type)
		if condition.Status == metav1.ConditionUnknown || before.Status == condition.Status && before.Reason == condition.Reason {
			continue
		}
		warning := !condition.IsTrue() && condition.Reason != v1alpha1.ReasonFillInProgress && !slices.Contains(routine, condition.Type)
		message := fmt.Sprintf("%s is %s. %s", condition.Type, condition.Status, condition.Message)
		events = append(events, s.Event(warning, condition.Reason, strings.TrimSpace(message)))
	}
	return events
}

// VerdictWrites returns what it takes to put a verdict on its RegistryUpstream. note is added to an acceptance.
func VerdictWrites(verdict arbitrate.Verdict, note string, now time.Time) []kube.Write {
	if verdict.Reason == v1alpha1.ReasonProbing {
		return nil
	}
	object, next := verdict.Object, verdict.Status(note, now)
	// The probe's result is the routes hook's to write.
	object.Status.Probe = nil
	subject := Subject{Kind: v1alpha1.KindUpstream, Meta: object.ObjectMeta, Now: now}
	writes := StatusChange(Resource(v1alpha1.KindUpstream).Named(object.Name), object.Status, next)
	return append(writes, subject.Transitions(object.Status.Conditions, next.Conditions)...)
}

// Changed returns an Event if a value, such as the leader, has changed. Empty reads as "none".
func (s Subject) Changed(reason, what, old, next string) []kube.Write {
	if old == next {
		return nil
	}
	return []kube.Write{s.Event(false, reason, fmt.Sprintf("%s changed from %s to %s", what, cmp.Or(old, "none"), cmp.Or(next, "none")))}
}
