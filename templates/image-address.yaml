{{- if and (include "registry.rendered" .) .Values.registry.internal.addressPublished }}
# Deckhouse builds its image references from this address once it exists.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "registry.metadata" (list "registry-image-address" "registry-operator") | nindent 2 }}
data:
  base: registry.d8-system.svc:5001/system/deckhouse
{{- end }}
