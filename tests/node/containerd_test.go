//go:build integration

package node

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/puller"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

const layerSize = 2 << 20

func upload(t *testing.T, up *fixture.Upstream, path string, repositories ...string) {
	target := up.Target()
	target.Address = up.Host + path
	for _, repository := range repositories {
		require.NoError(t, fixture.Bundle{{Repository: repository, Tag: "v1", Content: fixture.Image(repository, layerSize)}}.Upload(t.Context(), target))
	}
}

func endpointOf(up *fixture.Upstream) string {
	return fmt.Sprintf(`"host":%q,"path":%q,"ca":%q,"auth":{"username":%q,"password":%q}`, up.Host, up.Path, up.CA, up.Username, up.Password())
}

// front stands before an upstream as a replica would, and misbehaves on request.
func front(t *testing.T, up *fixture.Upstream) (registry *faulty.Registry, set func(faulty.Fault), endpoint string) {
	ca := testca.New("store")
	forward := &httputil.ReverseProxy{Transport: testca.Transport([]byte(up.CA)), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "https", Host: up.Host})
		r.Out.URL.Path = strings.Replace(r.Out.URL.Path, "/"+platform.InClusterPath, up.Path, 1)
		r.Out.SetBasicAuth(up.Username, up.Password())
	}}
	registry = faulty.New(1, 1)
	set = func(fault faulty.Fault) {
		registry.Set(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { fault(w, r, forward) })
	}
	set(faulty.Basic("ro", "read"))
	return registry, set, fmt.Sprintf(`"host":%q,"path":"/system/deckhouse","ca":%q,"auth":{"username":"ro","password":"read"}`, faulty.ServeTLS(t, ca, registry), ca.CertPEM)
}

func onEachContainerd(t *testing.T, test func(*testing.T, tools.Program)) {
	for _, program := range []tools.Program{tools.Containerd, tools.Containerd2} {
		t.Run(string(program), func(t *testing.T) { test(t, program) })
	}
}

func startContainerd(t *testing.T, program tools.Program, n *agenttest.Node) (pull func(image string, secret *cri.AuthConfig) error) {
	c := puller.Start(t, puller.Options{Program: program, Socket: n.ContainerdSocket, Config: n.ContainerdConfig, HostsDir: n.RegistryDir})
	t.Cleanup(func() {
		assert.Zero(t, c.Escapes.Load(), "containerd tried a registry by its name")
		assert.NotContains(t, n.Read(c.Log), "failed to decode hosts.toml")
	})
	return func(image string, secret *cri.AuthConfig) error {
		return errors.Join(c.Pull(t.Context(), image, secret), c.Remove(t.Context(), image))
	}
}

func TestContainerdPullsThroughFaultsAndPastADeadAgent(t *testing.T) {
	onEachContainerd(t, pullThroughFaults)
}

func pullThroughFaults(t *testing.T, program tools.Program) {
	n, up := agenttest.New(t), fixture.NewUpstream(t, fixture.UpstreamOptions{})
	upload(t, up, up.Path, "app")
	replica, set, endpoint := front(t, up)
	n.Write(n.BootstrapLayout, `{"backends":[{"name":"Storage",`+endpoint+`},{"name":"Upstream",`+endpointOf(up)+`}],
		"additionalRoutes":[{"match":"vendor.test:8443",`+endpointOf(up)+`}]}`)
	pull, image := startContainerd(t, program, n), platform.InClusterAddress+"/app:v1"

	for name, fault := range map[string]faulty.Fault{
		"cut mid-blob": faulty.Cut(layerSize / 2), "silent": faulty.Silent, "web page": faulty.Portal, "wrong password": faulty.Basic("ro", "other"),
	} {
		// A new agent knows nothing of the last fault, and so asks the replica first.
		stop, asked := n.StartAgent(), len(replica.Requests(""))
		set(fault)
		require.NoError(t, pull(image, nil), name)
		assert.Greater(t, len(replica.Requests("")), asked, name)
		assert.Empty(t, replica.Requests("ns="), "%s: containerd had to go past the agent", name)
		stop()
	}

	set(faulty.Basic("ro", "read"))
	require.NoError(t, pull(image, nil), "the replica is next in hosts.toml")
	assert.NotEmpty(t, replica.Requests("ns="))
	require.ErrorContains(t, pull("vendor.test:8443/app:v1", nil), "connection refused")
	require.NoError(t, pull(up.Host+up.Path+"/app:v1", &cri.AuthConfig{Username: up.Username, Password: up.Password()}))
	n.StartAgent()
	require.NoError(t, pull("vendor.test:8443/app:v1", nil))
	require.ErrorContains(t, pull("vendor.test:8443/absent:v1", nil), "not found")
}

func TestAFormerUpstreamIsOnlyAskedForWhatIsNotPrimary(t *testing.T) {
	onEachContainerd(t, pullByAFormerName)
}

func pullByAFormerName(t *testing.T, program tools.Program) {
	n, up := agenttest.New(t), fixture.NewUpstream(t, fixture.UpstreamOptions{})
	former := fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	upload(t, up, up.Path, "app")
	upload(t, former, "/team", "private")
	uploads, err := former.Requests()
	require.NoError(t, err)
	_, _, endpoint := front(t, up)
	n.Write(n.BootstrapLayout, fmt.Sprintf(`{"backends":[{"name":"Storage",%s,"mirrors":[{"host":%q,"path":"/old","ca":%q}]}]}`, endpoint, former.Host, former.CA))
	pull, stop := startContainerd(t, program, n), n.StartAgent()

	require.NoError(t, pull(former.Host+"/old/app:v1", nil))
	require.ErrorContains(t, pull(former.Host+"/old/absent:v1", nil), "not found")
	stop()
	require.Error(t, pull(former.Host+"/old/absent:v1", nil))
	requests, err := former.Requests()
	require.NoError(t, err)
	assert.Len(t, requests, len(uploads))

	n.StartAgent()
	require.Error(t, pull(former.Host+"/team/private:v1", nil))
	require.NoError(t, pull(former.Host+"/team/private:v1", &cri.AuthConfig{Username: former.Username, Password: former.Password()}))
}

func TestARouteTakesAPodsSecretAndLeavesARegistryThatLies(t *testing.T) {
	onEachContainerd(t, pullThroughRoutes)
}

func pullThroughRoutes(t *testing.T, program tools.Program) {
	n, up := agenttest.New(t), fixture.NewUpstream(t, fixture.UpstreamOptions{})
	private := fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	upload(t, up, up.Path, "app")
	upload(t, private, private.Path, "private")
	_, set, liar := front(t, up)
	set(flipLayers)
	n.Write(n.BootstrapLayout, fmt.Sprintf(`{"additionalRoutes":[{"match":%q,"host":%[1]q,"path":%q,"ca":%q},{"match":"vendor.test",%s,"mirrors":[{%s}]}]}`,
		private.Host, private.Path, private.CA, liar, endpointOf(up)))
	// This also writes _default, the one file with no server.
	n.Deckhouse = true
	pull := startContainerd(t, program, n)
	n.StartAgent()

	unnamed := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(unnamed.Close)
	require.Error(t, pull(unnamed.Listener.Addr().String()+"/app:v1", nil))
	assert.Contains(t, agenttest.Probe(n.MetricsAddress, "/metrics"), `result="not_found",way="none"`)

	require.NoError(t, pull(private.Host+"/private:v1", &cri.AuthConfig{Username: private.Username, Password: private.Password()}))
	require.Error(t, pull(private.Host+"/private:v1", nil), "the next pod gains nothing from that")

	require.Error(t, pull("vendor.test/app:v1", nil))
	assert.Contains(t, n.Log(), "does not match its digest")
	// containerd 2 goes on from the wrong bytes until its collector has run, which it may put off until the next change.
	n.Await("containerd has dropped the wrong bytes", func() bool {
		ctr(t, n, "leases", "create", "--id=collect")
		ctr(t, n, "leases", "delete", "--sync", "collect")
		return !strings.Contains(ctr(t, n, "content", "active"), "sha256:")
	})
	require.NoError(t, pull("vendor.test/app:v1", nil))
}

func ctr(t *testing.T, n *agenttest.Node, args ...string) string {
	args = append([]string{"--address", n.ContainerdSocket, "--namespace=k8s.io"}, args...)
	printed, err := exec.CommandContext(t.Context(), tools.Path(t, tools.Ctr), args...).Output()
	assert.NoError(t, err)
	return string(printed)
}

// flipLayers changes one bit of every large reply.
func flipLayers(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	reply := httptest.NewRecorder()
	sound.ServeHTTP(reply, r)
	body := reply.Body.Bytes()
	if len(body) > layerSize/2 {
		body[layerSize/2] ^= 1
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(body)
}
