//go:build bench

package fanout

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/agent"
	"example.com/registry/tests/controlplane"
)

// measureAgents runs a whole agent for each node, in this process, each with its own identity and connection.
func (c *cluster) measureAgents(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var agents sync.WaitGroup
	defer func() {
		stop()
		agents.Wait()
		c.settle(t)
	}()
	dir := t.TempDir()
	watchesBefore, memoryBefore := c.held(t)
	started := c.measure(t, "all agents start and report", func() {
		c.untilAllChanged(t, layouts(), 1, func() {
			for i := range c.nodes {
				config := c.agentConfig(t, dir, fmt.Sprint("n", i))
				agents.Go(func() { assert.NoError(t, agent.Run(ctx, config)) })
				// All writing their files at once would take the cores from the API server, which real nodes do not share.
				time.Sleep(time.Duration(10+c.routes) * time.Millisecond / 2)
			}
		})
	})
	// The operator writes too, since it publishes the in-cluster address once all have reported.
	assert.Zero(t, started.requests["PATCH registrynodes"])
	assert.LessOrEqual(t, started.requests["PATCH registrynodes/status"], 2*c.nodes, "an agent reports once, or twice if it has to retry")
	watches, memory := c.held(t)
	fmt.Printf("the API server's live memory: %.0f MB without agents, %.0f MB with them\n", memoryBefore, memory)
	for _, request := range []string{"WATCH registrynodes", "WATCH secrets"} {
		fmt.Printf("%s: %d held without agents, %d with them\n", request, watchesBefore[request], watches[request])
		// The operator's and the controller's own few come and go.
		assert.InDelta(t, c.nodes, watches[request]-watchesBefore[request], 5, request)
	}

	// The API server sends a bookmark on each watch once a minute.
	idle := c.measure(t, "idle with agents", func() { time.Sleep(time.Minute) })
	assert.Empty(t, idle.writes(), "idle agents cost no write")
	assert.Zero(t, idle.requests["LIST registrynodes"]+idle.requests["GET registrynodes"], "idle agents cost no read")

	edit := c.measure(t, "a route changes, until all agents have reported it", func() {
		c.untilAllChanged(t, layouts(), 2, func() { c.editRoute(t) })
	})
	assert.Equal(t, c.nodes, edit.requests["PATCH registrynodes"])
	assert.LessOrEqual(t, edit.requests["PATCH registrynodes/status"], 2*c.nodes, "an agent reports once, or twice if it has to retry")

	if c.routes > 8 {
		password := c.measure(t, "a route's password changes", func() {
			passed := c.relay.bytes.Load()
			c.patchRoute(t, "r8", `{"auth":{"password":"another"}}`)
			require.Eventually(t, func() bool { return c.relay.bytes.Load()-passed > int64(c.nodes)*2000 }, longestChange, 10*time.Millisecond)
		})
		assert.Zero(t, password.requests["PATCH registrynodes"]+password.requests["PATCH registrynodes/status"], "only the Secret changes")
	}
}

func (c *cluster) agentConfig(t *testing.T, parent, node string) agent.Config {
	dir := filepath.Join(parent, node)
	identity := c.Node(node)
	identity.Host = "https://" + c.relay.address
	require.NoError(t, controlplane.WriteKubeconfig(dir+"/kubeconfig", identity))
	config := agent.Config{Logger: slog.New(slog.DiscardHandler)}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	require.NoError(t, flags.Parse([]string{
		// At the default a thousand agents would spend this machine on checking their files. Each still does so while idle.
		"--resync=50s",
		"--node-name=" + node, "--deckhouse=false", "--listen-address=" + c.subnet.Address(2, 0), "--metrics-address=" + c.subnet.Address(2, 0),
		"--containerd-registry-dir=" + dir + "/hosts", "--pki-dir=" + dir + "/pki", "--trust-dir=" + dir + "/trust", "--store-path=" + dir + "/store",
		"--metrics-textfile=" + dir + "/textfile/agent.prom", "--layout-cache=" + dir + "/state/layout.json",
		"--bootstrap-layout=" + dir + "/bootstrap.json", "--kubeconfig=" + dir + "/kubeconfig", "--kubelet-certificate=" + dir + "/kubelet.pem",
	}))
	return config
}

// relay passes connections on to the API server, and counts their bytes.
type relay struct {
	address string
	bytes   atomic.Int64
}

func startRelay(t *testing.T, server string) *relay {
	// The server's certificate names only its own address.
	host, _, err := net.SplitHostPort(server)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if target, err := net.Dial("tcp", server); err != nil {
				_ = client.Close()
			} else {
				go r.pass(target, client)
				go r.pass(client, target)
			}
		}
	}()
	return r
}

func (r *relay) pass(to, from net.Conn) {
	// Either side may hang up.
	_, _ = io.Copy(to, io.TeeReader(from, r))
	_ = to.Close()
}

func (r *relay) Write(passed []byte) (int, error) {
	r.bytes.Add(int64(len(passed)))
	return len(passed), nil
}
