{{- if and (include "registry.rendered" .) .Values.registry.internal.store.enabled }}
{{ include "registry.account" "registry-storage" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: d8:registry-storage
  labels:
    {{- include "registry.labels" "registry-storage" | nindent 4 }}
rules:
  - apiGroups: [deckhouse.io]
    resources: [registrystorages]
    resourceNames: [registry]
    verbs: [get, list, watch]
  - apiGroups: [deckhouse.io]
    resources: [registrystorages/status]
    resourceNames: [registry]
    verbs: [patch]
  - apiGroups: [deckhouse.io]
    resources: [registryoperations]
    verbs: [list, watch]
  - apiGroups: [deckhouse.io]
    resources: [registryoperations/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "registry.metadata" (list "registry-storage" "registry-storage") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [registry-storage-access, registry-resolved-auth]
    verbs: [get, list, watch]
  # RBAC cannot limit create to a name, except in a server-side apply.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [registry-storage, registry-storage-gc]
    verbs: [get, update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [registry-push-leader]
    verbs: [get, create, patch]
  # The EndpointSlice is owned by its Service, and goes with it.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [registry-push]
    verbs: [get]
{{- end }}
