{{- if and (include "registry.rendered" .) (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor") }}
{{- /* A target with a path is reached through the gate on its pod's node. Agents are in kube-system, so their job selects the gates. */}}
{{- range list
  (dict "job" "registry-controller" "app" "registry-controller" "port" "metrics")
  (dict "job" "registry-operator" "app" "registry-operator" "port" "health" "path" "/metrics/operator")
  (dict "job" "registry-storage" "app" "registry-storage" "port" "read" "path" "/metrics" "perNode" true)
  (dict "job" "registry-agent" "app" "registry-metrics" "port" "https-metrics" "path" "/metrics/agent" "perNode" true) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "registry.metadata" (list .job "registry-metrics") | nindent 2 }}
    prometheus: main
spec:
  selector:
    matchLabels: {app: {{ .app }}}
  podMetricsEndpoints:
    - port: {{ .port }}
      {{- with .path }}
      path: {{ . }}
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      authorization:
        credentials: {name: registry-metrics-token, key: token}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ .job }}}
        {{- if .path }}
        - {action: replace, sourceLabels: [__address__], regex: '(.+):\d+', targetLabel: __address__, replacement: "$1:4285"}
        {{- end }}
        {{- if .perNode }}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        {{- end }}
{{- end }}
{{- end }}
