{{- if include "registry.rendered" . }}
# A static pod has no service account, so agents use their kubelet's identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: d8:registry-agent
  labels:
    {{- include "registry.labels" "registry-agent" | nindent 4 }}
rules:
  - {apiGroups: [deckhouse.io], resources: [registrynodes], verbs: [get, list, watch]}
  - {apiGroups: [deckhouse.io], resources: [registrynodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: d8:registry-agent
  labels:
    {{- include "registry.labels" "registry-agent" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "d8:registry-agent"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "registry.metadata" (list "registry-agent" "registry-agent") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [registry-resolved-auth], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "registry.metadata" (list "registry-agent" "registry-agent") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: registry-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
{{- end }}
