package admin

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry"
)

// monitoringKinds returns the kinds that templates/monitoring renders on a cluster that serves apis.
func monitoringKinds(t *testing.T, stage string, deckhouse bool, apis ...string) (kinds []string) {
	var files []*loader.BufferedFile
	for _, pattern := range []string{"Chart.yaml", "monitoring/*/*", "templates/monitoring/*", "templates/_*", "templates/*/_*"} {
		names, err := fs.Glob(registry.Chart, pattern)
		require.NoError(t, err)
		for _, name := range names {
			data, err := registry.Chart.ReadFile(name)
			require.NoError(t, err)
			files = append(files, &loader.BufferedFile{Name: name, Data: data})
		}
	}
	chart, err := loader.LoadFiles(files)
	require.NoError(t, err)
	internal := chartutil.Values{"stage": stage, "deckhouse": deckhouse, "images": chartutil.Values{"agent": "r.test/agent:1"}}
	rendered, err := engine.Render(chart, chartutil.Values{
		"Values":       chartutil.Values{"registry": chartutil.Values{"internal": internal}},
		"Capabilities": &chartutil.Capabilities{APIVersions: apis},
	})
	require.NoError(t, err)
	for _, text := range rendered {
		for document := range strings.SplitSeq(text, "\n---\n") {
			var head metav1.PartialObjectMetadata
			require.NoError(t, yaml.Unmarshal([]byte(document), &head), document)
			if head.Kind != "" {
				kinds = append(kinds, head.Kind)
			}
		}
	}
	return kinds
}

func TestMonitoringObjectsFollowTheClustersKinds(t *testing.T) {
	const monitors, rules, dashboards = "monitoring.coreos.com/v1/PodMonitor", "monitoring.coreos.com/v1/PrometheusRule", "deckhouse.io/v1/GrafanaDashboardDefinition"
	assert.Empty(t, monitoringKinds(t, "Active", false))
	assert.Empty(t, monitoringKinds(t, "Off", true, monitors, rules, dashboards))
	assert.ElementsMatch(t, []string{"PrometheusRule", "ConfigMap"}, monitoringKinds(t, "Draining", false, rules, dashboards))
	assert.ElementsMatch(t, []string{"PrometheusRule", "GrafanaDashboardDefinition"}, monitoringKinds(t, "Active", true, rules, dashboards))
	assert.ElementsMatch(t, []string{"DaemonSet", "ServiceAccount", "Secret", "Role", "RoleBinding", "PodMonitor", "PodMonitor", "PodMonitor", "PodMonitor"},
		monitoringKinds(t, "Cleaning", false, monitors))
}
