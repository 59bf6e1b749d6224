{{- if eq (.Values.registry.internal.stage | default "") "Cleaning" }}
{{- $internal := .Values.registry.internal }}
{{- $node := $internal.node }}
{{- $engineDir := "/run/etc/containerd/registry.d" }}
{{- $hostPaths := list
  (dict "name" "state" "path" "/var/lib/deckhouse/registry-agent")
  (dict "name" "static-pods" "path" $node.staticPodDir)
  (dict "name" "hosts" "path" $node.containerdRegistryDir)
  (dict "name" "textfile" "path" "/var/run/node-exporter-textfile")
  (dict "name" "containerd-socket" "path" (dir $node.containerdSocket) "readOnly" true "propagate" true) }}
{{- if not $internal.deckhouse }}
{{- $hostPaths = append $hostPaths (dict "name" "config" "path" "/etc/kubernetes/registry-agent") }}
{{- else if ne $node.containerdRegistryDir $engineDir }}
{{- $hostPaths = append $hostPaths (dict "name" "engine-hosts" "path" $engineDir) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "registry.metadata" (list "registry-agent-cleaner" "registry-agent-cleaner") | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels: {app: registry-agent-cleaner}
  template:
    metadata:
      labels:
        {{- include "registry.labels" "registry-agent-cleaner" | nindent 8 }}
    spec:
      {{- include "registry.agent.podFields" . | nindent 6 }}
      {{- include "registry.pullSecrets" . | nindent 6 }}
      containers:
        - name: cleaner
          {{- include "registry.agent.installerProgram" . | nindent 10 }}
          {{- include "registry.agent.containerFields" . | nindent 10 }}
          args:
            - clean
            {{- include "registry.agent.sharedFlags" . | nindent 12 }}
            - --probe-address=127.0.0.1:4290
            - --metrics-textfile=/var/run/node-exporter-textfile/registry-agent.prom
            {{- include "registry.agent.flag" (list "static-pod-dir" $node.staticPodDir) | nindent 12 }}
            {{- include "registry.agent.flag" (list "containerd-socket" $node.containerdSocket) | nindent 12 }}
            {{- if $internal.deckhouse }}
            - --also-clean={{ $engineDir }}
            {{- end }}
          {{- include "registry.agent.helperProbes" 4290 | nindent 10 }}
          volumeMounts:
            {{- include "registry.agent.mounts" $hostPaths | trim | nindent 12 }}
      volumes:
        {{- include "registry.agent.volumes" $hostPaths | trim | nindent 8 }}
{{- end }}
