//go:build integration

package admin

import (
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/registry"
	"example.com/registry/tests/tools"
)

type rule struct {
	Alert, Record, Expr, For string
	Labels, Annotations      map[string]string
}

func rules(t *testing.T) (all []rule) {
	files, err := fs.Glob(registry.Chart, "monitoring/prometheus-rules/*.yaml")
	require.NoError(t, err)
	for _, file := range files {
		text, err := registry.Chart.ReadFile(file)
		require.NoError(t, err)
		var parsed struct{ Groups []struct{ Rules []rule } }
		require.NoError(t, yaml.Unmarshal(text, &parsed))
		for _, group := range parsed.Groups {
			all = append(all, group.Rules...)
		}
	}
	require.NotEmpty(t, all)
	return all
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	printed, err := exec.CommandContext(t.Context(), tools.Path(t, tools.Promtool), "test", "rules", "testdata/alerts.yaml", "testdata/alerts-slow.yaml").CombinedOutput()
	require.NoError(t, err, string(printed))
}

func TestEveryAlertIsTestedDocumentedAndSaysWhatToDo(t *testing.T) {
	cases, manual := read(t, "testdata/alerts.yaml")+read(t, "testdata/alerts-slow.yaml"), read(t, "../../docs/monitoring.md")
	alerts := slices.DeleteFunc(rules(t), func(r rule) bool { return r.Alert == "" })
	assert.Equal(t, len(alerts), strings.Count(manual, "| `D8Registry"))
	for _, alert := range alerts {
		assert.Contains(t, cases, alert.Alert+" fires")
		assert.Contains(t, cases, alert.Alert+" stays quiet")
		assert.Contains(t, manual, "| `"+alert.Alert+"` | "+alert.For+" | "+alert.Labels["severity_level"]+" |")
		assert.Subset(t, alert.Labels, map[string]string{"tier": "cluster", "d8_module": "registry"})
		assert.NotEmpty(t, alert.Annotations["summary"], alert.Alert)
		assert.NotEmpty(t, alert.Annotations["description"], alert.Alert)
		for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(alert.Annotations["summary"]+alert.Annotations["description"], -1) {
			// A recorded series starts with the label that it is summed by.
			assert.Regexp(t, `by \([^)]*\b`+label[1]+`\b|^`+label[1]+`:`, alert.Expr, "%s prints a label that it does not have", alert.Alert)
		}
	}
}
