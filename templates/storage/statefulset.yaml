{{- if and (include "registry.rendered" .) .Values.registry.internal.store.enabled }}
{{- $internal := .Values.registry.internal }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "registry.metadata" (list "registry-storage" "registry-storage") | nindent 2 }}
spec:
  replicas: {{ $internal.store.replicas | int }}
  serviceName: registry
  podManagementPolicy: Parallel
  # The controller replaces outdated pods, followers first.
  updateStrategy: {type: OnDelete}
  revisionHistoryLimit: 2
  selector:
    matchLabels: {app: registry-storage}
  template:
    metadata:
      labels:
        {{- include "registry.labels" "registry-storage" | nindent 8 }}
    spec:
      serviceAccountName: registry-storage
      # The kubelet never evicts this class, and a node under pressure needs its images most.
      priorityClassName: system-node-critical
      # The node's network and DNS: the CNI and the cluster's DNS are pulled from here.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      {{- include "registry.pullSecrets" . | nindent 6 }}
      nodeSelector:
        {{- toYaml $internal.store.nodeSelector | nindent 8 }}
      # A replica belongs with its disk, whatever state the node is in.
      tolerations:
        - operator: Exists
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: registry-storage}
      securityContext:
        # The kubelet creates the store's directory for root.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: syncer
          image: {{ $internal.images.syncer | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - --node-name=$(NODE_NAME)
            - --node-ip=$(NODE_IP)
            - {{ printf "--store-path=%s" $internal.store.path | replace "$" "$$" | quote }}
            - --state-dir=/var/lib/registry-syncer
            - --metrics-address=127.0.0.1:4284
            # Where the port-forwards of `kubectl registry` arrive.
            - --local-read-address=127.0.0.1:4281
            - --local-write-address=127.0.0.1:4283
            {{- with $internal.store.reserve }}
            - {{ printf "--reserve=%v" . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- include "registry.proxyEnv" . | nindent 12 }}
          ports:
            - {name: read, containerPort: 4281}
            - {name: write, containerPort: 4283}
          startupProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 4284}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 4284}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: 4284}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # An adopted store may belong to another user.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          volumeMounts:
            - {name: store, mountPath: {{ quote $internal.store.path }}}
            - {name: state, mountPath: /var/lib/registry-syncer}
      volumes:
        - name: store
          hostPath: {path: {{ quote $internal.store.path }}, type: DirectoryOrCreate}
        # The copy of the credentials survives a restart or a reboot, and leaves the node with the pod.
        - {name: state, emptyDir: {}}
{{- end }}
