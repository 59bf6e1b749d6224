{{- if include "registry.rendered" . }}
{{- with .Values.registry.internal.proxy }}
{{- if or .httpProxy .httpsProxy }}
# A proxy's URL may hold a password.
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-proxy" "registry-operator") | nindent 2 }}
data:
  httpProxy: {{ b64enc .httpProxy | quote }}
  httpsProxy: {{ b64enc .httpsProxy | quote }}
{{- end }}
{{- end }}
{{- end }}
