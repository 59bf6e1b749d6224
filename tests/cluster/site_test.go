//go:build cluster

package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

// site is a cluster with its administrator, its upstream and its workloads.
type site struct {
	*cluster.Cluster
	content
	api  client.Client
	load *load

	// The nodes trust both upstreams. Home names their sandbox image.
	home, second *fixture.Upstream
	// mirror, if set, is the mirror of either.
	mirror *fixture.Upstream
	// upstream and settings are what the administrator last asked for.
	upstream *fixture.Upstream
	settings settings
	// secrets are the passwords that no log may hold.
	secrets []string
}

// settings are those of the ModuleConfig.
type settings struct {
	Mode    v1alpha1.Mode    `json:"mode"`
	Primary v1alpha1.Primary `json:"primary,omitzero"`
	Storage struct {
		v1alpha1.StorageConfig
		NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	} `json:"storage,omitzero"`
}

// pullSecretAccess closes a race of Kubernetes' own. On a busy machine a kubelet can hear of a pod before the Node
// authorizer does; it is then refused the pod's pull secret, and pulls without it.
const pullSecretAccess = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pull-secrets}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [` + loadSecret + `, registry-image-pull], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pull-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pull-secrets}
subjects: [{kind: Group, name: "system:nodes"}]`

// onSite runs a test on a running cluster that knows nothing of the module yet.
func onSite(t *testing.T, masters, workers int, test func(*site)) {
	cluster.Run(t, func(dir string) { writeBuild(t, dir) }, func(c *cluster.Cluster) {
		controllerlog.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
		scheme := runtime.NewScheme()
		require.NoError(t, clientgoscheme.AddToScheme(scheme))
		require.NoError(t, v1alpha1.AddToScheme(scheme))
		api, err := client.New(c.Admin, client.Options{Scheme: scheme})
		require.NoError(t, err)
		s := &site{Cluster: c, content: readContent(t, c.Dir), api: api}
		s.home = s.newUpstream(t, "home", "/deckhouse/ee", fixture.Basic)
		s.second = s.newUpstream(t, "second", "/mirror", fixture.Bearer)
		s.upstream = s.home
		s.load = &load{site: s}
		t.Cleanup(func() { s.load.stop(s.Nodes()...) })

		require.NoError(t, c.Apply(t.Context(), pullSecretAccess))

		var group errgroup.Group
		for i := range masters + workers {
			machine := s.machine(fmt.Sprint("master-", i), true)
			if i >= masters {
				machine = s.machine(fmt.Sprint("worker-", i-masters), false)
			}
			// The two release lines of containerd pull with different code.
			machine.Containerd2 = i%2 == 1
			group.Go(func() error {
				_, err := c.AddNode(t.Context(), machine, func(node *cluster.Node) error { return s.pullSandbox(t.Context(), node) })
				return err
			})
		}
		require.NoError(t, group.Wait())
		test(s)
	})
}

// pullSandbox is what setting up a cluster does before there is a module. No other image is on the node.
func (s *site) pullSandbox(ctx context.Context, node *cluster.Node) error {
	_, err := node.Pull(ctx, node.SandboxImage, authOf(s.home))
	return err
}

func (s *site) machine(name string, master bool) cluster.Machine {
	return cluster.Machine{Name: name, Master: master, TrustedCAs: []string{s.home.CA, s.second.CA}, SandboxImage: imageAt(s.home.Target().Address, sandboxRepository)}
}

func (s *site) newUpstream(t *testing.T, name, path string, authentication fixture.Authentication) *fixture.Upstream {
	address, err := s.NewAddress(t.Context())
	require.NoError(t, err)
	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{Dir: s.Dir, Name: name, Address: address, Path: path, Authentication: authentication})
	s.secrets = append(s.secrets, upstream.Password())
	require.NoError(t, s.workloads.Upload(t.Context(), upstream.Target()))
	return upstream
}

func imageAt(registry, repository string) string { return registry + "/" + repository + ":1" }

func authOf(upstream *fixture.Upstream) *cri.AuthConfig {
	return &cri.AuthConfig{Username: upstream.Username, Password: upstream.Password()}
}

func registryOf(upstream *fixture.Upstream) v1alpha1.Registry {
	return v1alpha1.Registry{
		Address: v1alpha1.Address{Host: upstream.Host, Path: upstream.Path, CA: upstream.CA},
		Auth:    &v1alpha1.Credentials{Username: upstream.Username, Password: upstream.Password()},
	}
}

// managed returns the settings for the current upstream.
func (s *site) managed(cache bool) settings {
	wanted := settings{Mode: v1alpha1.ModeManaged, Primary: v1alpha1.Primary{Upstream: &v1alpha1.Upstream{Registry: registryOf(s.upstream)}}}
	if s.mirror != nil {
		wanted.Primary.Upstream.Mirrors = []v1alpha1.Registry{registryOf(s.mirror)}
	}
	if cache {
		wanted.Storage.StorageConfig = v1alpha1.StorageConfig{Cache: true, Source: &v1alpha1.Source{Images: s.listed()}}
	}
	return wanted
}

// listing returns the settings with the cache on and one more image in its set.
func (s *site) listing(repository string) settings {
	wanted := s.managed(true)
	wanted.Storage.Source.Images = append(wanted.Storage.Source.Images, repository+":1")
	return wanted
}

// request writes the ModuleConfig.
func (s *site) request(t *testing.T, wanted settings) {
	encoded, err := json.Marshal(wanted)
	require.NoError(t, err)
	require.NoError(t, s.Apply(t.Context(), fmt.Sprintf(`apiVersion: deckhouse.io/v1alpha1
kind: ModuleConfig
metadata: {name: registry}
spec: {enabled: true, version: 1, settings: %s}`, encoded)))
	s.settings = wanted
}

// configure writes the ModuleConfig and waits until it is in effect everywhere.
func (s *site) configure(t *testing.T, wanted settings) {
	t.Helper()
	s.request(t, wanted)
	s.await(t, s.settled)
}

func (s *site) running() []*cluster.Node {
	return slices.DeleteFunc(s.Nodes(), func(node *cluster.Node) bool { return !node.Running() })
}

func (s *site) masters() []*cluster.Node {
	return slices.DeleteFunc(s.running(), func(node *cluster.Node) bool { return !node.Master })
}

func (s *site) node(name string) *cluster.Node {
	nodes := s.Nodes()
	return nodes[slices.IndexFunc(nodes, func(node *cluster.Node) bool { return node.Name == name })]
}

// leader waits for the replicas to have one.
func (s *site) leader(t *testing.T) (leader *cluster.Node) {
	t.Helper()
	s.await(t, func(ctx context.Context) error {
		storage, err := s.storage(ctx)
		if err != nil || storage.Status.Leader == "" {
			return errors.Join(errors.New("the replicas have no leader"), err)
		}
		leader = s.node(storage.Status.Leader)
		return nil
	})
	return leader
}

// join adds a machine that has no image and gets only what the manual gives it.
func (s *site) join(t *testing.T, name string, master bool) *cluster.Node {
	machine := s.machine(name, master)
	machine.Containerd2 = master
	node, err := s.AddNode(t.Context(), machine, func(*cluster.Node) error {
		s.follow(t, "Add a node", "NODE="+name)
		return nil
	})
	require.NoError(t, err)
	return node
}
