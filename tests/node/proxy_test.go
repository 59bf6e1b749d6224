//go:build integration

package node

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

func TestTheProgramUsesTheEnvironmentsProxyAndStopsOnASignal(t *testing.T) {
	n, ca, registry := agenttest.New(t), testca.New("upstream"), faulty.New(1, 1)
	forward := httptest.NewServer(faulty.Tunnel(map[string]string{"behind.test:443": faulty.ServeTLS(t, ca, registry, "behind.test")}))
	t.Cleanup(forward.Close)
	n.Write(n.BootstrapLayout, fmt.Sprintf(`{"backends":[%s]}`, agenttest.Upstream("behind.test", ca, "")))
	run, err := process.Start(process.Spec{
		Name: "agent", Dir: t.TempDir(), Path: tools.Path(t, tools.Agent), Args: n.AgentArgs, Env: []string{"HTTPS_PROXY=" + forward.URL},
	})
	require.NoError(t, err)
	t.Cleanup(run.Kill)
	n.Await("the agent is ready", func() bool { return strings.HasPrefix(agenttest.Probe(n.MetricsAddress, "/readyz"), "200") })

	assert.Equal(t, "200 "+string(registry.Manifest), n.Get(manifestPath))
	run.Stop(process.Patience)
	assert.Zero(t, run.ExitCode())
}
