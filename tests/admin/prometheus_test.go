//go:build integration

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/local"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

func get(ctx context.Context, c *local.Cluster, path string) (gjson.Result, error) {
	body, err := c.Clientset.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx)
	return gjson.ParseBytes(body), err
}

func monitoringObjects(t *testing.T, c *local.Cluster, plural string) (items []gjson.Result) {
	list, err := get(t.Context(), c, "/apis/monitoring.coreos.com/v1/namespaces/d8-system/"+plural)
	require.NoError(t, err)
	return list.Get("items").Array()
}

// tokenIn stands in for the controller that fills a service account's Secret.
func tokenIn(t *testing.T, c *local.Cluster, name string) string {
	secret, err := c.Clientset.CoreV1().Secrets(platform.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, corev1.SecretTypeServiceAccountToken, secret.Type)
	identity, err := c.ServiceAccount(t.Context(), platform.Namespace, secret.Annotations[corev1.ServiceAccountNameKey])
	require.NoError(t, err)
	return identity.BearerToken
}

// scrapeConfig translates a PodMonitor as the Prometheus operator does.
func scrapeConfig(t *testing.T, c *local.Cluster, monitor gjson.Result) string {
	endpoint := monitor.Get("spec.podMetricsEndpoints.0")
	config := fmt.Sprintf(`
  - job_name: d8-system/%s
    kubernetes_sd_configs: [{role: pod, kubeconfig_file: %q, namespaces: {names: [d8-system]}}]
    scheme: %s
    metrics_path: %s
    tls_config: {insecure_skip_verify: %t}
`, monitor.Get("metadata.name"), c.Kubeconfig, cmp.Or(endpoint.Get("scheme").Str, "http"), cmp.Or(endpoint.Get("path").Str, "/metrics"),
		endpoint.Get("tlsConfig.insecureSkipVerify").Bool())
	if secret := endpoint.Get("authorization.credentials"); secret.Exists() {
		require.Equal(t, corev1.ServiceAccountTokenKey, secret.Get("key").Str)
		config += fmt.Sprintf("    authorization: {credentials: %q}\n", tokenIn(t, c, secret.Get("name").Str))
	}
	config += fmt.Sprintf(`    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app], regex: %s}
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: %s}
`, monitor.Get("spec.selector.matchLabels.app"), endpoint.Get("port"))
	for _, rule := range endpoint.Get("relabelings").Array() {
		config += "      - " + strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(rule.Raw) + "\n"
	}
	return config
}

// prometheus is the address of a real one that follows the cluster's PodMonitors and PrometheusRule.
type prometheus string

func startPrometheus(t *testing.T, c *local.Cluster) prometheus {
	dir := t.TempDir()
	rules := monitoringObjects(t, c, "prometheusrules")
	require.Len(t, rules, 1)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.json"), []byte(rules[0].Get("spec").Raw), 0o600))
	config := "global: {scrape_interval: 3s, evaluation_interval: 3s}\nrule_files: [rules.json]\nscrape_configs:"
	for _, monitor := range monitoringObjects(t, c, "podmonitors") {
		config += scrapeConfig(t, c, monitor)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))

	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	address := subnet.Address(1, 9090)
	server, err := process.Start(process.Spec{Name: "prometheus", Dir: dir, Path: tools.Path(t, tools.Prometheus), Args: []string{
		"--config.file=" + filepath.Join(dir, "config.yaml"), "--storage.tsdb.path=" + filepath.Join(dir, "data"), "--web.listen-address=" + address,
	}})
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	require.NoError(t, server.Await(t.Context(), func(ctx context.Context) error { return prometheus(address).check(ctx, "vector(1)") }))
	return prometheus(address)
}

// check returns an error unless a query is valid and has a result.
func (p prometheus) check(ctx context.Context, query string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(p)+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && gjson.GetBytes(body, "data.result.#").Int() == 0 {
		return fmt.Errorf("%s gives %s", query, body)
	}
	return err
}

// await waits until every query has had a result.
func (p prometheus) await(t *testing.T, queries ...string) {
	t.Helper()
	require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error {
		var problems error
		queries = slices.DeleteFunc(queries, func(query string) bool {
			err := p.check(ctx, query)
			problems = errors.Join(problems, err)
			return err == nil
		})
		return problems
	}))
}
