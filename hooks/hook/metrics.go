package hook

import "github.com/flant/addon-operator/pkg/module_manager/go_hook/metrics"

// MetricPrefix starts the name of every metric.
const MetricPrefix = "d8_registry_"

// Gauge sets a metric, with labels as pairs of name and value. A run that sets any drops those of the last run.
func (in *Input) Gauge(name string, value float64, labels ...string) {
	in.MetricsCollector.Set(MetricPrefix+name, value, labelMap(labels))
}

// Count adds to a counter, which lasts for the life of the process.
func (in *Input) Count(name string, value float64, labels ...string) {
	in.MetricsCollector.Add(MetricPrefix+name, value, labelMap(labels), metrics.WithGroup(""))
}

// Flag is 1 for true and 0 for false.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func labelMap(pairs []string) map[string]string {
	labels := map[string]string{}
	for i := 0; i+1 < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	return labels
}
