//go:build integration

package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

func awaitNoGate(t *testing.T, c *local.Cluster) {
	t.Helper()
	require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error {
		_, err := c.Clientset.AppsV1().DaemonSets(platform.Namespace).Get(ctx, platform.MetricsWorkload, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(errors.New("the DaemonSet is there"), err)
	}))
}

func TestAManagedCluster(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), local.New(t)
	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{})
	images := fixture.Bundle{{Repository: "app", Tag: "v1", Content: fixture.Image("app", 1<<10)}}
	require.NoError(t, images.Upload(ctx, upstream.Target()))
	settings := local.Cached(local.RegistryOf(upstream))
	require.NoError(t, c.Configure(ctx, settings))
	const refused = "a password that the vendor refuses"
	applyUpstream(t, c, "vendor", "vendor.invalid", fmt.Sprintf("host: %q, ca: %q, auth: {username: u, password: %s}", upstream.Host, upstream.CA, refused))
	require.NoError(t, c.AwaitCache(ctx))
	awaitNoGate(t, c)

	require.NoError(t, c.Apply(ctx, freeFormCRD("monitoring.coreos.com", "v1", "PodMonitor", "Namespaced")+freeFormCRD("monitoring.coreos.com", "v1", "PrometheusRule", "Namespaced")))
	require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
		monitors, monitorsErr := get(ctx, c, "/apis/monitoring.coreos.com/v1/podmonitors")
		_, rulesErr := get(ctx, c, "/apis/monitoring.coreos.com/v1/namespaces/d8-system/prometheusrules/registry")
		if count := monitors.Get("items.#").Int(); count != 4 {
			return errors.Join(fmt.Errorf("%d PodMonitors", count), monitorsErr)
		}
		return rulesErr
	}))

	t.Run("alerts and the dashboard read what is exported", func(t *testing.T) {
		server := startPrometheus(t, c)
		agent, err := c.AgentEndpoint()
		require.NoError(t, err)
		require.NoError(t, process.Poll(ctx, func(ctx context.Context) error { return images.Verify(ctx, agent.Target()) }))
		require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
			return expectStatus(ctx, agent.Target().Transport, agent.URL()+"/v2/app/manifests/v1?ns=vendor.invalid", http.StatusBadGateway)
		}))
		server.await(t, `count(up{job="registry-storage"} == 1) == 3`, `up{job="registry-agent", node="master-0"} == 1`, `up{job="registry-operator"} == 1`,
			// The local cluster has no agent there.
			`ALERTS{alertname="D8RegistryAgentNotReady", node="master-1"}`)
		server.await(t, selectorsOf(t, rules(t))...)
		server.await(t, dashboardQueries(t, c)...)
	})

	t.Run("only Prometheus's token opens the gate", func(t *testing.T) {
		other, err := c.ServiceAccount(ctx, platform.Namespace, platform.StoreWorkload)
		require.NoError(t, err)
		gate := "https://" + net.JoinHostPort(c.AgentNode().Address, strconv.Itoa(platform.MetricsGatePort)) + "/metrics"
		for token, status := range map[string]int{"": 401, "invented": 401, other.BearerToken: 403, tokenIn(t, c, "registry-metrics-token"): 200} {
			transport, err := rest.TransportFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
			require.NoError(t, err)
			// Not once: the gate answers 503 when a loaded API server is slow.
			assert.NoError(t, process.Poll(ctx, func(ctx context.Context) error { return expectStatus(ctx, transport, gate, status) }))
		}
	})

	t.Run("the manual says who can read each credential", func(t *testing.T) { testReaders(t, c, upstream.Password(), refused) })

	t.Run("migrate-storage knows every Secret", func(t *testing.T) { testMigrationCoversSecrets(t, c) })

	t.Run("settings still apply after Prometheus is removed", func(t *testing.T) {
		for _, name := range []string{"podmonitors", "prometheusrules"} {
			crd := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + name + ".monitoring.coreos.com"
			require.NoError(t, c.Clientset.Discovery().RESTClient().Delete().AbsPath(crd).Do(ctx).Error())
		}
		settings.Storage.Size = "1Gi"
		require.NoError(t, c.Configure(ctx, settings))
		awaitNoGate(t, c)
		require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
			state, err := c.Secret(ctx, platform.StateSecret)
			if size := gjson.GetBytes(state[platform.StateKey], "settings.storage.size").Str; err == nil && size != "1Gi" {
				return fmt.Errorf("the rendered size is %q", size)
			}
			return err
		}))
	})
}

func expectStatus(ctx context.Context, transport http.RoundTripper, url string, status int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.StatusCode != status {
		err = fmt.Errorf("%s answers %s, not %d", url, response.Status, status)
	}
	return errors.Join(err, response.Body.Close())
}

// selectorsOf returns each series that the rules read, with the labels that they match or group it by.
func selectorsOf(t *testing.T, rules []rule) (selectors []string) {
	pattern := regexp.MustCompile(`(?:by \(([^)]*)\) [a-z(]*?)?\b(d8_registry_\w+|process_\w+|up|node:[\w:]+)\b(?:\{([^}]*)\})?`)
	for _, rule := range rules {
		matches := pattern.FindAllStringSubmatch(rule.Expr, -1)
		require.NotEmpty(t, matches, rule.Expr)
		for _, match := range matches {
			name, matchers := match[2], []string{match[3]}
			for label := range strings.FieldsSeq(strings.ReplaceAll(match[1], ",", " ")) {
				matchers = append(matchers, label+`!=""`)
			}
			selector := name + "{" + strings.Trim(strings.Join(matchers, ","), ",") + "}"
			// These have an empty reason while all is well, which Prometheus does not store.
			if name == "d8_registry_store_writable" || name == "d8_registry_storage_update_blocked" {
				selector = strings.NewReplacer(`reason!=""`, "", fmt.Sprintf("reason=%q", v1alpha1.NotWritable), "").Replace(selector)
			}
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

// dashboardQueries returns those of the dashboard as the chart delivers it, with Grafana's variables filled in.
func dashboardQueries(t *testing.T, c *local.Cluster) (queries []string) {
	delivered, err := c.Clientset.CoreV1().ConfigMaps(platform.Namespace).Get(t.Context(), "registry-dashboard", metav1.GetOptions{})
	require.NoError(t, err)
	dashboard := delivered.Data["registry.json"]
	require.True(t, gjson.Valid(dashboard))
	for _, target := range gjson.Get(dashboard, "panels.#.targets|@flatten").Array() {
		query := strings.NewReplacer("$__rate_interval", "5m", "$node", ".*").Replace(target.Get("expr").Str)
		for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.Get("legendFormat").Str, -1) {
			// Leaves only the series that have the legend's label.
			query = fmt.Sprintf(`(%s) unless on (%s) vector(0)`, query, label[1])
		}
		queries = append(queries, query)
	}
	require.Len(t, queries, strings.Count(dashboard, `"expr"`))
	return queries
}
