{{- if include "registry.agent.wanted" . }}
{{- $internal := .Values.registry.internal }}
{{- $node := $internal.node }}
{{- $revision := include "registry.agent.revision" . }}
{{- $manifest := include "registry.agent.manifest" (list . $revision) | trim }}
{{- $hostPaths := list
  (dict "name" "state" "path" "/var/lib/deckhouse/registry-agent")
  (dict "name" "static-pods" "path" $node.staticPodDir)
  (dict "name" "containerd-config" "path" (dir $node.containerdConfig) "readOnly" true)
  (dict "name" "containerd-socket" "path" (dir $node.containerdSocket) "readOnly" true "propagate" true) }}
{{- if not $internal.deckhouse }}
{{- $hostPaths = concat $hostPaths (list
  (dict "name" "config" "path" "/etc/kubernetes/registry-agent")
  (dict "name" "kubelet-kubeconfig" "path" $node.kubeletKubeconfig "readOnly" true "type" "File")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "registry.metadata" (list "registry-agent-manifest" "registry-agent-installer") | nindent 2 }}
data:
  registry-agent.yaml: |
    {{- $manifest | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "registry.metadata" (list "registry-agent-installer" "registry-agent-installer") | nindent 2 }}
spec:
  revisionHistoryLimit: 2
  # A pod is Ready when its agent is, so an agent that does not start stops the roll. One dead node does not.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 34%}
  selector:
    matchLabels: {app: registry-agent-installer}
  template:
    metadata:
      labels:
        {{- include "registry.labels" "registry-agent-installer" | nindent 8 }}
    spec:
      {{- include "registry.agent.podFields" . | nindent 6 }}
      {{- include "registry.pullSecrets" . | nindent 6 }}
      {{- if not (or $internal.deckhouse $internal.images.pullSecret) }}
      # With no pull secret the kubelet fetches the agent's image, since it may have a login of the node's own.
      initContainers:
        - name: fetch-agent
          image: {{ $internal.images.agent | quote }}
          {{- include "registry.agent.containerFields" . | nindent 10 }}
          args: [--help]
      {{- end }}
      containers:
        - name: installer
          {{- include "registry.agent.installerProgram" . | nindent 10 }}
          {{- include "registry.agent.containerFields" . | nindent 10 }}
          args:
            - install
            {{- include "registry.agent.sharedFlags" . | nindent 12 }}
            - --probe-address=127.0.0.1:4289
            - --revision={{ $revision }}
            - --manifest=/module/manifest/registry-agent.yaml
            - --manifest-checksum={{ sha256sum $manifest }}
            - --layout=/module/layout/layout.json
            - --credentials-dir=/module/credentials
            - --cluster-ca=/module/cluster-ca/ca.crt
            {{- if $internal.images.pullSecret }}
            - --pull-secret=/module/pull-secret/.dockerconfigjson
            {{- end }}
            {{- range list
              (list "static-pod-dir" $node.staticPodDir)
              (list "kubelet-kubeconfig" $node.kubeletKubeconfig)
              (list "containerd-config" $node.containerdConfig)
              (list "containerd-socket" $node.containerdSocket)
              (list "agent-image" (ternary "" $internal.images.agent ($internal.deckhouse | default false)))
              (list "syncer-image" $internal.images.syncer)
              (list "controller-image" $internal.images.controller) }}
            {{- include "registry.agent.flag" . | nindent 12 }}
            {{- end }}
          {{- with include "registry.proxyEnv" . }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          {{- include "registry.agent.helperProbes" 4289 | nindent 10 }}
          volumeMounts:
            {{- include "registry.agent.mounts" $hostPaths | trim | nindent 12 }}
            - {name: manifest, mountPath: /module/manifest, readOnly: true}
            - {name: layout, mountPath: /module/layout, readOnly: true}
            - {name: credentials, mountPath: /module/credentials, readOnly: true}
            - {name: cluster-ca, mountPath: /module/cluster-ca, readOnly: true}
            {{- if $internal.images.pullSecret }}
            - {name: pull-secret, mountPath: /module/pull-secret, readOnly: true}
            {{- end }}
      volumes:
        {{- include "registry.agent.volumes" $hostPaths | trim | nindent 8 }}
        - {name: manifest, configMap: {name: registry-agent-manifest}}
        - {name: layout, configMap: {name: registry-layout, optional: true}}
        - {name: credentials, secret: {secretName: registry-resolved-auth, optional: true, defaultMode: 256}}
        - {name: cluster-ca, configMap: {name: kube-root-ca.crt, optional: true}}
        {{- with $internal.images.pullSecret }}
        - {name: pull-secret, secret: {secretName: {{ quote . }}, optional: true, defaultMode: 256}}
        {{- end }}
{{- end }}
