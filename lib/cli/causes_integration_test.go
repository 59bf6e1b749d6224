//go:build integration

package cli_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/cli"
	"example.com/registry/lib/explain"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/trace"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
)

func (d *desk) off(t *testing.T) {
	assert.Equal(t, "Off", decode[overview.Overview](t, d.must(t, "status", "-o", "json")).Mode)
	d.run(t, "explain", "nginx").assertRefused(t, "routes no pulls")
	for _, command := range []string{"images", "gc", "publish"} {
		d.run(t, command).assertRefused(t, "has no store")
	}
	require.NoError(t, d.ApplyModuleConfig(t.Context(), true, `{mode: Managed, storage: {cahce: true}}`))
	d.expect(t, 2, words("status"), "InvalidSpec", "cahce")
}

func (d *desk) turnedOn(t *testing.T) {
	d.settle(t, d.healthy())
	// That wait has returned must be enough.
	layout, err := d.Layout(t.Context())
	require.NoError(t, err)
	require.NotNil(t, layout.Backend(v1alpha1.BackendStorage))
	require.NoError(t, d.AwaitCache(t.Context()))
	access, err := d.Secret(t.Context(), platform.StoreAccessSecret)
	require.NoError(t, err)
	for _, key := range []string{platform.AccessReadPasswordKey, platform.AccessPushPasswordKey, platform.AccessSyncPasswordKey} {
		d.secrets = append(d.secrets, string(access[key]))
	}

	d.expect(t, 0, words("status"), d.upstream.Target().Address, "master-2", "Leader", "nothing needs an administrator")
	d.expect(t, 0, words("status", "-oYAML"), "mode: Managed")
	image := d.upload(t, "app")
	d.expect(t, 0, words("explain", " docker://"+d.upstream.Target().Address+"/app:1\r\n"), "Pullable:", image.Digest().String(), "replica master-1")
	d.expect(t, 0, words("explain", "nginx", "--node", "node/master-0"), "NotRouted:", "docker.io/library/nginx:latest")
	d.run(t, "explain", "nginx", "--node", "master-9").assertRefused(t, "has no RegistryNode")
	assert.Contains(t, d.must(t, "__complete", "explain", "--node", ""), "master-1\n")

	// Somebody who may read no Secret can still see and explain.
	require.NoError(t, d.Apply(t.Context(), `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: on-call}
rules:
- {apiGroups: [deckhouse.io], resources: ["*"], verbs: [get, list]}
- {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/portforward], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: on-call}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: on-call}
subjects: [{kind: User, name: on-call}]`))
	onCall := d.using(t, d.User("on-call"))
	onCall.expect(t, 0, words("explain", inCluster("app:1")), "Pullable:")
	onCall.run(t, "images").assertRefused(t, "forbidden")
}

func (d *desk) missingImage(t *testing.T) {
	d.expect(t, 2, words("explain", inCluster("app:typo")), "Failing: No source has this image")

	// With a pod that waits for it, status alone is enough.
	d.addPod(t, "stuck", inCluster("app:typo"))
	pods := d.Clientset.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Get(t.Context(), "stuck", metav1.GetOptions{})
	require.NoError(t, err)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "main", Image: inCluster("app:typo"), State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
	}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(t, err)
	d.expect(t, 2, words("status"), "app:typo for default/stuck", "No source has this image")
	d.expect(t, 0, words("images", "missing"), "app:typo", "master-0,master-1,master-2")
	require.NoError(t, pods.Delete(t.Context(), "stuck", *metav1.NewDeleteOptions(0)))
}

func (d *desk) wrongPassword(t *testing.T) {
	mistyped := d.healthy()
	mistyped.Primary.Upstream.Auth.Password = wrongPassword
	require.NoError(t, d.Configure(t.Context(), mistyped))
	// Asked at once, wait must not take the old state for the new.
	d.run(t, "wait", "--timeout=2s").assertRefused(t, "gave up waiting")
	d.expect(t, 2, words("status"), "AuthFailed", "credentials refused", "the cluster stays on "+d.upstream.Host, "primary.upstream.auth")
	d.settle(t, d.healthy())

	// The other way round: the registry changes, and the settings do not.
	d.upload(t, "locked")
	right := d.upstream.Password()
	require.NoError(t, d.upstream.SetPassword("rotated-by-the-vendor"))
	d.expect(t, 2, words("explain", inCluster("locked:1")), "The upstream at "+d.upstream.Host+" refuses the credentials")
	require.NoError(t, d.upstream.SetPassword(right))
}

func (d *desk) addRoute(t *testing.T, name, match, ca string) {
	require.NoError(t, d.Client.Create(t.Context(), &v1alpha1.RegistryUpstream{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.RegistryUpstreamSpec{Match: match, Upstream: v1alpha1.RouteUpstream{RouteRegistry: v1alpha1.RouteRegistry{
			Host: d.upstream.Host, Path: d.upstream.Path, CA: ca,
			Auth: &v1alpha1.RouteCredentials{Username: d.upstream.Username, Password: d.upstream.Password()},
		}}},
	}))
}

func (d *desk) wrongCA(t *testing.T) {
	another := string(testca.New("another").CertPEM)
	mistaken := d.healthy()
	mistaken.Primary.Upstream.CA = another
	require.NoError(t, d.Configure(t.Context(), mistaken))
	d.addRoute(t, "untrusting", "untrusting.test", another)
	d.expect(t, 2, words("status"), "certificate signed by unknown authority", "Set ca to")
	d.expect(t, 2, words("explain", "untrusting.test/app:1"), "RegistryUpstream/untrusting", "a certificate that the node does not trust", "Set ca to")
	d.settle(t, d.healthy())
}

func (d *desk) conflictingMatch(t *testing.T) {
	d.addRoute(t, "first", "vendor.test", d.upstream.CA)
	d.addRoute(t, "second", "vendor.test", d.upstream.CA)
	d.expect(t, 2, words("status"), "rejected: second", "RegistryUpstream/second: MatchConflict", "first")
	d.expect(t, 0, words("explain", "Vendor.Test/app:1"), "RegistryUpstream/first, never cached", "RegistryUpstream/second: MatchConflict")
	d.must(t, "wait")
	require.NoError(t, d.Client.DeleteAllOf(t.Context(), &v1alpha1.RegistryUpstream{}))
}

func (d *desk) deadUpstream(t *testing.T) {
	cached := d.upload(t, "cached")
	agent, err := d.AgentEndpoint()
	require.NoError(t, err)
	require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error { return fixture.Bundle{cached}.Verify(ctx, agent.Target()) }))
	d.upload(t, "uncached")
	require.NoError(t, d.upstream.Stop())
	d.expect(t, 2, words("explain", inCluster("uncached:1")), "The upstream at "+d.upstream.Host+" is unreachable", "connection refused")
	sources := decode[explain.Explanation](t, d.expect(t, 0, words("explain", inCluster("cached:1"), "-o", "json"))).Sources
	require.Len(t, sources, 4)
	assert.True(t, slices.ContainsFunc(sources, func(s explain.Source) bool { return s.Outcome == trace.Held }))
	assert.Equal(t, trace.Unreachable, sources[3].Outcome)
	require.NoError(t, d.upstream.Start(d.top.Context()))
}

func (d *desk) deadAgent(t *testing.T) {
	require.NoError(t, d.Process(local.Agent).Down())
	d.expect(t, 2, words("explain", inCluster("cached:1"), "--node=master-0"), "Unknown: The replica", "has the image", "not reached", "connection refused", "NotAsked")
	require.NoError(t, d.Process(local.Agent).Up())
	require.NoError(t, d.AwaitCache(t.Context()))
}

func (d *desk) watch(t *testing.T) {
	ctx, interrupt := context.WithTimeout(t.Context(), process.Patience)
	defer interrupt()
	reader, writer := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, "dev", words("status", "-w", "-o", "json", "--kubeconfig", d.Kubeconfig), genericiooptions.IOStreams{Out: writer, ErrOut: io.Discard})
		_ = writer.Close()
	}()
	stream := json.NewDecoder(bufio.NewReader(reader))
	var status overview.Overview
	require.NoError(t, stream.Decode(&status))
	require.Zero(t, status.Routes.Accepted)
	d.addRoute(t, "watched", "watched.test", d.upstream.CA)
	for status.Routes.Accepted == 0 {
		require.NoError(t, stream.Decode(&status))
	}
	interrupt()
	_, err := io.Copy(io.Discard, reader)
	require.NoError(t, err)
	assert.Zero(t, <-code)
}

// behindGateway has a proxy in front of the API server that passes WebSockets and no other upgrade.
func (d *desk) behindGateway(t *testing.T) {
	secured, err := rest.TLSConfigFor(d.Admin)
	require.NoError(t, err)
	server, err := url.Parse(d.URL)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Transport: &http.Transport{TLSClientConfig: secured}, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }}
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Upgrade"), "SPDY") {
			http.Error(w, "unknown protocol", http.StatusBadRequest)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	d.using(t, &rest.Config{Host: gateway.URL}).must(t, "bundle", "push", writeLayout(t, "gateway", "1"), "--repository=gateway", "--timeout", process.Patience.String())
	d.requireOnDisks(t, true, "gateway", "1")
}

func (d *desk) fullStore(t *testing.T) {
	tight := d.healthy()
	tight.Storage.Size = "64Ki"
	require.NoError(t, d.Configure(t.Context(), tight))
	d.expect(t, 2, words("status"), "The store is full", "64Ki", "Raise storage.size",
		"master-0: BudgetExhausted", "master-1: BudgetExhausted", "master-2: BudgetExhausted")
	d.run(t, "bundle", "push", writeLayout(t, "large", "1"), "--repository=large").assertRefused(t, "BudgetExhausted")
	d.settle(t, d.healthy())
}

func (d *desk) airGap(t *testing.T) {
	wanted := d.healthy()
	wanted.Primary, wanted.Storage.Source = nil, &v1alpha1.Source{ExpectedDigests: 1, Images: []string{"late:1"}}
	require.NoError(t, d.Configure(t.Context(), wanted))
	d.expect(t, 2, words("status"), "asked for, and held back", "late:1")
	d.run(t, "wait", "--for=air-gap", "--timeout=1s").assertRefused(t, "gave up waiting")
	d.must(t, "bundle", "push", writeLayout(t, "late", "1"), "--repository=late")
	d.settle(t, wanted, "--for=air-gap")
	layout, err := d.Layout(t.Context())
	require.NoError(t, err)
	assert.Nil(t, layout.Backend(v1alpha1.BackendUpstream))
	d.expect(t, 0, words("explain", inCluster("late:1")), "from the store alone")
	d.expect(t, 2, words("explain", inCluster("uncached:1")), "does not hold this image", "bundle push")
}
