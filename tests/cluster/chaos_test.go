//go:build cluster && chaos

package cluster_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

// quickRestarts keeps the kubelet's back-off from growing to five minutes as the kills add up.
const quickRestarts = `featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
`

// storm is a site under a schedule of faults.
type storm struct {
	*site
	// traffic is not the site's load, whose first failure would end the run.
	traffic *load
	pusher  *pusher
	// reported counts the failed pulls in each node's log that a fault was already blamed for.
	reported map[*cluster.Node]int
}

// TestChaos runs the schedule of CHAOS_SEED, CHAOS_FAULTS long. A failed pull fails its fault and the run goes on;
// a cluster that does not converge ends it.
func TestChaos(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("CHAOS_SEED"), 10, 64)
	require.NoError(t, err, "SEED must be a whole number")
	faults, err := strconv.ParseUint(os.Getenv("CHAOS_FAULTS"), 10, 16)
	require.NoError(t, err, "FAULTS must be a whole number")
	onSite(t, chaos.Masters, 1, func(base *site) {
		s := newStorm(t, base)
		before, err := s.resources(t.Context())
		require.NoError(t, err)
		s.pusher = startPusher(t, base)
		ran := 0
		for i, fault := range chaos.Schedule(seed, int(faults)) {
			converged := true
			t.Run(fmt.Sprintf("%03d:%s", i+1, fault), func(t *testing.T) {
				defer s.reportFailedPulls(t)
				ran, converged = ran+1, false
				s.suffer(t, fault)
				converged = true
			})
			require.True(t, converged, "replay with: make chaos SEED=%d FAULTS=%d", seed, i+1)
		}
		require.NotZero(t, ran, "no fault was selected")
		s.pusher.stop()
		s.endAirGapped(t)
		s.await(t, func(ctx context.Context) error { return s.nothingLeaked(ctx, t, before) })
		s.requireNoSecretInLogs(t)
		t.Logf("seed %d: %d faults, %d pulls, %d pod starts, %d acknowledged pushes",
			seed, ran, s.traffic.pulls.Load(), s.traffic.pods.Load(), len(s.pusher.acknowledged()))
	})
}

func newStorm(t *testing.T, base *site) *storm {
	s := &storm{site: base, traffic: &load{site: base}, reported: map[*cluster.Node]int{}}
	var nodes errgroup.Group
	for _, node := range s.Nodes() {
		nodes.Go(func() error { return refit(t.Context(), node) })
	}
	require.NoError(t, nodes.Wait())
	require.NoError(t, bundleOf(s.release).Upload(t.Context(), s.second.Target()))
	s.follow(t, "From the seed archive, through a registry", s.login(t)...)
	s.withCache(t)
	s.await(t, s.inUseHeld)
	s.traffic.use(t, names{inCluster: true, upstream: s.home.Target().Address})
	for _, node := range s.Nodes() {
		s.startTraffic(node)
	}
	t.Cleanup(func() { s.traffic.stop(s.Nodes()...) })
	s.traffic.round(t)
	return s
}

// refit gives a node quick restarts, and a filesystem of its own for the store.
func refit(ctx context.Context, node *cluster.Node) error {
	const path = "/var/lib/kubelet/config.yaml"
	config, err := os.ReadFile(node.Path(path))
	if err != nil {
		return err
	}
	return errors.Join(
		node.PowerOff(ctx),
		node.WriteFile(path, string(config)+quickRestarts, 0o644),
		syscall.Mount("tmpfs", node.Path(storeDisk), "tmpfs", 0, fmt.Sprint("mode=755,size=", storeDiskSize)),
		node.Boot(ctx, nil),
	)
}

// startTraffic starts pods on the worker alone, which leaves the CPU to the faults.
func (s *storm) startTraffic(node *cluster.Node) {
	s.traffic.run(node, false)
	if !node.Master {
		s.traffic.startPods(node)
	}
}

func (s *storm) suffer(t *testing.T, fault chaos.Fault) {
	var node *cluster.Node
	if fault.Node == chaos.Leader {
		node = s.leader(t)
		t.Log("the leader is", node.Name)
	} else if fault.Node != "" {
		node = s.node(fault.Node)
	}
	finishChange := s.change(t, fault.Change)
	heal := s.inject(t, fault.Kind, node)
	held := time.After(fault.Hold)
	// A frozen agent holds its node's pulls up until it is thawed or replaced.
	if fault.Kind != chaos.FreezeAgent {
		s.traffic.rush()
	}
	<-held
	heal()
	finishChange()

	pushed := s.pusher.acknowledged()
	s.await(t, s.settled)
	s.await(t, s.replicated)
	s.await(t, s.inUseHeld)
	s.await(t, func(context.Context) error {
		if len(s.pusher.acknowledged()) == len(pushed) {
			return errors.Join(errors.New("no push has succeeded since the fault"), s.pusher.lastError())
		}
		return s.everyMasterHas(pushed)
	})
	s.traffic.rush()
}

// change asks for a change, and returns what waits for it to take effect.
func (s *storm) change(t *testing.T, change chaos.Change) (finish func()) {
	switch change {
	case chaos.ListImage:
		repository := "listed/" + strings.ToLower(rand.Text())
		image := fixture.Bundle{{Repository: repository, Tag: "1", Content: fixture.Image(repository, 1<<20)}}
		require.NoError(t, image.Upload(t.Context(), s.upstream.Target()))
		wanted := s.managed(true)
		wanted.Storage.Source.Images = append(wanted.Storage.Source.Images, repository+":1")
		s.request(t, wanted)
		return func() { s.await(t, func(context.Context) error { return s.everyMasterHas(image) }) }
	case chaos.EarlyAirGap:
		wanted := s.managed(true)
		wanted.Primary.Upstream = nil
		wanted.Storage.Source.Images = append(wanted.Storage.Source.Images, "nowhere:1")
		s.request(t, wanted)
		return func() {
			s.await(t, s.airGapRequested(true))
			s.traffic.rush()
			s.requireUpstreamKept(t)
			s.request(t, s.managed(true))
			s.await(t, s.airGapRequested(false))
		}
	case chaos.ChangePassword:
		s.secrets = append(s.secrets, rand.Text())
		require.NoError(t, s.upstream.SetPassword(s.secrets[len(s.secrets)-1]))
	case chaos.ChangeUpstream:
		s.upstream = map[*fixture.Upstream]*fixture.Upstream{s.home: s.second, s.second: s.home}[s.upstream]
	}
	s.request(t, s.managed(true))
	return func() {
		for _, node := range s.Nodes() {
			s.await(t, func(context.Context) error { return s.holdsPassword(node) })
		}
	}
}

func (s *storm) airGapRequested(wanted bool) func(context.Context) error {
	return func(ctx context.Context) error {
		storage, err := s.storage(ctx)
		if err == nil && storage.Spec.AirGapRequested != wanted {
			return fmt.Errorf("airGapRequested is not %t", wanted)
		}
		return err
	}
}

// requireUpstreamKept needs no watch: an upstream that was dropped stays so until the settings name it again.
func (s *storm) requireUpstreamKept(t *testing.T) {
	storage, err := s.storage(t.Context())
	require.NoError(t, err)
	require.NotNil(t, storage.Spec.Upstream, "the store lost its upstream early")
	require.False(t, storage.Status.SafeToDropUpstream)
	for _, node := range s.Nodes() {
		layout, err := s.layout(t.Context(), node)
		require.NoError(t, err)
		require.NotNil(t, layout.Spec.Backend(v1alpha1.BackendUpstream), "%s lost its upstream early", node.Name)
	}
}

// reportFailedPulls fails the test for each pull that has failed since the last call.
func (s *storm) reportFailedPulls(t *testing.T) {
	s.traffic.mu.Lock()
	failures := s.traffic.failures
	s.traffic.failures = nil
	s.traffic.mu.Unlock()
	if len(failures) > 0 {
		t.Errorf("%d rounds of pulls failed, first at %v", len(failures), failures[0])
	}
	for _, node := range s.Nodes() {
		failed, err := node.FailedPulls()
		require.NoError(t, err)
		failed = slices.DeleteFunc(failed, func(line string) bool { return strings.Contains(line, liedAbout) })
		if fresh := failed[s.reported[node]:]; len(fresh) > 0 {
			t.Errorf("containerd failed %d pulls on %s, first: %s", len(fresh), node.Name, fresh[0])
		}
		s.reported[node] = len(failed)
	}
}
