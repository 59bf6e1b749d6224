{{- if include "registry.rendered" . }}
{{- $internal := .Values.registry.internal }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "registry.metadata" (list "registry-controller" "registry-controller") | nindent 2 }}
spec:
  # The second stands by for the lease.
  replicas: {{ $internal.store.nodes | int | max 1 | min 2 }}
  revisionHistoryLimit: 2
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: registry-controller}
  template:
    metadata:
      labels:
        {{- include "registry.labels" "registry-controller" | nindent 8 }}
    spec:
      serviceAccountName: registry-controller
      priorityClassName: system-cluster-critical
      # The node's network and DNS: it must run before the CNI can be pulled, and probe as a node would pull.
      hostNetwork: true
      dnsPolicy: Default
      {{- include "registry.pullSecrets" . | nindent 6 }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  {{- range $key, $value := $internal.store.nodeSelector }}
                  - {key: {{ quote $key }}, operator: In, values: [{{ quote $value }}]}
                  {{- end }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: registry-controller}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ $internal.images.controller | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --listen-address=:4288
            - --work-dir=/work
          {{- with include "registry.proxyEnv" . }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 4288}
          livenessProbe:
            httpGet: {path: /healthz, port: 4288}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: 4288}
            timeoutSeconds: 5
            periodSeconds: 2
          resources:
            requests: {cpu: 25m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - {name: work, emptyDir: {}}
{{- end }}
