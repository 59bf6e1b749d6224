//go:build cluster

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

// leakCheckEvery is in faults. A check at the end alone would miss what a restart has since cleared.
const leakCheckEvery = 10

// storm is a site under a schedule of faults.
type storm struct {
	*site
	// traffic is not the site's load, whose first failure would end the run.
	traffic *load
	pusher  *pusher
	// lastFetched is what the present air gap had to fetch before it could open.
	lastFetched fixture.Bundle

	// The rest is for the summary.
	began                    time.Time
	kinds                    map[chaos.Kind]int
	ran, paired, inGap, inGC int
	failedFaults             []string
	failedPulls              map[*cluster.Node]int
	firstUsage, peakUsage    usage
}

// weather takes a site with full replicas through a schedule, and leaves it in an air gap. A failed fault fails the
// test and the run goes on; only a cluster that does not recover ends it.
func (s *site) weather(t *testing.T, seed uint64, faults int) {
	storm := newStorm(t, s)
	defer func() { t.Log(storm.summary(seed)) }()
	for i, fault := range chaos.Schedule(seed, faults) {
		name, converged := fmt.Sprintf("%03d:%s", i+1, fault), true
		passed := t.Run(name, func(t *testing.T) {
			defer storm.reportFailedPulls(t)
			converged = false
			storm.suffer(t, fault)
			storm.converge(t)
			converged = true
			if storm.ran%leakCheckEvery == 0 {
				storm.await(t, storm.usageBounded)
			}
		})
		if !passed {
			storm.failedFaults = append(storm.failedFaults, name)
			t.Logf("replay with: make chaos SEED=%d FAULTS=%d", seed, i+1)
		}
		if !converged {
			storm.leaveAirGap(t)
			storm.request(t, storm.managed(true))
			storm.converge(t)
		}
	}
	assert.NotZero(t, storm.ran, "no fault was selected")
	storm.endAirGapped(t)
	storm.await(t, storm.usageBounded)
	storm.await(t, storm.noUploadLeaked)
}

func newStorm(t *testing.T, base *site) *storm {
	s := &storm{site: base, traffic: &load{site: base}, began: time.Now(), kinds: map[chaos.Kind]int{}, failedPulls: map[*cluster.Node]int{}}
	require.NoError(t, bundleOf(s.release).Upload(t.Context(), s.second.Target()))
	s.mirror = s.newUpstream(t, "mirror", "/copy", fixture.Basic)
	if !s.airGapped() {
		s.withCache(t)
	}
	s.traffic.use(t, names{inCluster: true, upstream: s.home.Target().Address})
	s.resumeTraffic()
	t.Cleanup(func() { s.traffic.stop(s.Nodes()...) })
	s.pusher = startPusher(t, base)
	s.traffic.round(t)
	s.await(t, func(ctx context.Context) (err error) {
		s.firstUsage, err = s.usage(ctx)
		return err
	})
	s.peakUsage = usage{}
	return s
}

// resumeTraffic starts pods on the worker alone, which leaves the CPU to the faults.
func (s *storm) resumeTraffic() {
	for _, node := range s.running() {
		s.traffic.run(node, false)
		if !node.Master {
			s.traffic.startPods(node)
		}
	}
}

func (s *storm) suffer(t *testing.T, fault chaos.Fault) {
	s.ran++
	s.kinds[fault.Kind]++
	leader := s.leader(t)
	t.Log(time.Now().Format(time.TimeOnly), "the leader is", leader.Name)
	if s.airGapped() && (fault.Kind.OfUpstream() || fault.Change == chaos.EarlyAirGap) {
		s.leaveAirGap(t)
		s.withCache(t)
	}
	if s.airGapped() && (fault.Change == chaos.AirGap || fault.Change == chaos.Collect) {
		s.inGap++
	}
	finishChange := s.change(t, fault.Change)
	if fault.Kind.OfUpstream() {
		s.pullCold(t, fault, leader)
	} else {
		s.hold(t, fault, leader, func() {})
	}
	finishChange()
}

// hold keeps a fault and its companion up for their time, and for as long as meanwhile takes. It heals them even if
// the test fails.
func (s *storm) hold(t *testing.T, fault chaos.Fault, leader *cluster.Node, meanwhile func()) {
	var node *cluster.Node
	if fault.Node == chaos.Leader {
		node = leader
	} else if fault.Node != "" {
		node = s.node(fault.Node)
	}
	defer s.inject(t, fault.Kind, node)()
	if fault.Also != "" {
		s.paired++
		others := slices.DeleteFunc(append([]*cluster.Node{leader}, s.masters()...), func(master *cluster.Node) bool { return master == node })
		defer s.inject(t, fault.Also, others[0])()
	}
	held := time.After(fault.Hold)
	meanwhile()
	// A frozen agent holds its node's pulls up until it is thawed or replaced.
	if fault.Kind != chaos.FreezeAgent {
		s.traffic.rush()
	}
	<-held
}

func (s *storm) summary(seed uint64) string {
	var kinds []string
	for _, kind := range chaos.Kinds() {
		if s.kinds[kind] > 0 {
			kinds = append(kinds, fmt.Sprint(kind, " ", s.kinds[kind]))
		}
	}
	failedPulls := 0
	for _, count := range s.failedPulls {
		failedPulls += count
	}
	return fmt.Sprintf(`summary of seed %d, after %s
faults:              %d (%d with a second fault, %d in an air gap, %d in a collection)
by kind:             %s
failed faults:       %d %s
pulls:               %d
failed pulls:        %d
pod starts:          %d
acknowledged pushes: %d
first and peak use:  %s`,
		seed, time.Since(s.began).Round(time.Second), s.ran, s.paired, s.inGap, s.inGC, strings.Join(kinds, ", "),
		len(s.failedFaults), strings.Join(s.failedFaults, " "), s.traffic.pulls.Load(), failedPulls, s.traffic.pods.Load(),
		len(s.pusher.acknowledged()), s.firstUsage.beside(s.peakUsage))
}
