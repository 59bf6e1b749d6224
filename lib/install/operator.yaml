apiVersion: v1
kind: Namespace
metadata:
  name: d8-system
  labels:
    # The module's pods use the host's network and directories.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: registry-operator
  namespace: d8-system
  labels: {app: registry-operator, module: registry}
spec:
  replicas: 1
  revisionHistoryLimit: 2
  # Two operators would fight over the Helm release, and no pull depends on one running.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: registry-operator}
  template:
    metadata:
      labels: {app: registry-operator, module: registry}
    spec:
      serviceAccountName: registry-operator
      priorityClassName: system-cluster-critical
      # The network plugin's images may come through this module.
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # The image and the image flags are filled in at installation.
        - name: operator
          imagePullPolicy: IfNotPresent
          args: [operator, --listen-address=127.0.0.1:4287, --work-dir=/tmp/work]
          ports:
            - {name: health, containerPort: 4287, protocol: TCP}
          startupProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 25m, memory: 160Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
