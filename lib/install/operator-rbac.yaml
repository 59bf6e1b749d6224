# The operator may neither bind nor escalate, so it holds each right that the chart grants.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: registry-operator
  namespace: d8-system
  labels: {module: registry, app: registry-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: d8:registry-operator
  labels: {module: registry, app: registry-operator}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    resourceNames:
      - registryconfigs.deckhouse.io
      - registrynodes.deckhouse.io
      - registryoperations.deckhouse.io
      - registrystorages.deckhouse.io
      - registryupstreams.deckhouse.io
    verbs: [update, patch]
  - apiGroups: [deckhouse.io]
    resources:
      - registryconfigs
      - registryconfigs/status
      - registrynodes
      - registrynodes/status
      - registryoperations
      - registryoperations/status
      - registrystorages
      - registrystorages/status
      - registryupstreams
      - registryupstreams/status
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [deckhouse.io]
    resources: [moduleconfigs, deckhousereleases, modulereleases, modulesources, nodegroups]
    verbs: [get, list, watch]
  - apiGroups: [deckhouse.io]
    resources: [moduleconfigs/status]
    resourceNames: [registry]
    verbs: [patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # addon-operator looks for deleted objects of a release in all namespaces, by their metadata.
  - apiGroups: ["", apps, batch, networking.k8s.io, rbac.authorization.k8s.io, policy, monitoring.coreos.com]
    resources:
      - clusterrolebindings
      - clusterroles
      - configmaps
      - cronjobs
      - daemonsets
      - deployments
      - ingresses
      - jobs
      - nodes
      - poddisruptionbudgets
      - podmonitors
      - pods
      - prometheusrules
      - rolebindings
      - roles
      - secrets
      - serviceaccounts
      - services
      - statefulsets
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: d8:registry-operator
  labels: {module: registry, app: registry-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "d8:registry-operator"}
subjects:
  - {kind: ServiceAccount, name: registry-operator, namespace: d8-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: registry-operator
  namespace: d8-system
  labels: {module: registry, app: registry-operator}
rules:
  - apiGroups: ["", apps, coordination.k8s.io, discovery.k8s.io, networking.k8s.io, rbac.authorization.k8s.io, policy, monitoring.coreos.com]
    resources:
      - configmaps
      - daemonsets
      - deployments
      - endpointslices
      - ingresses
      - leases
      - poddisruptionbudgets
      - podmonitors
      - prometheusrules
      - rolebindings
      - roles
      - secrets
      - serviceaccounts
      - services
      - statefulsets
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  - apiGroups: [apps]
    resources: [daemonsets/prometheus-metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: registry-operator
  namespace: d8-system
  labels: {module: registry, app: registry-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: registry-operator}
subjects:
  - {kind: ServiceAccount, name: registry-operator, namespace: d8-system}
