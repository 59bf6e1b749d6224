{{- if include "registry.rendered" . }}
{{- with .Values.registry.internal }}
apiVersion: deckhouse.io/v1alpha1
kind: RegistryConfig
metadata:
  name: registry
  labels:
    {{- include "registry.labels" "registry-controller" | nindent 4 }}
  annotations:
    registry.deckhouse.io/checksum: {{ .configChecksum | quote }}
spec: {{ toJson .config }}
---
# What a restarted operator resumes from.
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-state" "registry-operator") | nindent 2 }}
data:
  state.json: {{ pick . "stage" "since" "settings" "store" "addressPublished" | toJson | b64enc }}
{{- end }}
{{- end }}
