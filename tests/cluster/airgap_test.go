//go:build cluster

package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/testca"
)

// The short schedule has what no other step does: a flipped bit, a full disk, a lie and a stall.
const shortSeed, shortFaults = 24683, 5

// TestAirGap lets go of the upstream that the module's own images came from. Its steps build on each other.
func TestAirGap(t *testing.T) {
	t.Parallel()
	onSite(t, 3, 1, func(s *site) {
		s.follow(t, "From the seed archive, through a registry", s.login(t)...)
		s.step(t, "pass-through", (*site).passThrough)
		s.step(t, "fill and drop the upstream", (*site).dropUpstream)
		s.step(t, "leader killed and wiped", (*site).wipeLeader)
		s.step(t, "seeded faults", func(s *site, t *testing.T) {
			s.load.stop(s.Nodes()...)
			s.weather(t, shortSeed, shortFaults)
			s.load.start(s.Nodes()...)
		})
		s.step(t, "a node joins", func(s *site, t *testing.T) {
			s.load.start(s.join(t, "worker-1", false))
			s.await(t, s.settled)
		})
		s.step(t, "agents frozen", (*site).freezeAgents)
		s.requireNoSecretInLogs(t)
	})
}

func (s *site) passThrough(t *testing.T) {
	wanted := s.managed(true)
	wanted.Storage.Source = nil
	s.configure(t, wanted)
	s.load.use(t, names{inCluster: true, upstream: s.upstream.Target().Address})
	s.load.start(s.Nodes()...)
}

func (s *site) dropUpstream(t *testing.T) {
	// A workload of the platform that names the upstream holds the gate.
	holder := s.deploy(t, metav1.NamespaceSystem, imageAt(s.upstream.Target().Address, standingWorkload))
	wanted := s.managed(true)
	wanted.Primary.Upstream = nil
	s.request(t, wanted)
	s.await(t, s.replicated)
	s.await(t, func(ctx context.Context) error {
		storage, err := s.storage(ctx)
		if err != nil {
			return err
		}
		if references := storage.Status.UpstreamReferences; !storage.Spec.AirGapRequested || references == nil || *references == 0 {
			return errors.New("the workload is not counted as a reference to the upstream")
		}
		require.False(t, storage.Status.SafeToDropUpstream)
		require.NotNil(t, storage.Spec.Upstream)
		return nil
	})
	require.NoError(t, s.api.Delete(t.Context(), holder))

	s.await(t, s.settled)
	s.await(t, s.authoritative)
	require.NoError(t, s.upstream.Stop())
	s.load.round(t)
	s.await(t, s.inUseHeld)
}

func (s *site) authoritative(ctx context.Context) error {
	storage, err := s.storage(ctx)
	if err != nil {
		return err
	}
	config, err := s.config(ctx)
	if err != nil {
		return err
	}
	if converged := v1alpha1.FindCondition(config.Status.Conditions, v1alpha1.ConditionStorageConverged); !storage.Status.Authoritative || !converged.IsTrue() {
		return fmt.Errorf("the store is not authoritative and converged: %s", converged.Message)
	}
	return nil
}

func (s *site) wipeLeader(t *testing.T) {
	leader := s.leader(t)
	s.load.stop(leader)
	require.NoError(t, leader.PowerOff(t.Context()))
	require.NoError(t, os.RemoveAll(leader.Path(platform.StorePath)))
	s.load.round(t)
	// A slow link keeps the refill going while pods start, on that node too.
	require.NoError(t, leader.Throttle(t.Context(), 2<<20))
	require.NoError(t, leader.Boot(t.Context(), nil))
	require.Error(t, s.inUseHeld(t.Context()), "the refill is over already")
	s.load.start(leader)
	s.load.round(t)
	require.NoError(t, leader.Unthrottle(t.Context()))
	s.await(t, s.inUseHeld)
	s.await(t, s.replicated)
	s.await(t, s.settled)
}

// TestPushesAlone starts from the seed archive on a cluster whose masters are hidden, and never has an upstream.
func TestPushesAlone(t *testing.T) {
	t.Parallel()
	onSite(t, 2, 1, func(s *site) {
		require.NoError(t, s.home.Stop())
		s.mustShell(t, "kubectl label node master-0 master-1 node-role.kubernetes.io/control-plane- images=here")
		blocks := manualBlocks(t, "With no registry")
		for _, node := range s.Nodes() {
			s.mustShell(t, blocks[0], "NODE="+node.Name)
		}
		s.mustShell(t, blocks[1])
		s.step(t, "first push", (*site).firstPush)
		s.step(t, "update", (*site).updateByPush)
		s.step(t, "containerd without hosts files", (*site).joinUnprepared)
	})
}

func (s *site) firstPush(t *testing.T) {
	bundle := slices.Concat(s.workloads, bundleOf(s.release))
	wanted := settings{Mode: v1alpha1.ModeManaged}
	wanted.Storage.Cache, wanted.Storage.NodeSelector = true, map[string]string{"images": "here"}
	wanted.Storage.Source = &v1alpha1.Source{BundleRef: "first", ExpectedDigests: int32(len(bundle.Digests()))}
	s.configure(t, wanted)
	require.Error(t, s.authoritative(t.Context()), "an empty store counts as complete")

	require.NoError(t, bundle.MirrorPush(t.Context(), s.pushTarget(t)))
	s.load.use(t, names{inCluster: true})
	s.load.start(s.Nodes()...)
	s.await(t, s.authoritative)
	s.await(t, s.inUseHeld)
}

func (s *site) updateByPush(t *testing.T) {
	s.release = s.nextRelease(t)
	require.NoError(t, bundleOf(s.release).MirrorPush(t.Context(), s.pushTarget(t)))
	s.follow(t, "Upgrade", "VERSION="+nextVersion)
	s.await(t, s.settled)
	s.await(t, s.inUseHeld)
	s.await(t, s.authoritative)
}

// joinUnprepared adds a node that cannot pull at all, so it starts from what is imported.
func (s *site) joinUnprepared(t *testing.T) {
	require.NoError(t, s.release.WriteArchive(filepath.Join(s.Dir, seedFile)))
	require.NoError(t, s.home.Start(t.Context()))
	machine := s.machine("worker-1", false)
	machine.NoHostsFiles = true
	node, err := s.AddNode(t.Context(), machine, func(node *cluster.Node) error {
		s.mustShell(t, manualBlocks(t, "With no registry")[0], "NODE="+node.Name)
		return s.pullSandbox(t.Context(), node)
	})
	require.NoError(t, err)
	s.await(t, func(ctx context.Context) error {
		layout, err := s.layout(ctx, node)
		if message := v1alpha1.FindCondition(layout.Status.Conditions, v1alpha1.ConditionReconciled).Message; err == nil && !strings.Contains(message, `set config_path = "/etc/containerd/certs.d"`) {
			return fmt.Errorf("the node's status does not give the cure: %q", message)
		}
		return err
	})
}

// pushTarget does what the Ingress does: it follows the EndpointSlice and presents the client certificate.
func (s *site) pushTarget(t *testing.T) fixture.Target {
	var slice discoveryv1.EndpointSlice
	var account, identity corev1.Secret
	s.await(t, func(ctx context.Context) error {
		for name, object := range map[string]client.Object{platform.PushEndpointSlice: &slice, platform.PushSecret: &account, platform.PushClientSecret: &identity} {
			if err := s.api.Get(ctx, client.ObjectKey{Namespace: platform.Namespace, Name: name}, object); err != nil {
				return err
			}
		}
		if len(slice.Endpoints) == 0 {
			return errors.New("no leader is published")
		}
		return nil
	})
	certificate, err := tls.X509KeyPair(identity.Data[corev1.TLSCertKey], identity.Data[corev1.TLSPrivateKeyKey])
	require.NoError(t, err)
	return fixture.Target{
		Address:   net.JoinHostPort(slice.Endpoints[0].Addresses[0], fmt.Sprint(*slice.Ports[0].Port)) + "/" + platform.InClusterPath,
		Username:  string(account.Data["username"]),
		Password:  string(account.Data["password"]),
		Transport: testca.Transport(identity.Data["ca.crt"], certificate),
	}
}
