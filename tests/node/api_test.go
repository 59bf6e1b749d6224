//go:build integration

package node

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/tests/agentchart"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/testca"
)

const (
	manifestPath = "/v2/system/deckhouse/manifests/v1"
	nodePath     = "/apis/deckhouse.io/v1alpha1/registrynodes/node-1"
)

// tap records what an agent asks of the API server.
type tap struct {
	mu       sync.Mutex
	requests []string
}

func (p *tap) seen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func startTap(t *testing.T, identity *rest.Config, kubeconfig string) *tap {
	server, err := url.Parse(identity.Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.Transport, err = rest.TransportFor(identity)
	require.NoError(t, err)
	p := new(tap)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, r.Method+" "+r.URL.Path+" "+r.URL.Query().Get("fieldSelector"))
		p.mu.Unlock()
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	require.NoError(t, controlplane.WriteKubeconfig(kubeconfig, &rest.Config{Host: front.URL}))
	return p
}

func TestTheAgentFollowsItsRegistryNode(t *testing.T) {
	ctx, plane, n, ca := t.Context(), controlplane.New(t), agenttest.New(t), testca.New("upstream")
	require.NoError(t, plane.ApplyFiles(ctx, "../../crds/*registrynodes.yaml"))
	require.NoError(t, plane.Apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: d8-system}}"))
	for _, object := range agentchart.Render(t, "") {
		require.NoError(t, plane.Apply(ctx, object))
	}
	api := startTap(t, plane.Node(n.NodeName), n.Kubeconfig)
	first, second := faulty.New(1, 1), faulty.New(2, 1)
	first.Set(faulty.Basic("me", "first-secret"))
	second.Set(faulty.Basic("me", "second-secret"))
	firstHost, secondHost := faulty.ServeTLS(t, ca, first), faulty.ServeTLS(t, ca, second)

	setLayout := func(t *testing.T, cache bool, host, key string) {
		backend := agenttest.Upstream(host, ca, `,"auth":{"secretRef":{"name":"registry-resolved-auth","key":"`+key+`"}}`)
		require.NoError(t, plane.Apply(ctx, fmt.Sprintf(
			`{"apiVersion":"deckhouse.io/v1alpha1","kind":"RegistryNode","metadata":{"name":"node-1"},"spec":{"cache":%t,"backends":[%s]}}`, cache, backend)))
	}
	setSecret := func(t *testing.T, key, password string) {
		value := base64.StdEncoding.EncodeToString([]byte(base64.StdEncoding.EncodeToString([]byte("me:" + password))))
		require.NoError(t, plane.Apply(ctx, "{apiVersion: v1, kind: Secret, metadata: {name: registry-resolved-auth, namespace: d8-system}, data: {"+key+": "+value+"}}"))
	}
	awaitStatus := func(what string, holds func(v1alpha1.RegistryNodeStatus) bool) {
		n.Await(what, func() bool {
			var node v1alpha1.RegistryNode
			raw, err := plane.Clientset.Discovery().RESTClient().Get().AbsPath(nodePath).DoRaw(ctx)
			assert.NotContains(t, string(raw), "-secret")
			return err == nil && json.Unmarshal(raw, &node) == nil && len(node.Status.Conditions) > 0 && holds(node.Status)
		})
	}
	reconciledAt := func(generation int64) func(v1alpha1.RegistryNodeStatus) bool {
		return func(s v1alpha1.RegistryNodeStatus) bool {
			return s.Reconciled && s.ProxyListening && s.ObservedGeneration == generation && slices.Equal(s.ActiveBackends, []string{"Upstream"})
		}
	}

	setSecret(t, "first", "first-secret")
	setLayout(t, true, firstHost, "first")
	n.Write(n.StorePath+"/local_data/blob", "12345")
	stop := n.StartAgent()
	awaitStatus("the layout is applied", reconciledAt(1))
	assert.Equal(t, "200 "+string(first.Manifest), n.Get(manifestPath))

	t.Run("an idle agent only watches its own two objects", func(t *testing.T) {
		settled := api.seen()
		assert.Never(t, func() bool { return len(api.seen()) > len(settled) }, 2*time.Second, 10*time.Millisecond, "forty resyncs pass meanwhile")
		assert.Subset(t, []string{
			"GET /apis/deckhouse.io/v1alpha1/registrynodes metadata.name=node-1",
			"GET /api/v1/namespaces/d8-system/secrets metadata.name=registry-resolved-auth",
			"PATCH " + nodePath + "/status ",
		}, settled)
	})

	t.Run("a layout waits for its credentials", func(t *testing.T) {
		setLayout(t, false, secondHost, "second")
		awaitStatus("the fallback is reported", func(s v1alpha1.RegistryNodeStatus) bool {
			return !s.Reconciled && s.ObservedGeneration == 1 && s.Conditions[0].Reason == v1alpha1.ReasonAppliedFromCache
		})
		assert.Equal(t, "200 "+string(first.Manifest), n.Get(manifestPath))
		assert.Empty(t, second.Requests(""))
		setSecret(t, "second", "second-secret")
		awaitStatus("the layout is applied", reconciledAt(2))
		assert.Equal(t, "200 "+string(second.Manifest), n.Get(manifestPath))
		assert.NoDirExists(t, n.RegistryDir+"/"+firstHost)
	})

	t.Run("what a cache left behind is reported until it is removed", func(t *testing.T) {
		awaitStatus("the data is measured", func(s v1alpha1.RegistryNodeStatus) bool { return s.StaleStorageDataBytes == 5 })
		require.NoError(t, os.RemoveAll(n.StorePath+"/local_data"))
		awaitStatus("the data is gone", func(s v1alpha1.RegistryNodeStatus) bool { return s.StaleStorageDataBytes == 0 })
	})

	t.Run("a changed password and an outage show without a restart", func(t *testing.T) {
		second.Set(faulty.Status(503))
		assert.Contains(t, n.Get(manifestPath), "502")
		awaitStatus("no backend is active", func(s v1alpha1.RegistryNodeStatus) bool { return len(s.ActiveBackends) == 0 })
		second.Set(faulty.Basic("me", "rotated-secret"))
		awaitStatus("the backend is back, with no pull", reconciledAt(2))
		setSecret(t, "second", "rotated-secret")
		n.Await("the password is used", func() bool { return strings.HasPrefix(n.Get(manifestPath), "200") })
	})

	t.Run("it restarts and serves with the API server stopped", func(t *testing.T) {
		stop()
		awaitStatus("the stop is reported", func(s v1alpha1.RegistryNodeStatus) bool { return !s.ProxyListening })
		require.NoError(t, plane.StopAPIServer())
		n.StartAgent()
		assert.Equal(t, "200 "+string(second.Manifest), n.Get(manifestPath))
		require.NoError(t, plane.StartAPIServer(ctx))
		awaitStatus("the agent reports again", reconciledAt(2))
	})

	t.Run("a deleted RegistryNode changes nothing, and an empty one removes containerd's files", func(t *testing.T) {
		require.NoError(t, plane.Clientset.Discovery().RESTClient().Delete().AbsPath(nodePath).Do(ctx).Error())
		n.Await("the deletion is seen", func() bool {
			return strings.Contains(agenttest.Probe(n.MetricsAddress, "/metrics"), "layout_from_disk 1")
		})
		assert.Equal(t, "200 "+string(second.Manifest), n.Get(manifestPath))
		require.NoError(t, plane.Apply(ctx, "{apiVersion: deckhouse.io/v1alpha1, kind: RegistryNode, metadata: {name: node-1}, spec: {cache: false}}"))
		awaitStatus("the empty layout is applied", func(s v1alpha1.RegistryNodeStatus) bool { return s.Reconciled })
		assert.NoDirExists(t, n.RegistryDir+"/"+secondHost)
	})
	assert.NotContains(t, n.Log(), "-secret")
}
