package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// oldestKubernetes is the first release in which the CRDs' validation rules are generally available.
	oldestKubernetes = "1.29"
	// oldestContainerd is the first release with the v1 CRI; all of them read hosts.toml.
	oldestContainerd = "1.6"
	// namesShown bounds a list of nodes in a message.
	namesShown = 5
)

// finding is something about the cluster that its administrator should know before installing.
type finding struct {
	fatal bool
	text  string
}

// facts is what the checks look at.
type facts struct {
	kubernetes   string
	clusterAdmin bool
	deckhouse    bool
	nodes        []corev1.Node
	// architectures are those that all images are built for. Nil means unknown.
	architectures []string
}

func (i *Installer) gatherFacts(ctx context.Context) (facts, error) {
	server, err := i.Discovery.ServerVersion()
	if err != nil {
		return facts{}, fmt.Errorf("reach the cluster: %w", err)
	}
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
	}}
	if err := i.Cluster.Create(ctx, &review); err != nil {
		return facts{}, fmt.Errorf("check permissions: %w", err)
	}
	known := facts{kubernetes: server.GitVersion, clusterAdmin: review.Status.Allowed}
	if !known.clusterAdmin {
		return known, nil
	}
	if known.deckhouse, err = i.isDeckhouse(ctx); err != nil {
		return facts{}, err
	}
	var nodes corev1.NodeList
	err = i.Cluster.List(ctx, &nodes)
	known.nodes = nodes.Items
	return known, err
}

func (i *Installer) isDeckhouse(ctx context.Context) (bool, error) {
	err := i.Cluster.Get(ctx, inNamespace("deckhouse"), &appsv1.Deployment{})
	return err == nil, client.IgnoreNotFound(err)
}

func (f facts) check() []finding {
	if !f.clusterAdmin {
		return []finding{{true, "installing takes the cluster-admin role, because the operator creates CRDs and roles"}}
	}
	var findings []finding
	if !atLeast(f.kubernetes, oldestKubernetes) {
		findings = append(findings, finding{true, fmt.Sprintf("Kubernetes %s is older than %s", f.kubernetes, oldestKubernetes)})
	}
	if f.deckhouse {
		findings = append(findings, finding{true, "Deckhouse runs this cluster, and its operator already owns ModuleConfig/registry"})
	}
	if len(f.nodes) == 0 {
		return append(findings, finding{true, "the cluster has no nodes"})
	}
	// A fault on some nodes leaves those as they are; on all of them it makes installing pointless.
	report := func(problem string, affected func(corev1.NodeSystemInfo) bool) {
		if names := f.nodeNames(func(node corev1.Node) bool { return affected(node.Status.NodeInfo) }); len(names) > 0 {
			findings = append(findings, finding{len(names) == len(f.nodes), problem + ": " + shortList(names)})
		}
	}
	report("the agent needs Linux with containerd "+oldestContainerd+" or later, which these nodes lack", func(info corev1.NodeSystemInfo) bool {
		release, containerd := strings.CutPrefix(info.ContainerRuntimeVersion, "containerd://")
		return info.OperatingSystem != "linux" || !containerd || !atLeast(release, oldestContainerd)
	})
	report("the images are not built for the architecture of these nodes", func(info corev1.NodeSystemInfo) bool {
		return f.architectures != nil && !slices.Contains(f.architectures, info.Architecture)
	})
	if len(f.nodeNames(isMaster)) == 0 {
		findings = append(findings, finding{false, "no control-plane node is visible, so the cache will need storage.nodeSelector in the settings"})
	}
	return findings
}

func (f facts) nodeNames(matches func(corev1.Node) bool) []string {
	var names []string
	for _, node := range f.nodes {
		if matches(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func isMaster(node corev1.Node) bool {
	_, master := node.Labels["node-role.kubernetes.io/control-plane"]
	return master
}

func atLeast(reported, oldest string) bool {
	parsed, err := version.ParseGeneric(reported)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(oldest))
}

func shortList(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}
