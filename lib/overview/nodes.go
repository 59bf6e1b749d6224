package overview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
)

// Serving reports whether a node's agent says that it takes pulls by its latest layout.
func Serving(agent v1alpha1.RegistryNode) bool {
	return agent.Status.ProxyListening && agent.Status.Reconciled && agent.Status.ObservedGeneration == agent.Generation
}

// PodReady reports whether a pod is Ready and not on its way out.
func PodReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// DownNodes tells which nodes are not Ready. Nothing waits for those.
func (o Observed) DownNodes() map[string]bool {
	down := map[string]bool{}
	for _, node := range o.Machines {
		down[node.Name] = !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	}
	return down
}

// NodeSubject is the subject of the findings on the agent of one node.
func NodeSubject(node string) string { return "Node/" + node }

// nodeFindings gathers the nodes that have the same thing wrong, so that a thousand make one line.
type nodeFindings map[Finding][]string

func (n nodeFindings) add(node string, severity Severity, reason, message string) {
	key := Finding{Severity: severity, Reason: reason, Message: message}
	n[key] = append(n[key], node)
}

func (s *summary) noteAll(prefix string, found nodeFindings) {
	for _, finding := range slices.SortedFunc(maps.Keys(found), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(found[a][0], found[b][0]), cmp.Compare(a.String(), b.String()))
	}) {
		s.note(finding.Severity, prefix+Few(found[finding]), finding.Reason, finding.Message)
	}
}

func (s *summary) agents() {
	down, installing, found := s.DownNodes(), map[string]bool{}, nodeFindings{}
	for _, pod := range s.Pods {
		installing[pod.Spec.NodeName] = installing[pod.Spec.NodeName] || pod.Labels[platform.AppLabel] == platform.InstallerWorkload
	}
	someServe := slices.ContainsFunc(s.Agents, Serving)
	s.Nodes.Total = len(s.Agents)
	for _, agent := range s.Agents {
		name, status := agent.Name, agent.Status
		if Serving(agent) && !down[name] {
			s.Nodes.Current++
		} else {
			s.Nodes.Lagging = append(s.Nodes.Lagging, name)
		}
		switch reconciled := v1alpha1.FindCondition(status.Conditions, v1alpha1.ConditionReconciled); {
		case down[name]:
			found.add(name, Notice, reasonNodeDown, "The node is not Ready, so its last report may be out of date")
		case reconciled.Type == "" && someServe && !installing[name]:
			found.add(name, Notice, reasonNoAgent, "No agent is installed here, and no installer is scheduled")
		case reconciled.Type == "":
			found.add(name, Progress, reasonNoAgent, "The agent has not reported yet")
		case !status.ProxyListening:
			found.add(name, Problem, "AgentStopped", "The agent has stopped")
		case !reconciled.IsTrue():
			found.add(name, Problem, reconciled.Reason, reconciled.Message)
		case status.ObservedGeneration != agent.Generation:
			found.add(name, Progress, reasonUnseen, "The agent has not applied its latest layout")
		default:
			found.addServing(agent, reconciled)
		}
	}
	s.noteAll(NodeSubject(""), found)
	if s.Mode == string(v1alpha1.ModeManaged) && len(s.Agents) == 0 {
		s.note(Progress, SubjectConfig, reasonNoAgent, "No node has a layout yet")
	}
}

func (n nodeFindings) addServing(agent v1alpha1.RegistryNode, reconciled v1alpha1.Condition) {
	if reconciled.Reason == v1alpha1.ReasonAppliedFromCache {
		n.add(agent.Name, Notice, reconciled.Reason, reconciled.Message)
	}
	if files := v1alpha1.FindCondition(agent.Status.Conditions, v1alpha1.ConditionContainerdConfigured); files.Status == metav1.ConditionFalse {
		n.add(agent.Name, Problem, files.Reason, files.Message)
	}
	severity := Notice
	if len(agent.Status.ActiveBackends) == 0 {
		severity = Problem
	}
	for _, backend := range agent.Spec.Backends {
		if !slices.Contains(agent.Status.ActiveBackends, string(backend.Name)) {
			n.add(agent.Name, severity, reasonNoSource, fmt.Sprintf("The agent's last requests to the %s backend failed", backend.Name))
		}
	}
	if stale := agent.Status.StaleStorageDataBytes; stale > 0 {
		n.add(agent.Name, Notice, "StaleCacheData", "The cache is off, and "+Bytes(stale)+" of it is still on the disk")
	}
}

func (s *summary) workloads() {
	down, byApp := s.DownNodes(), map[string]nodeFindings{}
	for _, pod := range s.Pods {
		app, node := pod.Labels[platform.AppLabel], cmp.Or(pod.Spec.NodeName, "(no node)")
		if byApp[app] == nil {
			byApp[app] = nodeFindings{}
		}
		unreported := app == platform.StoreWorkload && s.Storage != nil && s.Storage.Status.Replica(node) == nil
		switch stuck := obstacle(pod); {
		case down[node] || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded:
		case stuck != "":
			byApp[app].add(node, Problem, reasonPodDown, stuck)
		case !PodReady(pod) || unreported:
			byApp[app].add(node, Progress, reasonPodDown, "The pod is not ready")
		}
	}
	for _, app := range slices.Sorted(maps.Keys(byApp)) {
		s.noteAll(app+" on ", byApp[app])
	}
}

// obstacle says what keeps a pod from starting, or nothing. It leaves out the runtime's own words, which for a
// failed pull may hold a signed URL.
func obstacle(pod corev1.Pod) string {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }); i >= 0 {
		return pod.Status.Conditions[i].Message
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return fmt.Sprintf("%s: see `kubectl -n %s describe pod -l %s=%s`", waiting.Reason, pod.Namespace, platform.AppLabel, pod.Labels[platform.AppLabel])
		}
	}
	return ""
}

// FailingPull is an image that pods cannot pull.
type FailingPull struct {
	Image string `json:"image"`
	// Pods are namespace/name, and Node is that of the first.
	Pods []string `json:"pods"`
	Node string   `json:"node"`
	// Cause is what tracing the image on that node found, if it was traced.
	Cause string `json:"cause,omitempty"`
}

// UnpulledImages returns the images that a pod's containers fail to pull.
func UnpulledImages(pod corev1.Pod) (images []string) {
	// The status of a container that has run before names the image that it ran, and not the one that it waits for.
	wanted := map[string]string{}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		wanted[container.Name] = container.Image
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && (waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff") {
			images = append(images, cmp.Or(wanted[container.Name], container.Image))
		}
	}
	return images
}

func failingPulls(pods []corev1.Pod) []FailingPull {
	byImage := map[string]FailingPull{}
	for _, pod := range pods {
		for _, image := range UnpulledImages(pod) {
			if failing, name := byImage[image], pod.Namespace+"/"+pod.Name; !slices.Contains(failing.Pods, name) {
				byImage[image] = FailingPull{Image: image, Pods: append(failing.Pods, name), Node: cmp.Or(failing.Node, pod.Spec.NodeName)}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byImage), func(a, b FailingPull) int {
		return cmp.Or(len(b.Pods)-len(a.Pods), cmp.Compare(a.Image, b.Image))
	})
}
