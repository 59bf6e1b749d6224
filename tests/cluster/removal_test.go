//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
)

// nodeFiles maps each path under a node's /etc and /opt to its content. The store is left out, since it stays.
type nodeFiles map[string]string

// markNodes gives each node a hosts.toml of its administrator's, and returns the files of each.
func (s *site) markNodes(t *testing.T) map[*cluster.Node]nodeFiles {
	files := map[*cluster.Node]nodeFiles{}
	for _, node := range s.Nodes() {
		require.NoError(t, node.WriteFile("/etc/containerd/certs.d/own.test/hosts.toml", "server = \"https://own.test\"\n", 0o644))
		files[node] = filesOf(t, node)
	}
	return files
}

func filesOf(t *testing.T, node *cluster.Node) nodeFiles {
	files := nodeFiles{}
	for _, top := range []string{"/etc", "/opt", "/var/lib/deckhouse"} {
		require.NoError(t, walkFiles(node.Path(top), func(path string, content []byte) {
			if path = strings.TrimPrefix(path, node.Path("/")); !strings.HasPrefix(path, platform.StorePath+"/") {
				files[path] = string(content)
			}
		}))
	}
	return files
}

// remove checks the nodes as soon as the mode Unmanaged is in effect. TestManualWalk uninstalls a module that is on.
func (s *site) remove(t *testing.T, untouched map[*cluster.Node]nodeFiles) {
	ctx := t.Context()
	s.withCache(t)
	holder := s.deploy(t, corev1.NamespaceDefault, imageAt(platform.InClusterAddress, standingWorkload))
	s.request(t, settings{Mode: v1alpha1.ModeUnmanaged})
	s.await(t, func(ctx context.Context) error {
		message, err := s.shell(ctx, "kubectl get moduleconfig registry -o jsonpath={.status.message}")
		if err == nil && !strings.Contains(message, holder.Name) {
			return fmt.Errorf("the ModuleConfig does not name the workload that it waits for: %q", message)
		}
		return err
	})
	s.load.round(t)

	s.load.use(t, names{upstream: s.upstream.Target().Address, login: authOf(s.upstream)})
	require.NoError(t, s.api.Delete(ctx, holder))
	s.await(t, s.onlyOperatorLeft)
	s.load.round(t)
	for node, files := range untouched {
		if node.Running() {
			require.Equal(t, files, filesOf(t, node), node.Name)
		}
	}
	for _, node := range s.running() {
		pinned, err := node.Ctr(ctx, "images", "list", "--quiet", cluster.PinnedFilter)
		require.NoError(t, err)
		require.NotContains(t, pinned, "/registry-", "%s can never collect the module's images", node.Name)
		leases, err := node.Ctr(ctx, "leases", "list")
		require.NoError(t, err)
		require.NotContains(t, leases, "registry.deckhouse.io/", node.Name)
	}
	for _, master := range s.masters() {
		require.NoError(t, holds(master, s.workloads[0]), "the store's data must stay")
	}

	s.follow(t, "Uninstall")
	s.await(t, s.nothingLeft)
}

func (s *site) onlyOperatorLeft(ctx context.Context) error {
	pods, err := s.modulePods(ctx)
	if err != nil {
		return err
	}
	var left []string
	for _, pod := range pods {
		left = append(left, workloadOf(pod))
	}
	if !slices.Equal(left, []string{platform.OperatorWorkload}) {
		return fmt.Errorf("the module's pods are %v", left)
	}
	return nil
}

// deploy makes a Deployment that runs an image.
func (s *site) deploy(t *testing.T, namespace, image string) *appsv1.Deployment {
	labels := map[string]string{"app": standingWorkload}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: standingWorkload},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podOf(image)},
		},
	}
	require.NoError(t, s.api.Create(t.Context(), deployment))
	return deployment
}

func (s *site) nothingLeft(ctx context.Context) error {
	left, err := s.shell(ctx, `kubectl get -o name moduleconfigs,rcfg,rnode,rstor,rop
kubectl get -o name clusterroles,clusterrolebindings -l module=registry
kubectl get -o name -n kube-system pods
kubectl get -o name -n d8-system all,secrets,configmaps,leases,roles,rolebindings,serviceaccounts,endpointslices |
  grep -vx -e configmap/kube-root-ca.crt -e serviceaccount/default || true`)
	if err == nil && left != "" {
		return fmt.Errorf("left in the cluster: %v", strings.Fields(left))
	}
	return err
}

func (s *site) requireNoSecretInLogs(t *testing.T) {
	logs := 0
	require.NoError(t, walkFiles(filepath.Join(s.Logs, "pods"), func(path string, content []byte) {
		logs++
		for _, secret := range s.secrets {
			require.False(t, holdsSecret(content, secret), "%s holds a password", path)
		}
	}))
	require.NotZero(t, logs)
}
