{{- $internal := .Values.registry.internal }}
{{- if and (include "registry.agent.wanted" .) $internal.deckhouse $internal.layout }}
{{- if $internal.layout.spec.backends }}
{{- /*
  What a new node needs until it can reach the API server: the backends, with their credentials.
  Routes and other names are left out, because each change here reruns the scripts on every node.
*/}}
{{- $backends := list }}
{{- $mirrors := list }}
{{- range $internal.layout.spec.backends }}
  {{- $sources := list }}
  {{- range prepend (.mirrors | default list) (merge (dict "failover" true) (omit . "mirrors" "name")) }}
    {{- if .failover }}
      {{- $source := omit . "auth" }}
      {{- $mirror := dict "host" .host "scheme" (.scheme | default "HTTPS" | lower) "ca" (.ca | default "") }}
      {{- $_ := set $mirror "rewrites" (list (ternary
        (dict "from" "^system/deckhouse" "to" (.path | default "" | trimAll "/"))
        (dict "from" "^system/deckhouse/" "to" "")
        (not (empty .path)))) }}
      {{- with get ($internal.layout.auth | default dict) (dig "auth" "secretRef" "key" "" .) }}
        {{- $pair := b64dec . | splitn ":" 2 }}
        {{- $_ := set $source "auth" (dict "auth" .) }}
        {{- $_ := set $mirror "auth" (dict "username" $pair._0 "password" $pair._1) }}
      {{- end }}
      {{- $sources = append $sources $source }}
      {{- $mirrors = append $mirrors $mirror }}
    {{- end }}
  {{- end }}
  {{- $backends = append $backends (merge (dict "name" .name "mirrors" (rest $sources)) (omit (first $sources) "failover")) }}
{{- end }}
{{- $config := dict
  "mode" "Managed"
  "imagesBase" "registry.d8-system.svc:5001/system/deckhouse"
  "agent" (dict
    "endpoint" "127.0.0.1:5001"
    "dropInFile" "/etc/containerd/registry.d/_default/hosts.toml"
    "layout" (toJson (dict "cache" ($internal.layout.spec.cache | default false) "backends" $backends)))
  "hosts" (dict "registry.d8-system.svc:5001" (dict "mirrors" $mirrors)) }}
{{- $_ := set $config "version" (toJson $config | sha256sum) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-bashible-config" "registry-agent") | nindent 2 }}
data:
  config: {{ toYaml $config | b64enc }}
{{- if .Capabilities.APIVersions.Has "deckhouse.io/v1alpha1/NodeStaticPodRequest" }}
{{- $args := list
  "--listen-address=127.0.0.1:5001"
  "--containerd-registry-dir=/run/etc/containerd/registry.d"
  "--pki-dir=/var/lib/deckhouse/registry-agent/pki"
  "--layout-cache=/var/lib/deckhouse/registry-agent/layout.json"
  "--store-path=/var/lib/deckhouse/registry"
  "--bootstrap-node-config=/config/nodeconfig.yaml" }}
{{- $hostPaths := list
  (dict "name" "state" "path" "/var/lib/deckhouse/registry-agent")
  (dict "name" "hosts" "path" "/run/etc/containerd/registry.d")
  (dict "name" "node-config" "path" "/config" "readOnly" true "type" "Directory")
  (dict "name" "kubelet-pki" "path" "/var/lib/kubelet/pki" "readOnly" true)
  (dict "name" "store" "path" "/var/lib/deckhouse/registry" "readOnly" true)
  (dict "name" "textfile" "path" "/var/run/node-exporter-textfile") }}
{{- /* The proxy is spelt out, because a new node needs it before any pod can run. */}}
---
apiVersion: deckhouse.io/v1alpha1
kind: NodeStaticPodRequest
metadata:
  name: registry-agent
  labels:
    {{- include "registry.labels" "registry-agent" | nindent 4 }}
spec:
  manifest: |
    {{- include "registry.agent.pod" (dict "proxy" $internal.proxy "image" "deckhouse.local/images:registry-agent" "args" (toYaml $args) "hostPaths" $hostPaths) | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
