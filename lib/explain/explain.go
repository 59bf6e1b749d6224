// Package explain turns the trace of an image, and the state of the cluster, into a verdict and its cause. It does
// no I/O.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/trace"
)

// Seen is what tracing an image on a node found.
type Seen struct {
	Image Image
	Agent v1alpha1.RegistryNode
	Trace trace.Trace
	// AgentErr is why the agent could not be asked, so that the trace was made without it.
	AgentErr error
}

// Verdict is what a pull would come to.
type Verdict string

// Verdicts.
const (
	Pullable Verdict = "Pullable"
	Failing  Verdict = "Failing"
	// NotRouted is for a registry that containerd goes to by itself.
	NotRouted Verdict = "NotRouted"
	// Unknown is for a pull that turns on what was not seen: a source that could not be asked, the pod's pull
	// secret, or a configuration of containerd that is not the module's.
	Unknown Verdict = "Unknown"
)

// Source is a source's answer.
type Source struct {
	// Name is "replica NODE", "upstream", "mirror" or "registry".
	Name string `json:"name"`
	trace.Answer
}

// Explanation is the whole of `kubectl registry explain`.
type Explanation struct {
	Image string    `json:"image"`
	Node  string    `json:"node"`
	Way   route.Way `json:"way"`
	// Route words the way.
	Route string `json:"route"`
	// AgentError, if set, says that the sources were not asked from the node.
	AgentError string   `json:"agentError,omitempty"`
	Sources    []Source `json:"sources"`
	Verdict    Verdict  `json:"verdict"`
	Summary    string   `json:"summary"`
	Advice     string   `json:"advice,omitempty"`
	// Findings are those of the status that bear on this image and node.
	Findings []overview.Finding `json:"findings"`
}

// Of explains a trace.
func Of(observed overview.Observed, seen Seen) Explanation {
	e := explainer{Seen: seen, observed: observed}
	e.Explanation = Explanation{Image: seen.Image.Name, Node: seen.Agent.Name, Way: seen.Trace.Way, Sources: []Source{}}
	for _, upstream := range observed.Upstreams {
		if address.HostKey(address.Trim(upstream.Spec.Match)) == address.HostKey(seen.Image.Question.Host) {
			e.claims = append(e.claims, overview.RouteSubject(upstream.Name))
			// A rejected edit leaves the previous spec serving.
			verdict := v1alpha1.FindCondition(upstream.Status.Conditions, v1alpha1.ConditionAccepted)
			if upstream.Status.Accepted || e.owner == "" && e.Way == route.ToRoute && verdict.Reason != v1alpha1.ReasonMatchConflict {
				e.owner = overview.RouteSubject(upstream.Name)
			}
		}
	}
	if seen.AgentErr != nil {
		e.AgentError = seen.AgentErr.Error()
	}
	e.nameSources()
	e.Route, e.Findings = e.route(), e.findings()
	e.judge()
	return e.Explanation
}

type explainer struct {
	Seen
	Explanation
	observed overview.Observed
	// claims are the RegistryUpstreams that match the image's host, and owner is the one whose route serves.
	claims []string
	owner  string
}

func (e *explainer) nameSources() {
	outside := "registry"
	if e.Way == route.ToPrimary {
		outside = "upstream"
	}
	for _, answer := range e.Trace.Sources {
		source := Source{outside, answer}
		if answer.Replica {
			source.Name = strings.TrimSpace("replica " + e.nodeAt(answer.Host))
		} else {
			outside = "mirror"
		}
		e.Sources = append(e.Sources, source)
	}
}

func (e *explainer) nodeAt(host string) string {
	if e.observed.Storage != nil {
		for _, replica := range e.observed.Storage.Status.Replicas {
			if replica.Address == host {
				return replica.Node
			}
		}
	}
	return ""
}

func (e *explainer) route() string {
	switch {
	case e.Way == route.ToPrimary && e.Agent.Spec.Backend(v1alpha1.BackendStorage) == nil:
		return "the primary set, straight from the upstream"
	case e.Way == route.ToPrimary && e.Agent.Spec.Backend(v1alpha1.BackendUpstream) == nil:
		return "the primary set, from the store alone (air gap)"
	case e.Way == route.ToPrimary:
		return "the primary set, from the store and then the upstream"
	case e.Way == route.ToRoute:
		return cmp.Or(e.owner, "an additional route") + ", never cached"
	case e.Way == route.ToOrigin:
		return "passed on to the registry, since the repository is outside the primary's path"
	case e.Trace.Intercepted:
		return "none: the repository is outside the primary's path, and there is no upstream"
	}
	return "none: the layout does not name " + e.host()
}

func (e *explainer) host() string { return e.Seen.Image.Question.Host }

func (e *explainer) inCluster() bool { return strings.EqualFold(e.host(), platform.InClusterHost) }

func (e *explainer) findings() []overview.Finding {
	alone := e.observed
	alone.Agents = []v1alpha1.RegistryNode{e.Agent}
	return slices.DeleteFunc(overview.Of(alone).Findings, func(f overview.Finding) bool {
		primary := f.Subject == overview.SubjectSettings || f.Subject == overview.SubjectConfig || strings.HasPrefix(f.Subject, overview.ReplicaSubject(""))
		relevant := f.Subject == overview.NodeSubject(e.Node) || slices.Contains(e.claims, f.Subject) || primary && e.Way == route.ToPrimary
		return !relevant || f.Severity == overview.Notice && f.Subject != overview.NodeSubject(e.Node)
	})
}

func (e *explainer) first(match func(Source) bool) (Source, bool) {
	if i := slices.IndexFunc(e.Sources, match); i >= 0 {
		return e.Sources[i], true
	}
	return Source{}, false
}

func (e *explainer) judge() {
	serving, served := e.first(func(s Source) bool { return s.Outcome.Serves() })
	_, unasked := e.first(func(s Source) bool { return s.Outcome == trace.NotAsked })
	files := v1alpha1.FindCondition(e.Agent.Status.Conditions, v1alpha1.ConditionContainerdConfigured)
	foreign, maybeForeign := containerd.FindConflict(files.Message, e.host())
	routed, unused := e.Way != route.Nowhere || e.Trace.Intercepted, files.Reason == v1alpha1.ReasonHostsFilesUnused
	switch {
	case routed && files.Reason == v1alpha1.ReasonForeignHostsFile && maybeForeign:
		e.Verdict, e.Summary = Unknown, fmt.Sprintf("Pulls from %s on %s bypass the agent: %s is not the module's", e.host(), e.Node, foreign)
		if foreign == "" {
			e.Summary = fmt.Sprintf("Pulls from many registries on %s bypass the agent, and %s may be one of them", e.Node, e.host())
		}
	case routed && unused && !e.inCluster():
		e.Verdict, e.Summary = Unknown, fmt.Sprintf("On %s containerd does not use the agent, so its own way to %s and the pod's pull secret decide", e.Node, e.host())
	case e.Way == route.Nowhere && e.Trace.Intercepted:
		e.Verdict, e.Summary = Failing, "The store serves only the primary's path, and the cluster is air-gapped"
		e.Advice = "Push the image below the primary's path, and name it there"
	case e.Way == route.Nowhere:
		e.Verdict, e.Summary = NotRouted, fmt.Sprintf("The module has no part in this pull: containerd goes to %s itself, with the pod's pull secrets", e.host())
		if len(e.claims) > 0 {
			e.Verdict, e.Summary = Unknown, fmt.Sprintf("No route is in effect for %s: %s is not accepted, so containerd goes there itself, with the pod's pull secrets",
				e.host(), strings.Join(e.claims, ", "))
		}
	case e.AgentErr != nil && served:
		e.Verdict, e.Summary = Unknown, fmt.Sprintf("The %s has the image, but the agent on %s could not be asked", serving.Name, e.Node)
	case unasked:
		e.Verdict, e.Summary = Unknown, fmt.Sprintf("The agent on %s could not be asked, and only it can try the sources outside the cluster", e.Node)
	case served && unused:
		e.Verdict, e.Summary = Failing, fmt.Sprintf("The %s has the image, but containerd on %s does not use the agent", serving.Name, e.Node)
	case served:
		e.Verdict, e.Summary = Pullable, fmt.Sprintf("The %s serves %s", serving.Name, serving.Digest)
	default:
		e.judgeFailure()
	}
}

// takesPullSecret reports whether a source that denies the image is then asked with the pod's pull secret. A
// former upstream and the in-cluster address lead nowhere but to the module.
func (e *explainer) takesPullSecret(s Source) bool {
	if e.Way != route.ToRoute {
		return e.Way == route.ToPrimary && !s.Replica && address.HostKey(s.Host) == address.HostKey(e.host())
	}
	return slices.ContainsFunc(e.Agent.Spec.AdditionalRoutes, func(r v1alpha1.Route) bool {
		return address.HostKey(r.Match) == address.HostKey(e.host()) && slices.ContainsFunc(r.Endpoints(), func(to v1alpha1.Endpoint) bool {
			return strings.EqualFold(to.Host, s.Host) && to.SecretKey() == "" && route.NamedBy(string(to.Scheme), to.Host, e.host())
		})
	})
}

// judgeFailure blames a source outside before a replica, whose failure is mostly an echo of it.
func (e *explainer) judgeFailure() {
	e.Verdict = Failing
	blamed, found := e.first(func(s Source) bool { return !s.Replica && s.Outcome != trace.NotFound })
	_, outside := e.first(func(s Source) bool { return !s.Replica })
	if !found && !outside {
		blamed, found = e.first(func(s Source) bool { return s.Outcome != trace.NotFound })
	}
	named, secretDecides := e.first(func(s Source) bool { return s.Outcome == trace.Denied && e.takesPullSecret(s) })
	if secretDecides {
		blamed = named
	}
	who := fmt.Sprintf("The %s at %s", blamed.Name, blamed.Host)
	switch {
	case !found && outside:
		e.Summary, e.Advice = "No source has this image", "Check the repository and the tag, or push the image"
	case !found:
		e.Summary = "The store does not hold this image, and the cluster is air-gapped"
		e.Advice = "Check the repository and the tag, or bring it in with `kubectl registry bundle push`"
	case blamed.Replica:
		e.Summary = who + " cannot be used, and no other serves the image: " + blamed.Detail
		e.Advice = "Bring that replica back; `kubectl registry images` shows what the others hold"
	case blamed.Outcome == trace.Failed:
		e.Summary, e.Advice = who+" answers with an error: "+blamed.Detail, "Tell whoever runs it; a mirror keeps pulls going meanwhile"
	case blamed.Outcome == trace.Denied && e.Way == route.ToOrigin && !e.inCluster():
		e.Verdict, e.Summary = Unknown, who+" refuses the module's credentials for this repository, so the pod's own pull secret decides"
	case blamed.Outcome == trace.Denied:
		e.Summary = who + " refuses the credentials"
		e.Advice = overview.AdviceCredentials + " in " + cmp.Or(e.owner, "primary.upstream") + ". Some registries also answer so for a repository that does not exist"
		if secretDecides {
			e.Verdict, e.Summary = Unknown, e.Summary+" of the module, or it has none, so the pod's own pull secret decides"
		} else {
			e.Advice += ". A pod's pull secret is not used for this name"
		}
	case blamed.Outcome == trace.Untrusted:
		e.Summary, e.Advice = who+" has a certificate that the node does not trust: "+blamed.Detail, overview.AdviceCA
	case blamed.Outcome == trace.RateLimited:
		e.Summary, e.Advice = who+" is limiting the rate of pulls", "Wait, log in, or add a mirror"
	default:
		e.Summary, e.Advice = who+" is unreachable: "+blamed.Detail, overview.AdviceNetwork
	}
}
