{{- if and (include "registry.rendered" .) (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "registry.metadata" (list "registry" "registry-metrics") | nindent 2 }}
    prometheus: main
    component: rules
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "monitoring/prometheus-rules/*.yaml" }}
    {{- ($.Files.Get $path | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
---
{{- $dashboard := .Files.Get "monitoring/grafana-dashboards/registry.json" }}
{{- if and .Values.registry.internal.deckhouse (.Capabilities.APIVersions.Has "deckhouse.io/v1/GrafanaDashboardDefinition") }}
apiVersion: deckhouse.io/v1
kind: GrafanaDashboardDefinition
metadata:
  name: d8-registry
  labels:
    {{- include "registry.labels" "registry-metrics" | nindent 4 }}
spec:
  folder: Kubernetes Cluster
  definition: {{ quote $dashboard }}
{{- else }}
# The label is what Grafana's dashboard sidecar looks for.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "registry.metadata" (list "registry-dashboard" "registry-metrics") | nindent 2 }}
    grafana_dashboard: "1"
data:
  registry.json: {{ quote $dashboard }}
{{- end }}
{{- end }}
