groups:
  - name: d8.registry.nodes
    rules:
      - alert: D8RegistryNodeNotConverged
        expr: |-
          max by (node) (d8_registry_node_reconciled) == 0
          and on () d8_registry_managed > 0
        for: 20m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "{{ $labels.node }} has not applied its layout."
          description: >-
            It pulls by an older layout, or has no agent. See the conditions in `kubectl get rnode {{ $labels.node }}
            -o yaml`, then the logs of the pods registry-agent and registry-agent-installer on that node.

      - alert: D8RegistryNodeRunningFromDisk
        expr: |-
          max by (node) (d8_registry_node_layout_from_disk) > 0
          and on () d8_registry_managed > 0
        for: 1h
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "{{ $labels.node }} serves the copy of its layout on disk."
          description: >-
            Pulls work, but the node misses changes. The condition Reconciled in `kubectl get rnode {{ $labels.node }}
            -o yaml` says why; most often the group system:nodes cannot read the Secret registry-resolved-auth.

      - alert: D8RegistryNodeForeignRegistryConfig
        expr: |-
          max by (node) (d8_registry_node_foreign_registry_config) > 0
          and on () d8_registry_managed > 0
        for: 5m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "containerd on {{ $labels.node }} may bypass the agent."
          description: >-
            It has registry settings that the module did not write, or no config_path. The condition
            ContainerdConfigured in `kubectl get rnode {{ $labels.node }} -o yaml` names the file and the cure. Move
            such settings into RegistryUpstreams.

      - alert: D8RegistryStaleCacheData
        expr: |-
          max by (node) (d8_registry_storage_stale_data_bytes) > 0
          and on () d8_registry_managed > 0
        for: 24h
        labels: {severity_level: "8", tier: cluster, d8_module: registry}
        annotations:
          summary: "{{ $labels.node }} keeps {{ $value | humanize1024 }}B of a cache that is off."
          description: >-
            It is kept so that turning the cache on again is quick. To reclaim it, empty the store's directory on the
            node (/opt/deckhouse/registry by default) and keep the directory itself. Pushed images may exist nowhere
            else.

      - alert: D8RegistryAgentNotReady
        expr: |-
          max by (node) (up{job="registry-agent"}) == 0
          or max by (node) (d8_registry_agent_ready{job="registry-agent"}) == 0
        for: 15m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The agent on {{ $labels.node }} is down or has no layout."
          description: >-
            Without it, only the replicas can answer pulls on that node. See `kubectl -n kube-system describe pod
            registry-agent-{{ $labels.node }}` and its log. If it is Ready, check that Prometheus reaches port 4285
            there.

      - alert: D8RegistryAgentRestartingTooOften
        expr: |-
          max by (node) (changes(d8_registry_agent_started_timestamp_seconds{job="registry-agent"}[1h])) >= 5
        for: 5m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "The agent on {{ $labels.node }} restarted five times within an hour."
          description: >-
            Each restart can delay or fail a pull. `kubectl -n kube-system logs --previous registry-agent-{{
            $labels.node }}` has its last words; also look for memory pressure on the node.

      - alert: D8RegistryAgentCutOff
        expr: |-
          max by (node) (d8_registry_agent_api_connected{job="registry-agent"}) == 0
        for: 30m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "The agent on {{ $labels.node }} cannot follow the API server."
          description: >-
            It serves its last layout, misses a change of password or upstream, and cannot say so in its status.
            `kubectl -n kube-system logs registry-agent-{{ $labels.node }}` has the error; check the kubelet's client
            certificate.

      - alert: D8RegistryAgentCertificateExpiring
        expr: |-
          min by (node) (d8_registry_agent_certificate_expiry_timestamp_seconds{job="registry-agent"}) - time() < 7 * 86400
        for: 1h
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "The agent's certificate on {{ $labels.node }} expires within a week."
          description: >-
            containerd will then refuse the agent. It should have been renewed by now: check the node's clock, and the
            logs of the pods registry-agent and registry-agent-installer there for a failed write.

      - alert: D8RegistryPullsFailing
        expr: |-
          sum by (node) (rate(d8_registry_agent_requests_total{job="registry-agent", result="failed"}[10m]))
          / sum by (node) (rate(d8_registry_agent_requests_total{job="registry-agent"}[10m])) > 0.05
        for: 10m
        labels: {severity_level: "3", tier: cluster, d8_module: registry}
        annotations:
          summary: "Pulls through the agent on {{ $labels.node }} fail."
          description: >-
            For over 5% of requests no source answered. `kubectl registry explain IMAGE --node {{ $labels.node }}`
            shows what each source says about an image that a pod waits for.

      - alert: D8RegistryCredentialsRefused
        expr: |-
          sum by (source) (rate(d8_registry_agent_source_failures_total{job="registry-agent", cause="denied"}[10m])) > 0
        for: 15m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "Agents are denied access by a source ({{ $labels.source }})."
          description: >-
            Another source may be hiding this from pulls. `kubectl registry explain IMAGE` names the registry. Renew
            its password in the ModuleConfig or in its RegistryUpstream.
