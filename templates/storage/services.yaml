{{- if and (include "registry.rendered" .) .Values.registry.internal.store.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "registry.metadata" (list "registry" "registry-storage") | nindent 2 }}
spec:
  clusterIP: None
  selector: {app: registry-storage}
  ports:
    - {name: read, port: 4281, appProtocol: https}
---
# No selector: the leader writes itself into the EndpointSlice registry-push-leader.
apiVersion: v1
kind: Service
metadata:
  {{- include "registry.metadata" (list "registry-push" "registry-storage") | nindent 2 }}
spec:
  ports:
    - {name: write, port: 4283, appProtocol: https}
{{- end }}
