package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// Subjects of findings.
const (
	SubjectSettings = "ModuleConfig/" + platform.Module
	SubjectConfig   = v1alpha1.KindConfig + "/" + platform.Module
	SubjectStorage  = v1alpha1.KindStorage + "/" + platform.Module
)

// Reasons that no condition has.
const (
	reasonUnseen   = "NotSeenYet"
	reasonNoAgent  = "NoAgent"
	reasonNodeDown = "NodeNotReady"
	reasonPodDown  = "PodNotReady"
	reasonNoSource = "BackendFailing"
)

func (s *summary) settings() {
	switch settings := s.Settings; {
	case settings.Refusal != "":
		s.note(Problem, SubjectSettings, v1alpha1.ReasonInvalidSpec, settings.Refusal)
	case settings.Unrendered:
		s.note(Progress, SubjectSettings, reasonUnseen, cmp.Or(settings.Message, "The operator has not applied these settings yet"))
	case settings.Message != "":
		s.note(Progress, SubjectSettings, "Held", settings.Message)
	case !settings.Exists && s.Config == nil:
		s.note(Progress, SubjectSettings, "Absent", "It does not exist, so the module is off")
	case !settings.Managed && s.Config == nil:
		s.Mode = string(v1alpha1.ModeUnmanaged)
	}
}

func (s *summary) config() {
	spec, status := s.Config.Spec, s.Config.Status
	s.Mode = string(cmp.Or(spec.Mode, v1alpha1.ModeManaged))
	if upstream := spec.Primary.Upstream; upstream != nil {
		s.ConfiguredUpstream = nameOf(upstream.Address)
	}
	if upstream := status.EffectiveUpstream; upstream != nil {
		s.EffectiveUpstream = nameOf(v1alpha1.Address{Host: upstream.Host, Path: upstream.Path, Scheme: upstream.Scheme})
	}
	if status.ObservedGeneration != s.Config.Generation {
		s.note(Progress, SubjectConfig, reasonUnseen, "The controller has not acted on this spec yet")
		return
	}
	if valid := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionValid); !valid.IsTrue() {
		s.note(Problem, SubjectConfig, valid.Reason, valid.Message)
		return
	}
	switch probed := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionUpstreamValid); {
	case probed.Status == metav1.ConditionFalse:
		s.note(Problem, SubjectConfig, probed.Reason, probed.Message)
	case probed.Reason == v1alpha1.ReasonProbing:
		s.note(Progress, SubjectConfig, probed.Reason, probed.Message)
	}
	// A failed fill is a problem of the replica that it failed on.
	if stored := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionStorageConverged); !stored.IsTrue() {
		s.note(Progress, SubjectStorage, stored.Reason, stored.Message)
	}
}

func (s *summary) storage() {
	spec, status := s.Storage.Spec, s.Storage.Status
	s.Store = &Store{Phase: status.Phase, Leader: status.Leader, AirGap: AirGapNotReady, Replicas: slices.Clone(status.Replicas)}
	slices.SortFunc(s.Store.Replicas, func(a, b v1alpha1.ReplicaStatus) int { return cmp.Compare(a.Node, b.Node) })
	ready := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionAirGapReady)
	switch {
	case spec.Upstream == nil && status.Authoritative:
		s.Store.AirGap = AirGapActive
	case spec.AirGapRequested:
		s.Store.AirGap = AirGapRequested
	case ready.IsTrue():
		s.Store.AirGap = AirGapPossible
	}
	if !ready.IsTrue() {
		s.Store.HeldBackBy = ready.Message
	}
	if status.ObservedGeneration != s.Storage.Generation {
		s.note(Progress, SubjectStorage, reasonUnseen, "Its status does not describe its spec yet")
	}
	if copies := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionReplicated); copies.Status == metav1.ConditionFalse {
		s.note(Notice, SubjectStorage, copies.Reason, copies.Message)
	}
	for _, replica := range s.Store.Replicas {
		s.replica(replica)
	}
}

// ReplicaSubject is the subject of the findings on the replica of a node.
func ReplicaSubject(node string) string { return "Replica/" + node }

func (s *summary) replica(replica v1alpha1.ReplicaStatus) {
	subject := ReplicaSubject(replica.Node)
	switch disk := replica.Store; {
	case disk != nil && disk.Reason == v1alpha1.BudgetExhausted:
		s.note(Problem, subject, string(disk.Reason), "The store is full: it has no room within storage.size of "+Bytes(disk.BudgetBytes))
	case disk != nil && disk.Reason == v1alpha1.ReserveExhausted:
		s.note(Problem, subject, string(disk.Reason), "The store is full: its filesystem is down to the reserve of "+Bytes(disk.ReserveBytes))
	case disk != nil && !disk.Writable:
		s.note(Problem, subject, string(v1alpha1.NotWritable), cmp.Or(replica.Error, "The store refuses writes"))
	case replica.Error != "" || replica.HealthError != "":
		s.note(Problem, subject, v1alpha1.ReasonFillFailed, cmp.Or(replica.Error, replica.HealthError))
	}
	// The controller writes the same layout to all nodes.
	listed := func(endpoint v1alpha1.Endpoint) bool { return endpoint.Host == replica.Address }
	if replica.Address != "" && s.Config != nil && s.Config.Spec.Storage.Cache && len(s.Agents) > 0 && !slices.ContainsFunc(s.Agents[0].Spec.Endpoints(), listed) {
		s.note(Progress, subject, reasonUnseen, "The nodes' layout does not list it yet")
	}
	if replica.CollectionError != "" {
		s.note(Notice, subject, "CollectionFailed", replica.CollectionError)
	}
	if replica.Node == s.Store.Leader && len(replica.UnavailableImages) > 0 {
		s.note(Notice, subject, "ImagesUnavailable", "Workloads name images that no source has: "+strings.Join(replica.UnavailableImages, ", "))
	}
}

// RouteSubject is the subject of the findings on a RegistryUpstream.
func RouteSubject(name string) string { return v1alpha1.KindUpstream + "/" + name }

func (s *summary) routes() {
	for _, upstream := range s.Upstreams {
		verdict := v1alpha1.FindCondition(upstream.Status.Conditions, v1alpha1.ConditionAccepted)
		switch {
		case upstream.Status.ObservedGeneration != upstream.Generation:
			if s.Config != nil {
				s.note(Progress, RouteSubject(upstream.Name), reasonUnseen, "It has not been judged yet")
			}
		case upstream.Status.Accepted:
			s.Routes.Accepted++
		default:
			s.Routes.Rejected = append(s.Routes.Rejected, upstream.Name)
			s.note(Problem, RouteSubject(upstream.Name), verdict.Reason, cmp.Or(verdict.Message, upstream.Status.Conflict))
		}
	}
}

// Advice on the causes that a probe and a pull have in common.
const (
	AdviceCredentials = "Correct the user name and password, or the licence,"
	AdviceCA          = "Set ca to the authority that signed the registry's certificate, and check that the certificate names the host"
	AdviceNetwork     = "Check the host, the scheme, the proxy and the firewall; a mirror keeps pulls going meanwhile"
)

func advice(reason, message string) string {
	switch reason {
	case v1alpha1.ReasonAuthFailed:
		return AdviceCredentials + " in primary.upstream.auth"
	case v1alpha1.ReasonUnreachable:
		// A condition carries its cause only as text.
		if strings.Contains(message, "x509:") {
			return AdviceCA
		}
		return AdviceNetwork
	case string(v1alpha1.BudgetExhausted):
		return "Raise storage.size, or see what `kubectl registry gc --dry-run` would free"
	case string(v1alpha1.ReserveExhausted):
		return "Free or add disk space on the node, or see what `kubectl registry gc --dry-run` would free"
	case v1alpha1.ReasonMatchConflict:
		return "The older object keeps the match: delete one of the two, or change its match"
	case reasonNoSource:
		return "`kubectl registry explain IMAGE --node NODE` shows what each source answers there"
	}
	return ""
}

// Bytes words a size in the units of storage.size.
func Bytes(size int64) string {
	value, units := float64(size), []string{"B", "Ki", "Mi", "Gi", "Ti", "Pi"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[0]
}

// Few lists the first names, and counts the rest.
func Few(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
