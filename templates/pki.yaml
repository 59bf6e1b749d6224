{{- if include "registry.rendered" . }}
{{- with .Values.registry.internal.pki }}
{{- $trust := "" }}
{{- range .authorities }}{{ $trust = print $trust .cert }}{{ end }}
{{- $signer := index .authorities (int .signer) }}
# Made once. The operator reads it back after a restart.
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-pki" "registry-operator") | nindent 2 }}
data:
  pki.json: {{ toJson . | b64enc }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-storage-access" "registry-storage") | nindent 2 }}
data:
  ca.crt: {{ b64enc $trust }}
  signer.crt: {{ b64enc $signer.cert }}
  signer.key: {{ b64enc $signer.key }}
  read-password: {{ b64enc .passwords.read }}
  push-password: {{ b64enc .passwords.push }}
  sync-password: {{ b64enc .passwords.sync }}
{{- if $.Values.registry.internal.store.enabled }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-storage-push" "registry-storage") | nindent 2 }}
data:
  username: {{ b64enc "registry-rw" }}
  password: {{ b64enc .passwords.push }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-storage-ingress-client" "registry-storage") | nindent 2 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $trust }}
  tls.crt: {{ b64enc .pushClient.cert }}
  tls.key: {{ b64enc .pushClient.key }}
{{- end }}
{{- end }}
{{- end }}
