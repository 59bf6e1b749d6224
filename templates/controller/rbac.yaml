{{- if include "registry.rendered" . }}
{{ include "registry.account" "registry-controller" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: d8:registry-controller
  labels:
    {{- include "registry.labels" "registry-controller" | nindent 4 }}
rules:
  - apiGroups: [deckhouse.io]
    resources: [registryconfigs, registryupstreams, deckhousereleases, modulereleases, modulesources, nodegroups]
    verbs: [get, list, watch]
  - apiGroups: [deckhouse.io]
    resources: [registrynodes, registrystorages, registryoperations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [deckhouse.io]
    resources: [registryconfigs/status, registryupstreams/status, registrystorages/status, registryoperations/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, daemonsets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "registry.metadata" (list "registry-controller" "registry-controller") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [registry-storage-access]
    verbs: [list, watch]
  # It creates these by server-side apply, which RBAC can limit to a name.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [registry-resolved-auth, registry-storage-client]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [registry-layout, registry-usage, registry-collections]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [registry-controller]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [registry-storage, registry-storage-gc]
    verbs: [get, list, watch]
{{- end }}
