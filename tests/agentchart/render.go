// Package agentchart renders the agent's templates, and tests them against the programs that they start.
package agentchart

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/registry"
)

const baseValues = `
stage: Active
deckhouse: false
images: {agent: r.test/registry-agent:1, syncer: r.test/registry-syncer:1, controller: r.test/registry-controller:1, pullSecret: pull}
store: {path: "/data/a $(B) #c"}
proxy: {httpProxy: "", httpsProxy: "http://proxy.test", noProxy: ""}
node:
  kubeletDir: /var/lib/kubelet
  kubeletKubeconfig: /etc/kubernetes/kubelet.conf
  staticPodDir: /etc/kubernetes/manifests
  containerdRegistryDir: /etc/containerd/certs.d
  containerdConfig: /etc/containerd/config.toml
  containerdSocket: /run/containerd/containerd.sock
`

// Objects are rendered documents by "Kind/name".
type Objects map[string]string

// Render renders the agent's templates. overrides are internal values as YAML, and apis are the kinds that the cluster serves.
func Render(t *testing.T, overrides string, apis ...string) Objects {
	t.Helper()
	agentChart := &chart.Chart{Metadata: &chart.Metadata{Name: "registry"}}
	names, err := fs.Glob(registry.Chart, "templates/agent/*")
	require.NoError(t, err)
	for _, name := range append(names, "templates/_helpers.tpl") {
		data, err := registry.Chart.ReadFile(name)
		require.NoError(t, err)
		agentChart.Templates = append(agentChart.Templates, &chart.File{Name: name, Data: data})
	}
	base, err := chartutil.ReadValues([]byte(baseValues))
	require.NoError(t, err)
	changed, err := chartutil.ReadValues([]byte(overrides))
	require.NoError(t, err)
	files, err := engine.Render(agentChart, chartutil.Values{
		"Values":       chartutil.Values{"registry": chartutil.Values{"internal": chartutil.CoalesceTables(changed, base)}},
		"Capabilities": &chartutil.Capabilities{APIVersions: apis},
	})
	require.NoError(t, err)
	rendered := Objects{}
	for _, file := range files {
		for document := range strings.SplitSeq(file, "\n---\n") {
			var head metav1.PartialObjectMetadata
			require.NoError(t, yaml.Unmarshal([]byte(document), &head), document)
			if head.Kind != "" {
				rendered[head.Kind+"/"+head.Name] = strings.TrimSpace(document) + "\n"
			}
		}
	}
	return rendered
}
