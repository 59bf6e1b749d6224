// Package agenttest gives tests a node's files in a temporary directory, and runs the agent, its
// installer and its cleaner on them inside the test's process.
package agenttest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/nodeinstall"
	"example.com/registry/lib/nodepki"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
)

// Node is one node. Every path and address in its Config is the test's own.
type Node struct {
	nodeinstall.Config
	// Root holds the node's files, and AgentArgs are the flags that point an agent at them.
	Root      string
	AgentArgs []string

	t       testing.TB
	logPath string
}

// New returns a node named node-1 on which nothing runs yet.
func New(t testing.TB) *Node {
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	// A socket's path must be shorter than those of t.TempDir can be.
	root, err := os.MkdirTemp("", "node")
	require.NoError(t, err)
	n := &Node{Root: root, t: t, logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(n.logPath)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.Log())
		}
		assert.NoError(t, errors.Join(log.Close(), os.RemoveAll(root)))
	})

	n.AgentArgs = []string{
		"--node-name=node-1", "--deckhouse=false", "--listen-address=" + subnet.Address(1, 5001), "--metrics-address=" + subnet.Address(1, 4286),
		"--containerd-registry-dir=" + root + "/hosts", "--pki-dir=" + root + "/config/pki", "--trust-dir=" + root + "/trust",
		"--store-path=" + root + "/store", "--metrics-textfile=" + root + "/textfile/agent.prom", "--layout-cache=" + root + "/state/layout.json",
		"--bootstrap-layout=" + root + "/config/bootstrap.json", "--kubeconfig=" + root + "/config/kubeconfig", "--kubelet-certificate=" + root + "/kubelet.pem",
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	n.AddFlags(flags)
	require.NoError(t, flags.Parse(append([]string{
		"--resync=50ms", "--hold=0", "--probe-address=" + subnet.Address(1, 4289), "--static-pod-dir=" + root + "/manifests",
		"--kubelet-kubeconfig=" + root + "/kubelet.conf", "--containerd-socket=" + root + "/run/containerd.sock", "--containerd-config=" + root + "/config.toml",
	}, n.AgentArgs...)))
	n.Logger = slog.New(slog.NewTextHandler(log, nil))
	return n
}

// Log returns all that the node's programs have logged.
func (n *Node) Log() string { return n.Read(n.logPath) }

// Read returns a file's text, or nothing if it does not exist.
func (n *Node) Read(path string) string {
	data, err := nodefile.Read(path)
	assert.NoError(n.t, err)
	return string(data)
}

// Write replaces a file.
func (n *Node) Write(path, text string) {
	require.NoError(n.t, nodefile.Write(path, []byte(text), 0o600))
}

// Start runs a program with the present Config until stop is called or the test ends.
func (n *Node) Start(program func(context.Context, nodeinstall.Config) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func(config nodeinstall.Config) { done <- program(ctx, config) }(n.Config)
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			assert.NoError(n.t, err)
		}
	})
	n.t.Cleanup(stop)
	return stop
}

// Agent is the agent as a program for Start.
func Agent(ctx context.Context, config nodeinstall.Config) error {
	return agent.Run(ctx, config.Config)
}

// StartAgent starts the agent and waits until it listens.
func (n *Node) StartAgent() (stop func()) {
	stop = n.Start(Agent)
	n.Await("the agent listens", func() bool { return Probe(n.MetricsAddress, "/healthz") == "200 " })
	return stop
}

// Await fails the test if a condition does not come to hold.
func (n *Node) Await(what string, holds func() bool) {
	n.t.Helper()
	require.Eventually(n.t, holds, process.Patience, 10*time.Millisecond, what)
}

// AwaitProbe waits until the installer's or the cleaner's /readyz gives an answer that contains want.
func (n *Node) AwaitProbe(want string) {
	n.t.Helper()
	n.Await("readiness says "+want, func() bool { return strings.Contains(Probe(n.ProbeAddress, "/readyz"), want) })
}

// Client trusts the node's CA as it is now.
func (n *Node) Client() *http.Client {
	return &http.Client{Transport: testca.Transport([]byte(n.Read(filepath.Join(n.PKIDir, nodepki.CAFile))))}
}

// Get asks the agent on a new connection, and returns the status and the body, or an error's text.
func (n *Node) Get(path string) string {
	client := n.Client()
	defer client.CloseIdleConnections()
	return get(client, "https://"+n.ListenAddress+path)
}

// Probe is Get for a plain HTTP listener.
func Probe(address, path string) string {
	return get(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://"+address+path)
}

func get(client *http.Client, url string) string {
	resp, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	body, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

// Upstream is a layout's backend at a host, with the path /ee. extra holds more JSON fields, each after a comma.
func Upstream(host string, ca *testca.Authority, extra string) string {
	return fmt.Sprintf(`{"name":"Upstream","host":%q,"path":"/ee","ca":%q%s}`, host, ca.CertPEM, extra)
}
