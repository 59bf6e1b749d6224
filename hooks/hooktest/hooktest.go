// Package hooktest runs hooks on YAML fixtures, with no cluster.
//
// A fixture is a file of steps separated by "---". A step changes objects or settings, the hooks then run until
// they write nothing more, and the step's expectations are checked. See Step for the fields.
package hooktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	patchablevalues "github.com/deckhouse/module-sdk/pkg/patchable-values"
	gohook "github.com/flant/addon-operator/pkg/module_manager/go_hook"
	"github.com/flant/addon-operator/pkg/module_manager/go_hook/metrics"
	"github.com/flant/addon-operator/pkg/utils"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"example.com/registry/hooks/hook"
	"example.com/registry/lib/platform"
)

// maxRounds is far more than any chain of hooks needs to settle.
const maxRounds = 10

// Step is one document of a fixture.
type Step struct {
	Name string `json:"name"`
	// Include runs the steps of another file first. Files whose names start with "_" are only included.
	Include string `json:"include"`
	// After moves the clock, which starts at 2030-01-01T00:00:00Z.
	After metav1.Duration `json:"after"`
	// Restart makes the hooks anew and drops the internal values, as a new process would.
	Restart bool `json:"restart"`
	// Settings replace those of the ModuleConfig, and Global the global values.
	Settings utils.Values `json:"settings"`
	Global   utils.Values `json:"global"`
	// Objects are created, or merged into those that exist; null removes a field. An object needs only kind and
	// name if the kind is a usual one. A Secret's data is plain text, and data may be YAML in place of JSON text.
	Objects []Object `json:"objects"`
	// Unwatched lists kinds whose snapshots stay empty in this step, like those of a kind that was just installed.
	Unwatched []string `json:"unwatched"`
	// Delete lists objects as Kind/name.
	Delete []string `json:"delete"`
	Expect Expect   `json:"expect"`
}

// Expect is what must hold after a step. Maps match if they have the fields listed, lists if they match item by
// item, null matches an absent field, and a text that starts with "~" is a regular expression.
type Expect struct {
	// Writes, if given, are all the writes of the step, in any order, such as "patch RegistryNode/n1".
	Writes *[]string `json:"writes"`
	// Order lists writes that must have been made in this order.
	Order []string `json:"order"`
	// Events, if given, are all those of the step, such as "Warning RegistryConfig AuthFailed".
	Events *[]string `json:"events"`
	// Metrics are values of the hooks' last runs, such as 'node_reconciled{node=n1}: 1'.
	Metrics map[string]float64 `json:"metrics"`
	Objects []Object           `json:"objects"`
	Absent  []string           `json:"absent"`
	// Internal is matched against the module's internal values.
	Internal Object `json:"internal"`
	// Never lists texts, such as passwords, that no status, RegistryNode, ConfigMap or log line may hold.
	Never []string `json:"never"`
}

// Object is YAML of any shape.
type Object = map[string]any

// Run makes a subtest of each fixture that matches the pattern.
func Run(t *testing.T, pattern string, hooks func() []hook.Hook) {
	files, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		if name := strings.TrimSuffix(filepath.Base(file), ".yaml"); !strings.HasPrefix(name, "_") {
			t.Run(name, func(t *testing.T) {
				newRun(t, hooks).file(file)
			})
		}
	}
}

// Values returns the values that the hooks settle on after one step, for rendering the chart with.
func Values(t *testing.T, hooks []hook.Hook, step Step) utils.Values {
	r := newRun(t, func() []hook.Hook { return hooks })
	r.arrange(step)
	r.settle()
	return r.values
}

type run struct {
	*testing.T
	makeHooks        func() []hook.Hook
	hooks            []hook.Hook
	cluster          *cluster
	settings, global utils.Values
	values           utils.Values
	metrics          map[string]float64
	unwatched        []string
	log              strings.Builder
}

func newRun(t *testing.T, hooks func() []hook.Hook) *run {
	r := &run{T: t, makeHooks: hooks, cluster: &cluster{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
	r.restart()
	return r
}

func (r *run) restart() {
	r.hooks, r.values = r.makeHooks(), utils.Values{platform.Module: Object{"internal": Object{}}}
}

func (r *run) file(path string) {
	text, err := os.ReadFile(path)
	require.NoError(r, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var step Step
		require.NoError(r, yaml.UnmarshalStrict([]byte(document), &step), path)
		if step.Include != "" {
			r.file(filepath.Join(filepath.Dir(path), step.Include))
		}
		r.Logf("step: %s", step.Name)
		r.arrange(step)
		r.settle()
		r.check(step.Expect)
	}
}

func (r *run) arrange(step Step) {
	r.cluster.now, r.cluster.writes, r.cluster.events = r.cluster.now.Add(step.After.Duration), nil, nil
	r.metrics, r.unwatched = map[string]float64{}, step.Unwatched
	if step.Restart {
		r.restart()
	}
	if step.Settings != nil {
		r.settings = step.Settings
	}
	if step.Global != nil {
		r.global = step.Global
	}
	for _, name := range step.Delete {
		require.True(r, r.cluster.remove(name), "%s does not exist", name)
	}
	for _, object := range step.Objects {
		require.NoError(r, r.cluster.put(expand(object)))
	}
}

func (r *run) settle() {
	for range maxRounds {
		writes, values := len(r.cluster.writes), r.values.Checksum()
		for _, h := range r.hooks {
			r.runHook(h)
		}
		if len(r.cluster.writes) == writes && r.values.Checksum() == values {
			return
		}
	}
	r.Fatalf("the hooks do not settle; they wrote %v", r.cluster.writes)
}

func (r *run) runHook(h hook.Hook) {
	r.values["global"] = Object(r.global)
	values, err := patchablevalues.NewPatchableValues(r.values)
	require.NoError(r, err)
	settings := Object{}
	if r.settings != nil {
		settings[platform.Module] = r.settings
	}
	configValues, err := patchablevalues.NewPatchableValues(settings)
	require.NoError(r, err)

	snapshots := gohook.Snapshots{}
	for _, source := range h.Sources {
		if slices.Contains(r.unwatched, source.Kind().Kind) {
			continue
		}
		for _, object := range r.cluster.watchedBy(source) {
			result, err := source.FilterFunc(object)
			require.NoError(r, err)
			snapshots[source.Name] = append(snapshots[source.Name], &gohook.Wrapped{Wrapped: result})
		}
	}
	collector := metrics.NewCollector(h.Name)
	input := &gohook.HookInput{Snapshots: snapshots, Values: values, ConfigValues: configValues, MetricsCollector: collector}
	err = h.Run(r.Context(), &hook.Input{HookInput: input, Now: r.cluster.now, API: r.cluster, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
	require.NoError(r, err, "hook %s", h.Name)
	for _, metric := range collector.CollectedMetrics() {
		if metric.Value != nil {
			r.metrics[strings.TrimPrefix(metric.Name, hook.MetricPrefix)+"{"+labels.Set(metric.Labels).String()+"}"] = *metric.Value
		}
	}
	r.values, _, err = utils.ApplyValuesPatch(r.values, utils.ValuesPatch{Operations: values.GetPatches()}, utils.Strict)
	require.NoError(r, err)
}

func (r *run) check(expect Expect) {
	writes := r.cluster.writes
	if expect.Writes != nil {
		require.ElementsMatch(r, *expect.Writes, writes)
	}
	if expect.Events != nil {
		require.ElementsMatch(r, *expect.Events, r.cluster.events)
	}
	if expect.Metrics != nil {
		require.Subset(r, r.metrics, expect.Metrics)
	}
	for _, write := range expect.Order {
		i := slices.Index(writes, write)
		require.GreaterOrEqual(r, i, 0, "%q is not in its place in %q", write, r.cluster.writes)
		writes = writes[i+1:]
	}
	for _, name := range expect.Absent {
		require.Nil(r, r.cluster.find(name), "%s exists", name)
	}
	for _, wanted := range expect.Objects {
		wanted = maps.Clone(wanted)
		name := fmt.Sprintf("%s/%s", wanted["kind"], cmp.Or(wanted["name"], any(platform.Module)))
		delete(wanted, "name")
		object := r.cluster.find(name)
		require.NotNil(r, object, "%s does not exist", name)
		r.match(name, wanted, readable(object))
	}
	r.match("internal", expect.Internal, r.values.GetKeySection(platform.Module)["internal"])
	for _, secret := range expect.Never {
		require.NotContains(r, r.log.String(), secret)
		for _, object := range r.cluster.objects {
			require.NotContains(r, public(object), secret, "%s/%s", object.GetKind(), object.GetName())
		}
	}
}

// public returns the part of an object that must be free of credentials.
func public(object *unstructured.Unstructured) string {
	part := object.Object["status"]
	if slices.Contains([]string{"RegistryNode", "RegistryStorage", "ConfigMap", "Event"}, object.GetKind()) {
		part = object.Object
	}
	text, _ := json.Marshal(part) // it was decoded from JSON
	return string(text)
}

func (r *run) match(path string, wanted, got any) {
	switch wanted := wanted.(type) {
	case Object:
		fields, isMap := got.(Object)
		require.True(r, isMap || len(wanted) == 0, "%s is %v", path, got)
		for key, value := range wanted {
			r.match(path+"."+key, value, fields[key])
		}
	case []any:
		items, _ := got.([]any)
		require.Len(r, items, len(wanted), path)
		for i, item := range wanted {
			r.match(fmt.Sprintf("%s[%d]", path, i), item, items[i])
		}
	default:
		if pattern, isPattern := strings.CutPrefix(fmt.Sprint(wanted), "~"); isPattern && got != nil {
			require.Regexp(r, pattern, got, path)
		} else {
			require.Equal(r, fmt.Sprint(wanted), fmt.Sprint(got), path)
		}
	}
}
