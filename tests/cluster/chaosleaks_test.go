//go:build cluster

package cluster_test

import (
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

func (s *storm) usage(ctx context.Context) (usage, error) {
	counts := usage{}
	for _, program := range []struct {
		name, pod, path, goroutines string
		port                        int
	}{
		{"agent", "", "/metrics", "d8_registry_agent_goroutines", platform.AgentMetricsPort},
		{"replica", platform.StoreWorkload, "/metrics", "go_goroutines", platform.StoreMetricsPort},
		{"controller", platform.ControllerWorkload, "/metrics/queues", "go_goroutines", controllerMetricsPort},
		{"operator", platform.OperatorWorkload, "/metrics/queues", "go_goroutines", platform.OperatorMetricsPort},
		{name: "installer", pod: platform.InstallerWorkload},
	} {
		for _, node := range s.Nodes() {
			pod := program.pod
			if pod == "" {
				pod = agentOf(node)
			}
			descriptors, err := node.Descriptors(ctx, pod)
			if errors.Is(err, cluster.ErrNoContainer) {
				continue
			} else if err != nil {
				return nil, err
			}
			counts.raise(program.name+" descriptors", descriptors)
			if program.goroutines != "" {
				metrics, err := node.Scrape(ctx, program.port, program.path)
				if err != nil {
					return nil, err
				}
				counts.raise(program.name+" goroutines", metrics.Sum(program.goroutines))
			}
		}
		if counts[program.name+" descriptors"] == 0 || program.goroutines != "" && counts[program.name+" goroutines"] == 0 {
			return nil, fmt.Errorf("no %s reports what it uses", program.name)
		}
	}
	return counts, nil
}

// usageBounded passes when no program uses much more than before the first fault.
func (s *storm) usageBounded(ctx context.Context) error {
	now, err := s.usage(ctx)
	for name, count := range now {
		if count > s.firstUsage[name]+leakAllowance {
			return fmt.Errorf("%s rose from %d to %d", name, s.firstUsage[name], count)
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
