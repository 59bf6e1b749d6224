groups:
  - name: d8.registry.control
    rules:
      - alert: D8RegistryConfigInvalid
        expr: |-
          max(d8_registry_config_valid) == 0
          and on () d8_registry_managed > 0
        for: 5m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "RegistryConfig is invalid."
          description: >-
            The last valid layout keeps serving, but no change takes effect. The condition Valid in `kubectl get rcfg
            registry -o yaml` names the field to correct.

      - alert: D8RegistrySettingsInvalid
        expr: |-
          max(d8_registry_settings_valid) == 0
        for: 5m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The settings in ModuleConfig/registry are refused."
          description: >-
            The last valid settings stay in effect. `kubectl get moduleconfig registry -o jsonpath={.status.message}`
            names the field to correct.

      - alert: D8RegistryUpstreamProbeFailing
        expr: |-
          sum by (outcome) (increase(d8_registry_upstream_probes_total{outcome=~"unreachable|auth|sentinel"}[30m])) > 0
          and on () d8_registry_upstream_valid == 0
          and on () d8_registry_managed > 0
        for: 15m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The configured upstream fails its probe ({{ $labels.outcome }})."
          description: >-
            The last upstream that worked stays in effect. `kubectl registry status` gives the cause. For `auth` renew
            the licence or password, for `sentinel` correct the path, and for `unreachable` check the host, the CA and
            the proxy from a master.

      - alert: D8RegistryUpstreamRejected
        expr: |-
          max by (reason) (d8_registry_upstreams_rejected) > 0
          and on () d8_registry_managed > 0
        for: 15m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "RegistryUpstreams are rejected ({{ $labels.reason }})."
          description: >-
            Pulls that name their match are not routed as they ask. `kubectl get rup` shows each conflict; correct or
            delete the object.

      - alert: D8RegistryAirGapTransitionHeld
        expr: |-
          max(d8_registry_air_gap_transition_held) > 0
          and on () d8_registry_managed > 0
        for: 6h
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "The air gap is asked for, but the upstream is still in use."
          description: >-
            Do not cut the network yet. `kubectl registry status` names what holds the gate: push the missing images,
            or move the workloads that name the upstream.

      - alert: D8RegistryControllerDown
        expr: |-
          absent(d8_registry_managed)
        for: 10m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "No registry controller is at work."
          description: >-
            Pulls go on, but changes and new nodes get no layout, and the alerts that come from the controller are
            silent. See `kubectl -n d8-system describe pods -l app=registry-controller` and their logs. If they run,
            check that Prometheus reaches port 4288.

      - alert: D8RegistryOperatorDown
        expr: |-
          max(up{job="registry-operator"}) == 0
        for: 15m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "The registry operator does not answer."
          description: >-
            Pulls go on, but changes to the ModuleConfig wait and certificates are not renewed. See `kubectl -n
            d8-system describe pods -l app=registry-operator` and its log. Meanwhile RegistryConfig can be edited
            directly.

      - alert: D8RegistryDrainStuck
        expr: |-
          max(d8_registry_drain_seconds) > 1500
        for: 5m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "Turning the module off has taken over 25 minutes."
          description: >-
            The status of ModuleConfig/registry names the workloads that still use the in-cluster address, or the
            nodes that are not clean. Repoint or repair them. To go on regardless, annotate RegistryConfig with
            `registry.deckhouse.io/force-removal=true`.

      - alert: D8RegistryCRDMigrationFailing
        expr: |-
          max by (crd) (d8_registry_crd_migration_failing) > 0
        for: 30m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "Objects of {{ $labels.crd }} cannot be moved to the present storage version."
          description: >-
            Everything works, but a release that drops the old version will not start. `kubectl registry
            migrate-storage {{ $labels.crd }}` names the objects and what refuses the write, most often an admission
            webhook.
