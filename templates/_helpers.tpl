{{- /* Non-empty unless the module is off. */}}
{{- define "registry.rendered" -}}
{{- if has .Values.registry.internal.stage (list "Active" "Draining" "Cleaning") }}true{{ end -}}
{{- end }}

{{- /* The labels of an object. Takes the name of its workload. */}}
{{- define "registry.labels" -}}
module: registry
app: {{ . }}
{{- end }}

{{- /* The metadata of an object in d8-system. Takes (list NAME WORKLOAD). */}}
{{- define "registry.metadata" -}}
name: {{ first . }}
namespace: d8-system
labels:
  {{- include "registry.labels" (last .) | nindent 2 }}
{{- end }}

{{- /* The pod field imagePullSecrets, if there is one. */}}
{{- define "registry.pullSecrets" -}}
{{- with .Values.registry.internal.images.pullSecret -}}
imagePullSecrets:
  - name: {{ . | quote }}
{{- end }}
{{- end }}

{{- /* Items of a container's env that send registry traffic, and no other, through the proxy. */}}
{{- define "registry.proxyEnv" -}}
{{- with .Values.registry.internal.proxy }}
{{- if or .httpProxy .httpsProxy -}}
{{- /* Optional, so that a pod can restart between the removal of the proxy and its own replacement. */ -}}
- name: HTTP_PROXY
  valueFrom: {secretKeyRef: {name: registry-proxy, key: httpProxy, optional: true}}
- name: HTTPS_PROXY
  valueFrom: {secretKeyRef: {name: registry-proxy, key: httpsProxy, optional: true}}
- name: NO_PROXY
  value: {{ list (.noProxy | replace "$" "$$") "$(KUBERNETES_SERVICE_HOST)" | compact | join "," | quote }}
{{- /* Replaces the pod when the Secret changes. It is keyed, so that it cannot be used to guess a password. */}}
- name: PROXY_REVISION
  value: {{ list .httpProxy .httpsProxy ($.Values.registry.internal.pki).salt | toJson | sha256sum | trunc 16 | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A ServiceAccount bound to the ClusterRole d8:NAME and the Role NAME. Takes NAME. */}}
{{- define "registry.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "registry.metadata" (list . .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: d8:{{ . }}
  labels:
    {{- include "registry.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "d8:{{ . }}"}
subjects:
  - {kind: ServiceAccount, name: {{ . }}, namespace: d8-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "registry.metadata" (list . .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ . }}}
subjects:
  - {kind: ServiceAccount, name: {{ . }}, namespace: d8-system}
{{- end }}
