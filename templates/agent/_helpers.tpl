{{- /* Non-empty while nodes should have an agent. */}}
{{- define "registry.agent.wanted" -}}
{{- if has .Values.registry.internal.stage (list "Active" "Draining") }}true{{ end -}}
{{- end }}

{{- /* One item of args, safe from the kubelet's expansion of $(NAME). Takes (list FLAG VALUE). */}}
{{- define "registry.agent.flag" -}}
- {{ printf "--%s=%v" (first .) (last .) | replace "$" "$$" | quote }}
{{- end }}

{{- /* The flags that the agent, its installer and its cleaner must agree on. */}}
{{- define "registry.agent.sharedFlags" -}}
{{- $internal := .Values.registry.internal -}}
- --deckhouse={{ $internal.deckhouse | default false }}
- --listen-address=127.0.0.1:5001
- --metrics-address=127.0.0.1:4286
{{ include "registry.agent.flag" (list "containerd-registry-dir" $internal.node.containerdRegistryDir) }}
- --pki-dir=/etc/kubernetes/registry-agent/pki
- --trust-dir=/etc/kubernetes/registry-agent/trust
- --bootstrap-layout=/etc/kubernetes/registry-agent/bootstrap-layout.json
- --kubeconfig=/etc/kubernetes/registry-agent/kubeconfig
- --layout-cache=/var/lib/deckhouse/registry-agent/layout.json
{{- end }}

{{- /* The pod fields of everything that runs on every node, before the network and DNS do. */}}
{{- define "registry.agent.podFields" -}}
priorityClassName: system-node-critical
hostNetwork: true
dnsPolicy: Default
enableServiceLinks: false
automountServiceAccountToken: false
# Longer than --drain.
terminationGracePeriodSeconds: 35
tolerations:
  - operator: Exists
securityContext:
  # The node's files belong to root. No capability comes with it.
  runAsUser: 0
  runAsGroup: 0
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "registry.agent.containerFields" -}}
imagePullPolicy: IfNotPresent
resources:
  requests: {cpu: 10m, memory: 32Mi}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- /*
  Never the agent's image. A kubelet that has pulled an image with a pull secret may refuse it to pods
  without that secret (KubeletEnsureSecretPulledImages), and a static pod can have none.
*/}}
{{- define "registry.agent.installerProgram" -}}
image: {{ .Values.registry.internal.images.syncer | quote }}
command: [/registry-installer]
{{- end }}

{{- /* The probes of the installer and the cleaner. Takes the port. */}}
{{- define "registry.agent.helperProbes" -}}
livenessProbe:
  httpGet: {host: 127.0.0.1, path: /healthz, port: {{ . }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {host: 127.0.0.1, path: /readyz, port: {{ . }}}
  timeoutSeconds: 5
  periodSeconds: 2
{{- end }}

{{- /* Items of volumeMounts, each at its path on the node. Takes a list of dicts: name, path, and optionally readOnly, type, propagate. */}}
{{- define "registry.agent.mounts" -}}
{{- range . }}
- name: {{ .name }}
  mountPath: {{ quote .path }}
  readOnly: {{ .readOnly | default false }}
  {{- if .propagate }}
  mountPropagation: HostToContainer
  {{- end }}
{{- end }}
{{- end }}

{{- /* The items of volumes for the same list. */}}
{{- define "registry.agent.volumes" -}}
{{- range . }}
- name: {{ .name }}
  hostPath: {path: {{ quote .path }}, type: {{ .type | default "DirectoryOrCreate" }}}
{{- end }}
{{- end }}

{{- /* The agent's static pod. Takes a dict: image, args (as YAML), hostPaths, and proxy if no installer hands that over. */}}
{{- define "registry.agent.pod" -}}
apiVersion: v1
kind: Pod
metadata:
  name: registry-agent
  namespace: kube-system
  labels:
    component: registry-agent
    {{- include "registry.labels" "registry-agent" | nindent 4 }}
spec:
  {{- include "registry.agent.podFields" . | nindent 2 }}
  # The kubelet does not look up a static pod's class.
  priority: 2000001000
  containers:
    - name: agent
      image: {{ quote .image }}
      {{- include "registry.agent.containerFields" . | nindent 6 }}
      args:
        {{- .args | nindent 8 }}
      env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        {{- with .proxy }}
        {{- if or .httpProxy .httpsProxy }}
        {{- range $name, $value := dict "HTTP_PROXY" .httpProxy "HTTPS_PROXY" .httpsProxy "NO_PROXY" .noProxy }}
        - name: {{ $name }}
          value: {{ $value | default "" | replace "$" "$$" | quote }}
        {{- end }}
        {{- end }}
        {{- end }}
      startupProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, path: /healthz, port: 5001}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 120
      # A frozen agent holds up every pull, so it is found soon and given no time to drain.
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, path: /healthz, port: 5001}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
        terminationGracePeriodSeconds: 1
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 4286}
        periodSeconds: 5
        timeoutSeconds: 5
      volumeMounts:
        {{- include "registry.agent.mounts" .hostPaths | trim | nindent 8 }}
  volumes:
    {{- include "registry.agent.volumes" .hostPaths | trim | nindent 4 }}
{{- end }}

{{- /* The static pod that the installer writes. Takes (list ROOT REVISION). */}}
{{- define "registry.agent.manifest" -}}
{{- $root := first . }}
{{- $internal := $root.Values.registry.internal }}
{{- $args := list
  (include "registry.agent.sharedFlags" $root)
  (include "registry.agent.flag" (list "store-path" $internal.store.path))
  "- --metrics-textfile=/var/run/node-exporter-textfile/registry-agent.prom"
  (printf "- --revision=%s" (last .)) }}
{{- $hostPaths := list
  (dict "name" "config" "path" "/etc/kubernetes/registry-agent")
  (dict "name" "state" "path" "/var/lib/deckhouse/registry-agent")
  (dict "name" "hosts" "path" $internal.node.containerdRegistryDir)
  (dict "name" "kubelet-pki" "path" (printf "%s/pki" $internal.node.kubeletDir) "readOnly" true)
  (dict "name" "store" "path" $internal.store.path "readOnly" true)
  (dict "name" "textfile" "path" "/var/run/node-exporter-textfile") }}
{{- include "registry.agent.pod" (dict "image" $internal.images.agent "args" (join "\n" $args) "hostPaths" $hostPaths) }}
{{- end }}

{{- /* Changes whenever the static pod does. */}}
{{- define "registry.agent.revision" -}}
{{- include "registry.agent.manifest" (list . "") | sha256sum | trunc 16 }}
{{- end }}
