package nodeinstall_test

import (
	"context"
	"encoding/base64"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/nodeinstall"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

const manifestPath = "/v2/system/deckhouse/manifests/v1"

// node has what the installer's pod would mount. The test plays the kubelet.
type node struct {
	*agenttest.Node
	staticPod, answer string
}

func newNode(t *testing.T) node {
	ca, registry := testca.New("upstream"), faulty.New(1, 1)
	registry.Set(faulty.Basic("me", "secret"))
	n := node{Node: agenttest.New(t), answer: "200 " + string(registry.Manifest)}
	n.staticPod = filepath.Join(n.StaticPodDir, "registry-agent.yaml")
	n.Manifest, n.Layout, n.CredentialsDir, n.ClusterCA = n.Root+"/module/pod.yaml", n.Root+"/module/layout.json", n.Root+"/module/auth", n.Root+"/module/ca.crt"
	auth := `,"auth":{"secretRef":{"name":"registry-resolved-auth","key":"up"}}`
	n.Write(n.Layout, `{"backends":[`+agenttest.Upstream(faulty.ServeTLS(t, ca, registry), ca, auth)+`]}`)
	n.Write(n.CredentialsDir+"/up", base64.StdEncoding.EncodeToString([]byte("me:secret")))
	n.Write(n.ClusterCA, string(ca.CertPEM))
	// Nothing listens at the server's address, which is in the node's own subnet.
	n.Write(n.KubeletKubeconfig, `{"current-context":"node","contexts":[{"name":"node","context":{"cluster":"c","user":"node"}}],
		"clusters":[{"name":"c","cluster":{"server":"https://`+n.Host()+`:6443","certificate-authority":"pki/ca.crt"}}],
		"users":[{"name":"node","user":{"token":"node-token"}},{"name":"admin","user":{"token":"admin-token"}}]}`)
	n.release("one")
	return n
}

func (n node) release(revision string) {
	n.Revision, n.ManifestChecksum = revision, digest.FromString("revision: "+revision).Encoded()
	n.Write(n.Manifest, "revision: "+revision+"\n")
}

func (n node) files(t *testing.T) (paths []string) {
	require.NoError(t, filepath.WalkDir(n.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestInstallRollAndClean(t *testing.T) {
	n := newNode(t)
	for _, path := range []string{n.StaticPodDir + "/etcd.yaml", n.RegistryDir + "/mine.test/hosts.toml", n.StorePath + "/blob"} {
		n.Write(path, "not the agent's")
	}
	before := n.files(t)

	stopInstaller := n.Start(nodeinstall.Install)
	n.AwaitProbe("waiting for the kubelet to start the agent")
	assert.Contains(t, n.Read(n.staticPod), "revision: one")
	assert.FileExists(t, n.PKIDir+"/agent.key")
	assert.Contains(t, n.Read(n.Kubeconfig), "certificate-authority-data")
	assert.NotContains(t, n.Read(n.Kubeconfig), "admin-token")
	stopAgent := n.StartAgent()
	n.AwaitProbe("200")
	assert.Equal(t, n.answer, n.Get(manifestPath))

	require.NoError(t, os.Truncate(n.staticPod, 5))
	n.Await("the static pod is repaired", func() bool { return strings.Contains(n.Read(n.staticPod), "revision: one") })

	n.release("two")
	stopInstaller()
	assert.Contains(t, n.Read(n.staticPod), "revision: one", "a node waits for its turn")
	stopInstaller = n.Start(nodeinstall.Install)
	n.AwaitProbe("waiting for the kubelet to replace the agent")
	assert.Contains(t, n.Read(n.staticPod), "revision: two")
	stopAgent()
	assert.Equal(t, n.answer, n.Get(manifestPath), "the installer answers between the two agents")
	stopAgent = n.StartAgent()
	n.AwaitProbe("200")

	installerProbe := n.ProbeAddress
	n.ProbeAddress = n.Host() + ":4290"
	n.Start(nodeinstall.Clean)
	n.AwaitProbe("waiting for the installer")
	assert.Equal(t, "200 ", agenttest.Probe(installerProbe, "/readyz"))
	assert.FileExists(t, n.staticPod)
	stopInstaller()
	n.AwaitProbe("waiting for the agent to stop")
	assert.NoFileExists(t, n.staticPod)
	stopAgent()
	n.AwaitProbe("200")
	assert.Equal(t, before, n.files(t))

	n.Start(agenttest.Agent)
	n.Await("a late agent is held off", func() bool { return strings.Contains(n.Log(), "to release the node") })
	assert.Equal(t, before, n.files(t))
}

func TestTheAgentGetsTheProxyAndItsLoginFromTheInstaller(t *testing.T) {
	n, ca, registry := newNode(t), testca.New("upstream"), faulty.New(2, 1)
	tunnel := faulty.Tunnel(map[string]string{"behind.test:443": faulty.ServeTLS(t, ca, registry, "behind.test")})
	forward := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:hush@")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnel.ServeHTTP(w, r)
	}))
	t.Cleanup(forward.Close)
	n.Write(n.Layout, `{"backends":[`+agenttest.Upstream("behind.test", ca, "")+`]}`)
	t.Setenv("NO_PROXY", "other.test")
	t.Setenv("HTTPS_PROXY", "http://me:hush-wrong@"+forward.Listener.Addr().String())
	stop := n.Start(nodeinstall.Install)
	n.AwaitProbe("waiting for the kubelet to start the agent")
	n.StartAgent()
	assert.Contains(t, n.Get(manifestPath), "Proxy Authentication Required")

	stop()
	t.Setenv("HTTPS_PROXY", "http://me:hush%40@"+forward.Listener.Addr().String())
	n.Start(nodeinstall.Install)
	n.Await("the running agent uses the new login", func() bool { return n.Get(manifestPath) == "200 "+string(registry.Manifest) })
	file, err := os.Stat(n.EgressFile())
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), file.Mode())
	assert.NotContains(t, n.Log(), "hush")
}

func TestTheInstallerNamesWhatStopsIt(t *testing.T) {
	for want, spoil := range map[string]func(node){
		"not the manifest that this installer was made for": func(n node) { n.Write(n.Manifest, "revision: later") },
		"read the kubelet's kubeconfig":                     func(n node) { n.Write(n.KubeletKubeconfig, "") },
		"gets its credentials from a program": func(n node) {
			n.Write(n.KubeletKubeconfig, strings.Replace(n.Read(n.KubeletKubeconfig), `"token":"node-token"`, `"exec":{"command":"login"}`, 1))
		},
	} {
		n := newNode(t)
		spoil(n)
		n.Start(nodeinstall.Install)
		n.AwaitProbe(want)
		assert.NoFileExists(t, n.staticPod)
	}
}

func TestSomeoneElsesStaticPodIsNeitherReplacedNorRemoved(t *testing.T) {
	n := newNode(t)
	n.Write(n.staticPod, "kind: Pod")
	n.Write(n.Kubeconfig, "theirs")
	stop := n.Start(nodeinstall.Install)
	n.AwaitProbe("the module did not write it")
	stop()
	n.Start(nodeinstall.Clean)
	n.AwaitProbe("200")
	assert.Equal(t, "kind: Pod", n.Read(n.staticPod))
	assert.Equal(t, "theirs", n.Read(n.Kubeconfig))
}

func TestOnDeckhouseThePlatformDeliversTheAgent(t *testing.T) {
	n := newNode(t)
	n.Deckhouse = true
	n.Write(n.BootstrapLayout, "the platform's")
	before := n.files(t)
	for _, program := range []func(context.Context, nodeinstall.Config) error{nodeinstall.Install, nodeinstall.Clean} {
		stop := n.Start(program)
		n.AwaitProbe("200")
		stop()
		assert.Equal(t, before, n.files(t))
	}
}
