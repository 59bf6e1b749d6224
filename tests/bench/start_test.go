//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/nodepki"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

const firstRequest = "first request ms"

// starting times a program from its exec until it has served something.
func starting(name string, spec process.Spec, target fixture.Target, wanted object) bench.Contender {
	return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
		p := newPuller(t, target)
		run, err := process.Start(spec)
		require.NoError(t, err)
		t.Cleanup(run.Kill)
		for {
			if _, err = p.get(wanted.path, wanted.size); err == nil {
				break
			}
			if !run.Running() || time.Since(run.StartedAt) > process.Patience {
				t.Fatalf("%v\n%s", err, run.LogTail())
			}
			// process.Poll would take longer between tries than a start does.
			time.Sleep(time.Millisecond)
		}
		return bench.Sample{firstRequest: milliseconds(time.Since(run.StartedAt)), "CPU ms": milliseconds(bench.CPU(t, run.PID())), "peak MB": bench.PeakMB(t, run.PID())}
	}}
}

// The agent starts from a layout on its disk, as after a reboot, and passes a manifest on.
func TestAgentStart(t *testing.T) {
	ca, image := testca.New("store"), faulty.New(1, 1)
	source := faulty.ServeTLS(t, ca, image)
	row := bench.Row{Targets: []bench.Target{{Figure: firstRequest, AtMost: 1000}}}
	for _, count := range []int{256, 0} {
		var routes []string
		for i := range count {
			routes = append(routes, fmt.Sprintf(`{"match":"vendor%d.test","host":%q,"path":"/v%[1]d","ca":%[3]q}`, i, source, ca.CertPEM))
		}
		n := agenttest.New(t)
		require.NoError(t, nodepki.Dir(n.PKIDir).Renew(n.Host(), time.Now()))
		n.Write(n.BootstrapLayout, fmt.Sprintf(`{"cache":true,"backends":[{"name":"Storage","host":%q,"path":"/system/deckhouse","ca":%q}],"additionalRoutes":[%s]}`,
			source, ca.CertPEM, strings.Join(routes, ",")))
		row.Contenders = append(row.Contenders, starting(fmt.Sprint(count, " routes"),
			process.Spec{Name: "agent", Dir: t.TempDir(), Path: tools.Path(t, tools.Agent), Args: n.AgentArgs},
			fixture.Target{Address: n.ListenAddress + "/" + platform.InClusterPath, Transport: n.Client().Transport},
			object{"/manifests/" + faulty.Tag, len(image.Manifest)}))
	}
	bench.Compare(t, row)
}
