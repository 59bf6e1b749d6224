//go:build cluster

package cluster_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

// TestLifeCycle takes three masters and a worker from no module to no module, under load. Every step sets up what it
// needs, so any of them can be picked: -run 'TestLifeCycle/(upgrade|removal)'.
func TestLifeCycle(t *testing.T) {
	t.Parallel()
	onSite(t, 3, 1, func(s *site) {
		untouched := s.markNodes(t)
		s.installUnderLoad(t)
		s.step(t, "direct", (*site).pullsDirectly)
		s.step(t, "upgrade", (*site).upgrade)
		s.step(t, "cache on", (*site).cacheOn)
		s.step(t, "replica killed mid-blob", (*site).killReplicaMidBlob)
		s.step(t, "master cut off", (*site).cutOffMaster)
		s.step(t, "API server stopped", (*site).stopAPIServer)
		s.step(t, "CA renewal", (*site).renewCA)
		s.step(t, "reboot with the upstream down", (*site).rebootPruned)
		s.step(t, "join with the upstream down and leave", (*site).joinAndLeave)
		s.step(t, "change of upstream", (*site).changeUpstream)
		s.step(t, "change of password", (*site).changePassword)
		s.step(t, "cache off and on", (*site).cacheOffAndOn)
		s.step(t, "removal", func(s *site, t *testing.T) { s.remove(t, untouched) })
		s.requireNoSecretInLogs(t)
	})
}

// installUnderLoad leaves the module on, with no cache.
func (s *site) installUnderLoad(t *testing.T) {
	s.load.use(t, names{upstream: s.upstream.Target().Address, login: authOf(s.upstream)})
	s.load.start(s.Nodes()...)
	require.NoError(t, bundleOf(s.release).Upload(t.Context(), s.upstream.Target()))
	s.follow(t, "From a registry", s.login(t)...)
	s.configure(t, s.managed(false))
	s.load.use(t, names{inCluster: true, upstream: s.upstream.Target().Address})
}

// withCache makes sure that every replica holds the workloads.
func (s *site) withCache(t *testing.T) {
	t.Helper()
	s.configure(t, s.managed(true))
	s.await(t, s.replicated)
}

// withoutUpstream stops the upstream for the rest of a step.
func (s *site) withoutUpstream(t *testing.T) {
	s.withCache(t)
	require.NoError(t, s.upstream.Stop())
	t.Cleanup(func() { require.NoError(t, s.upstream.Start(context.Background())) })
}

// blobsSent counts the blobs of the load that an upstream was asked for while action ran.
func blobsSent(t *testing.T, upstream *fixture.Upstream, action func()) (count int) {
	before, err := upstream.Requests()
	require.NoError(t, err)
	action()
	after, err := upstream.Requests()
	require.NoError(t, err)
	for _, request := range after[len(before):] {
		ofLoad := strings.Contains(request.Path, "/by-address/blobs/") || strings.Contains(request.Path, "/by-name/blobs/")
		if request.Method == http.MethodGet && ofLoad {
			count++
		}
	}
	return count
}

func (s *site) pullsDirectly(t *testing.T) {
	// Two images on each node: this is also the proof that the load fetches what it pulls.
	require.GreaterOrEqual(t, blobsSent(t, s.upstream, func() { s.load.round(t) }), 2*len(s.running()))
}

func (s *site) cacheOn(t *testing.T) {
	s.withCache(t)
	s.await(t, s.inUseHeld)
	require.Zero(t, blobsSent(t, s.upstream, func() { s.load.round(t) }), "cached blobs came from the upstream")

	pods, err := s.modulePods(t.Context())
	require.NoError(t, err)
	for _, pod := range pods {
		container := pod.Spec.Containers[0]
		require.NotEmpty(t, pod.Spec.PriorityClassName, pod.Name)
		require.Len(t, container.Resources.Requests, 2, pod.Name)
		require.NotNil(t, container.ReadinessProbe, pod.Name)
		require.NotNil(t, container.LivenessProbe, pod.Name)
		require.Equal(t, new(false), container.SecurityContext.AllowPrivilegeEscalation, pod.Name)
		require.Contains(t, fmt.Sprint(container.SecurityContext.Capabilities.Drop), "ALL", pod.Name)
	}
}

// upgrade has no cache behind the agents, so containerd has nowhere else to go while one is replaced.
// TestPushesAlone upgrades the replicas.
func (s *site) upgrade(t *testing.T) {
	worker := s.node("worker-0")
	agent, err := worker.Container(t.Context(), agentOf(worker))
	require.NoError(t, err)
	large := s.publish(t, "in-flight", 8<<20)
	s.release = s.nextRelease(t)
	require.NoError(t, bundleOf(s.release).Upload(t.Context(), s.upstream.Target()))

	s.follow(t, "Upgrade", "VERSION="+nextVersion, "SSL_CERT_FILE="+s.upstream.CAFile)
	// The worker's agent is replaced with a blob in flight.
	stop := keepPulling(t, worker, large, 4<<20)
	s.await(t, func(ctx context.Context) error { return replaced(ctx, worker, agentOf(worker), agent) })
	stop()
	s.await(t, s.settled)
}

// keepPulling has a node pull an image over and over through a slow link, until stop is called.
func keepPulling(t *testing.T, node *cluster.Node, image string, rate int) (stop func()) {
	require.NoError(t, node.Throttle(t.Context(), rate))
	pulling, quit := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		var err error
		for err == nil && pulling.Err() == nil {
			_, err = node.Pull(t.Context(), image, nil)
			err = errors.Join(err, node.RemoveImage(t.Context(), image))
		}
		result <- err
	}()
	return func() {
		quit()
		require.NoError(t, errors.Join(node.Unthrottle(t.Context()), <-result))
	}
}

// agentOf names a node's static pod. The workload's name alone would also match the installer.
func agentOf(node *cluster.Node) string { return platform.AgentWorkload + "-" + node.Name }

// replaced passes when a pod runs another container than the given one.
func replaced(ctx context.Context, node *cluster.Node, pod, container string) error {
	current, err := node.Container(ctx, pod)
	if err == nil && current == container {
		return fmt.Errorf("%s on %s has not been replaced", pod, node.Name)
	}
	return err
}

func (s *site) changeUpstream(t *testing.T) {
	s.withCache(t)
	former := s.upstream
	s.upstream = s.second
	require.NoError(t, bundleOf(s.release).Upload(t.Context(), s.upstream.Target()))
	s.withCache(t)
	require.NoError(t, former.Stop())
	// The module's own pods still name the former upstream, so that name goes on working.
	s.load.round(t)
	s.load.use(t, names{inCluster: true, upstream: s.upstream.Target().Address})
	s.pullFresh(t, "only-on-the-second")

	requests, err := s.upstream.Requests()
	require.NoError(t, err)
	for _, request := range requests {
		_, password, _ := request.BasicAuth()
		require.NotEqual(t, former.Password(), password, "the former upstream's password went to the new one")
	}
}

// pullFresh has every node pull an image that only the upstream has.
func (s *site) pullFresh(t *testing.T, repository string) {
	image := s.publish(t, repository, 1<<10)
	for _, node := range s.running() {
		_, err := node.Pull(t.Context(), image, nil)
		require.NoError(t, err)
	}
}

// publish puts a new image on the upstream and returns its in-cluster name.
func (s *site) publish(t *testing.T, repository string, size int64) string {
	bundle := fixture.Bundle{{Repository: repository, Tag: "1", Content: fixture.Image(repository, size)}}
	require.NoError(t, bundle.Upload(t.Context(), s.upstream.Target()))
	return imageAt(platform.InClusterAddress, repository)
}

// largeImage returns the name of a new image that every replica holds.
func (s *site) largeImage(t *testing.T, repository string, size int64) string {
	image := s.publish(t, repository, size)
	s.configure(t, s.listing(repository))
	s.await(t, s.replicated)
	return image
}

func (s *site) cacheOffAndOn(t *testing.T) {
	s.withCache(t)
	s.await(t, s.inUseHeld)
	s.configure(t, s.managed(false))
	s.await(t, func(ctx context.Context) error {
		for _, node := range s.running() {
			layout, err := s.layout(ctx, node)
			if stale := layout.Status.StaleStorageDataBytes; err != nil || (stale > 0) != node.Master {
				return errors.Join(err, fmt.Errorf("%s reports %d stale bytes", node.Name, stale))
			}
		}
		return nil
	})
	s.pullsDirectly(t)

	// The load goes to the upstream until the cache is back, so the proof of reuse is an image that it leaves alone.
	before, err := s.upstream.Requests()
	require.NoError(t, err)
	s.withCache(t)
	after, err := s.upstream.Requests()
	require.NoError(t, err)
	for _, request := range after[len(before):] {
		require.NotContains(t, request.Path, standingWorkload+"/blobs/", "a stored blob was fetched again")
	}
}

// changePassword has the cache on, which bridges the moment in which the cluster knows only the old password.
func (s *site) changePassword(t *testing.T) {
	s.withCache(t)
	s.secrets = append(s.secrets, rand.Text())
	require.NoError(t, s.upstream.SetPassword(s.secrets[len(s.secrets)-1]))
	began := time.Now()
	s.request(t, s.managed(true))
	for _, node := range s.running() {
		s.await(t, func(context.Context) error { return s.holdsPassword(node) })
	}
	t.Log("the password reached every agent in", time.Since(began).Round(100*time.Millisecond))
	s.await(t, s.settled)
	s.pullFresh(t, "behind-the-new-password")
}
