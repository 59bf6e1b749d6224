package agent_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

const manifestPath = "/v2/system/deckhouse/manifests/v1"

type source struct {
	*faulty.Registry
	ca   *testca.Authority
	host string
}

func newSource(t *testing.T, seed byte) source {
	s := source{Registry: faulty.New(seed, 1<<20), ca: testca.New("upstream")}
	s.host = faulty.ServeTLS(t, s.ca, s)
	return s
}

func (s source) layout() string { return `{"backends":[` + agenttest.Upstream(s.host, s.ca, "") + `]}` }
func (s source) answer() string { return "200 " + string(s.Manifest) }

func TestTheCopyIsPreferredToTheBootstrapLayoutUnlessItIsUnreadable(t *testing.T) {
	n, cached, bootstrap := agenttest.New(t), newSource(t, 1), newSource(t, 2)
	n.Write(n.BootstrapLayout, bootstrap.layout())
	sound := `{"format":1,"uid":"u","generation":3,"spec":` + cached.layout() + `}`
	for _, c := range []struct {
		copy, logged string
		from         source
	}{
		{sound, "", cached},
		{sound[:len(sound)/2], "layout.json is damaged", bootstrap},
		{strings.Replace(sound, `"format":1`, `"format":2`, 1), "has format 2", bootstrap},
	} {
		n.Write(n.LayoutCache, c.copy)
		stop := n.StartAgent()
		assert.Equal(t, c.from.answer(), n.Get(manifestPath))
		assert.Contains(t, n.Log(), c.logged)
		assert.Contains(t, agenttest.Probe(n.MetricsAddress, "/metrics"), "d8_registry_agent_layout_from_disk 1")
		stop()
		assert.FileExists(t, filepath.Join(n.RegistryDir, c.from.host, "hosts.toml"), "a restart leaves containerd's files")
	}
	assert.NoDirExists(t, filepath.Join(n.RegistryDir, cached.host))
}

func TestWithNoLayoutItListensAndLeavesContainerdAlone(t *testing.T) {
	n, s := agenttest.New(t), newSource(t, 1)
	early := filepath.Join(n.RegistryDir, platform.InClusterHost, "hosts.toml")
	n.Write(early, "# Managed by the Deckhouse registry module, written before the agent came")
	n.Write(n.BootstrapLayout, "\n")
	n.StartAgent()
	assert.Contains(t, n.Get(manifestPath), "503")
	assert.Contains(t, agenttest.Probe(n.MetricsAddress, "/readyz"), "503")
	assert.Contains(t, n.Read(early), "before the agent came")

	n.Write(n.BootstrapLayout, s.layout())
	n.Await("the layout is served", func() bool { return n.Get(manifestPath) == s.answer() })
}

func TestADeckhouseEngineNodeStartsFromItsNodeConfiguration(t *testing.T) {
	n, s := agenttest.New(t), newSource(t, 1)
	s.Set(faulty.Basic("license-token", "key"))
	n.Deckhouse, n.BootstrapNodeConfig = true, n.Root+"/nodeconfig.yaml"
	n.Write(n.BootstrapNodeConfig, fmt.Sprintf("spec:\n  registry: {address: %q, path: /ee, scheme: HTTPS, ca: %q, auth: %s}\n",
		s.host, s.ca.CertPEM, base64.StdEncoding.EncodeToString([]byte("license-token:key"))))
	n.StartAgent()
	assert.Equal(t, s.answer(), n.Get(manifestPath))
	assert.Contains(t, n.Read(n.RegistryDir+"/_default/hosts.toml"), n.ListenAddress)
	assert.Equal(t, `["_default"]`, n.Read(n.RegistryDir+"/deckhouse_hosts_state.json"))
	assert.Contains(t, n.Get(manifestPath+"?ns=unknown.test"), "404")
}

func TestTrustComesAndGoesWithoutARestart(t *testing.T) {
	n, s := agenttest.New(t), newSource(t, 1)
	bundle := filepath.Join(n.RegistryDir, s.host, "deckhouse-registry-ca.pem")
	n.Write(n.BootstrapLayout, s.layout())
	n.StartAgent()
	assert.Equal(t, s.answer(), n.Get(manifestPath))
	assert.Contains(t, n.Read(bundle), string(s.ca.CertPEM))

	n.Write(n.BootstrapLayout, `{"backends":[{"name":"Upstream","host":"`+s.host+`","path":"/ee"}]}`)
	n.Await("the old CA is gone", func() bool {
		return strings.Contains(n.Get(manifestPath), "unknown authority") && !strings.Contains(n.Read(bundle), string(s.ca.CertPEM))
	})
	n.Write(n.TrustDir+"/broken.crt", "text")
	n.Write(n.TrustDir+"/corporate.crt", string(s.ca.CertPEM))
	n.Await("the trust directory is used", func() bool { return n.Get(manifestPath) == s.answer() })
	assert.Contains(t, n.Log(), "broken.crt")
}

func TestASuppliedCertificateIsReplacedDuringAPull(t *testing.T) {
	n, s, platformCA := agenttest.New(t), newSource(t, 1), testca.New("platform")
	first, second := platformCA.Server(n.Host()), platformCA.Server(n.Host())
	n.Write(n.PKIDir+"/ca.crt", string(platformCA.CertPEM))
	require.NoError(t, first.Write(n.PKIDir+"/agent"))
	n.Write(n.BootstrapLayout, s.layout())
	n.StartAgent()
	serves := func(pair testca.Pair) bool {
		resp, err := n.Client().Head("https://" + n.ListenAddress + "/healthz")
		return err == nil && resp.Body.Close() == nil && resp.TLS.PeerCertificates[0].Equal(pair.Certificate)
	}
	release := make(chan struct{})
	s.Set(faulty.Pace(1000, func(*http.Request) bool { <-release; return true }))
	resp, err := n.Client().Get("https://" + n.ListenAddress + "/v2/system/deckhouse/blobs/" + s.BlobDigest.String())
	require.NoError(t, err)

	n.Write(n.PKIDir+"/agent.crt", string(second.CertPEM))
	n.Await("the mismatch is seen", func() bool { return strings.Contains(n.Log(), "private key does not match") })
	assert.True(t, serves(first))
	n.Write(n.PKIDir+"/agent.key", string(second.KeyPEM))
	n.Await("the new certificate is served", func() bool { return serves(second) })

	close(release)
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.NoError(t, resp.Body.Close())
	assert.Equal(t, s.BlobDigest, s.BlobDigest.Algorithm().FromBytes(data))
}

func TestTheTextfileHoldsOnlyOurMetricsAndGoesWithTheAgent(t *testing.T) {
	n := agenttest.New(t)
	require.NoError(t, os.MkdirAll(filepath.Dir(n.MetricsTextfile), 0o755))
	stop := n.StartAgent()
	n.Await("the file is written", func() bool { return strings.Contains(n.Read(n.MetricsTextfile), "d8_registry_agent_ready 0") })
	assert.NotContains(t, n.Read(n.MetricsTextfile), "process_")
	stop()
	assert.NoFileExists(t, n.MetricsTextfile)
}

func TestOnlyLoopbackIsServed(t *testing.T) {
	config := agenttest.New(t).Config.Config
	require.NoError(t, config.Validate())
	for _, config.ListenAddress = range []string{":5001", "0.0.0.0:5001", "10.0.0.1:5001", "127.0.0.1"} {
		assert.ErrorContains(t, config.Validate(), "not a loopback address")
	}
	assert.ErrorContains(t, agent.Run(t.Context(), agent.Config{}), "NODE_NAME")
}

func TestItServesWhileTheAPIServerSaysNothing(t *testing.T) {
	n, s, api := agenttest.New(t), newSource(t, 1), newSource(t, 2)
	api.Set(faulty.Silent)
	n.Write(n.BootstrapLayout, s.layout())
	n.Write(n.Kubeconfig, fmt.Sprintf(`{"current-context":"node","contexts":[{"name":"node","context":{"cluster":"c","user":"node"}}],
		"clusters":[{"name":"c","cluster":{"server":"https://%s","certificate-authority-data":%q}}],"users":[{"name":"node","user":{"token":"t"}}]}`,
		api.host, base64.StdEncoding.EncodeToString(api.ca.CertPEM)))
	n.StartAgent()
	n.Await("the API server is asked", func() bool { return len(api.Requests("registrynodes")) > 0 })
	assert.Equal(t, s.answer(), n.Get(manifestPath))
	assert.Len(t, api.Requests("fieldSelector"), len(api.Requests("")), "there is no discovery")
}
