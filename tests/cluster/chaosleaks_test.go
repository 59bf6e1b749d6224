//go:build cluster

package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
)

const (
	// leakAllowance covers idle connections and requests in flight.
	leakAllowance         = 30
	controllerMetricsPort = 4288
)

// usage has the descriptors and goroutines of each program, on the node where it has the most. Roles move between
// nodes, so one node's counts do not compare over time.
type usage map[string]int

func (u usage) raise(name string, count int) { u[name] = max(u[name], count) }

func (u usage) beside(later usage) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(u)) {
		pairs = append(pairs, fmt.Sprintf("%s %d/%d", name, u[name], later[name]))
	}
	return strings.Join(pairs, ", ")
}

// program says where to read what one of the module's programs uses.
type program struct {
	name string
	// pod is empty for the agent, whose pod is named after its node.
	pod string
	// goroutines is a metric at metricsPort and path, if the program has one.
	goroutines, path string
	metricsPort      int
	// pullPort's connections are not counted. containerd leaves those of each pull open for 30 s.
	pullPort int
}

func (s *storm) usage(ctx context.Context) (usage, error) {
	counts := usage{}
	for _, p := range []program{
		{"agent", "", "d8_registry_agent_goroutines", "/metrics", platform.AgentMetricsPort, platform.AgentPort},
		{"replica", platform.StoreWorkload, "go_goroutines", "/metrics", platform.StoreMetricsPort, platform.StoreReadPort},
		{"controller", platform.ControllerWorkload, "go_goroutines", "/metrics/queues", controllerMetricsPort, 0},
		{"operator", platform.OperatorWorkload, "go_goroutines", "/metrics/queues", platform.OperatorMetricsPort, 0},
		{name: "installer", pod: platform.InstallerWorkload},
	} {
		for _, node := range s.Nodes() {
			if err := counts.add(ctx, node, p); err != nil && !errors.Is(err, cluster.ErrNoContainer) {
				return nil, err
			}
		}
		if counts[p.name+" descriptors"] == 0 || p.goroutines != "" && counts[p.name+" goroutines"] == 0 {
			return nil, fmt.Errorf("no %s reports what it uses", p.name)
		}
	}
	return counts, nil
}

func (u usage) add(ctx context.Context, node *cluster.Node, p program) error {
	descriptors, err := node.Descriptors(ctx, cmp.Or(p.pod, agentOf(node)))
	if err != nil {
		return err
	}
	clients := 0
	if p.pullPort != 0 {
		if clients, err = node.Clients(ctx, p.pullPort); err != nil {
			return err
		}
	}
	u.raise(p.name+" descriptors", descriptors-clients)
	if p.goroutines == "" {
		return nil
	}
	metrics, err := node.Scrape(ctx, p.metricsPort, p.path)
	u.raise(p.name+" goroutines", metrics.Sum(p.goroutines)-clients)
	return err
}

// usageBounded passes when no program uses much more than before the first fault.
func (s *storm) usageBounded(ctx context.Context) error {
	now, err := s.usage(ctx)
	for name, count := range now {
		if count > s.firstUsage[name]+leakAllowance {
			return fmt.Errorf("a leak; at first and now: %s", s.firstUsage.beside(now))
		}
	}
	for name, count := range now {
		s.peakUsage.raise(name, count)
	}
	return err
}

// noUploadLeaked allows for the uploads that the pusher gave up on, which a replica keeps for ten minutes.
func (s *storm) noUploadLeaked(context.Context) error {
	var staged int64
	for _, master := range s.masters() {
		entries, err := os.ReadDir(filepath.Join(storeOf(master), "store/staging"))
		if err != nil {
			return err
		}
		staged += int64(len(entries))
	}
	if unfinished := s.pusher.unfinished.Load(); staged > unfinished {
		return fmt.Errorf("%d files are staged, and the pusher left only %d uploads unfinished", staged, unfinished)
	}
	return nil
}
