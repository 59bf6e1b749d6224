//go:build bench

package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	cri "example.com/registry/tests/puller"
	"example.com/registry/tests/tools"
)

// containerdRows time CRI's PullImage through the agent and the replicas, and straight from peers with the same files.
func (r replicas) containerdRows(t *testing.T) {
	peers := map[string]*bench.Server{distribution: distributionOn(t, r.upstream.origin.Path), zot: zotOn(t, r.upstream.origin.Path)}
	for _, program := range []tools.Program{tools.Containerd, tools.Containerd2} {
		t.Run(string(program), func(t *testing.T) {
			// A node's disk is not what differs between the contenders.
			bench.InMemory(t)
			start := func(n *agenttest.Node) *cri.Containerd {
				c := cri.Start(t, cri.Options{Program: program, Socket: n.ContainerdSocket, Config: n.ContainerdConfig, HostsDir: n.RegistryDir})
				t.Cleanup(func() { assert.Zero(t, c.Escapes.Load(), "containerd tried a registry by its name") })
				return c
			}
			n := agenttest.New(t)
			serving := []int{startAgentHop(t, n, r.layout(r.hosts()...)).pid}
			for _, run := range r.runs {
				serving = append(serving, run.PID())
			}
			n.Await("the agent routes containerd", func() bool { return n.Read(hostsFile(n)) != "" })
			contenders := []bench.Contender{r.pullBy("agent and replica", start(n), serving...)}
			for _, name := range []string{distribution, zot} {
				n := agenttest.New(t)
				n.Write(n.Root+"/ca.crt", string(peers[name].CA))
				n.Write(hostsFile(n), fmt.Sprintf("server = %[1]q\n[host.%[1]q]\nca = %q\n", "https://"+peers[name].Host, n.Root+"/ca.crt"))
				contenders = append(contenders, r.pullBy(name, start(n), peers[name].PID()))
			}
			row := bench.Row{Repeats: 3, WritesMB: 800, Contenders: contenders}
			// A second hop cannot be free. It must stay small beside containerd's own work.
			for _, figure := range []string{"1 MB: ms", "200 MB: ms"} {
				row.Targets = append(row.Targets, bench.Target{Figure: figure, Peer: distribution, Factor: 1 / 1.25}, bench.Target{Figure: figure, Peer: zot, Factor: 1 / 1.25})
			}
			bench.Compare(t, row)
		})
	}
}

func hostsFile(n *agenttest.Node) string {
	return filepath.Join(n.RegistryDir, platform.InClusterHost, "hosts.toml")
}

// pullBy also counts the CPU of the processes that serve the pull.
func (r replicas) pullBy(name string, c *cri.Containerd, serving ...int) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		sample := bench.Sample{}
		cpu := func() (sum float64) {
			for _, pid := range serving {
				sum += milliseconds(bench.CPU(t, pid))
			}
			return sum
		}
		measure := func(size string, artifact fixture.Artifact, pulls int) {
			image := platform.InClusterAddress + "/" + artifact.Repository + ":" + artifact.Tag
			var took, used []float64
			for range pulls {
				before, began := cpu(), time.Now()
				require.NoError(t, c.Pull(t.Context(), image, nil))
				took, used = append(took, milliseconds(time.Since(began))), append(used, cpu()-before)
				require.NoError(t, c.Remove(t.Context(), image))
			}
			sample[size+": ms"], sample[size+": servers' CPU ms"] = bench.Median(took), bench.Median(used)
		}
		measure("1 MB", r.small, 9)
		measure("200 MB", r.large, 1)
		return sample
	}}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
