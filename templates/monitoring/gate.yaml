{{- if and (include "registry.rendered" .) (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor") }}
# Publishes the metrics that agents, replicas and the operator serve on loopback.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "registry.metadata" (list "registry-metrics" "registry-metrics") | nindent 2 }}
spec:
  revisionHistoryLimit: 2
  updateStrategy:
    rollingUpdate: {maxUnavailable: 34%}
  selector:
    matchLabels: {app: registry-metrics}
  template:
    metadata:
      labels:
        {{- include "registry.labels" "registry-metrics" | nindent 8 }}
    spec:
      serviceAccountName: registry-metrics
      priorityClassName: system-cluster-critical
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      {{- include "registry.pullSecrets" . | nindent 6 }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gate
          {{- include "registry.agent.installerProgram" . | nindent 10 }}
          {{- include "registry.agent.containerFields" . | nindent 10 }}
          args:
            - metrics
            - --listen-address=:4285
            - --store-address=127.0.0.1:4284
            - --agent-address=127.0.0.1:4286
            - --operator-address=127.0.0.1:4287
          ports:
            - {name: https-metrics, containerPort: 4285}
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: 4285}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "registry.metadata" (list "registry-metrics" "registry-metrics") | nindent 2 }}
---
# A PodMonitor can take a token only from a Secret. This one reads the metrics and nothing else.
apiVersion: v1
kind: Secret
metadata:
  {{- include "registry.metadata" (list "registry-metrics-token" "registry-metrics") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: registry-metrics
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "registry.metadata" (list "registry-metrics" "registry-metrics") | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets/prometheus-metrics], resourceNames: [registry-metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "registry.metadata" (list "registry-metrics" "registry-metrics") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: registry-metrics}
subjects:
  - {kind: ServiceAccount, name: registry-metrics, namespace: d8-system}
{{- end }}
