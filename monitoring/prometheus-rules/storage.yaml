groups:
  - name: d8.registry.storage
    rules:
      - alert: D8RegistryStorageLeaderAbsent
        expr: |-
          max(d8_registry_storage_enabled) > 0
          unless on () sum(d8_registry_storage_leader) >= 1
          and on () d8_registry_managed > 0
        for: 10m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The store has no leader."
          description: >-
            Running replicas serve what they hold, but nothing is filled and pushes fail. See `kubectl -n d8-system
            get pods -l app=registry-storage` and their logs.

      - alert: D8RegistryStorageReplicaDown
        expr: |-
          max by (node) (up{job="registry-storage"}) == 0
        for: 10m
        labels: {severity_level: "5", tier: cluster, d8_module: registry}
        annotations:
          summary: "The replica on {{ $labels.node }} does not answer."
          description: >-
            The other replicas, if any, serve its pulls. See `kubectl -n d8-system get pods -l app=registry-storage -o
            wide` and the log of that pod. If it is Ready, check that Prometheus reaches port 4285 there.

      - alert: D8RegistryStorageIncomplete
        expr: |-
          max by (node) (d8_registry_storage_replica_full) == 0
          unless on (node) d8_registry_store_writable{reason="NotWritable"}
          and on () d8_registry_managed > 0
        for: 2h
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "The replica on {{ $labels.node }} lacks part of the expected set."
          description: >-
            `kubectl registry status` shows its progress and error, and `kubectl registry images missing` the gaps. A
            slow link needs only time. With no upstream, push the missing images.

      - alert: D8RegistryImagesNotReplicated
        expr: |-
          max by (node) (d8_registry_storage_single_copy_images) > 0
          and on () count(max by (node) (d8_registry_storage_replica_full)) > 1
        for: 1h
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "{{ $value }} pushed images exist only on {{ $labels.node }}."
          description: >-
            They are lost with that disk, so keep the bundle. `kubectl registry status` shows which replicas are down
            or out of room.

      - alert: D8RegistryStorageNotReclaimed
        expr: |-
          time() - max by (node) (d8_registry_storage_last_collection_timestamp_seconds) > 7 * 86400
          and on (node) time() - d8_registry_storage_started_timestamp_seconds > 7 * 86400
          and on () d8_registry_managed > 0
        for: 1h
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "The replica on {{ $labels.node }} has not collected garbage for a week."
          description: >-
            Old releases pile up. `kubectl get rop` shows why the last collections failed, and `kubectl registry gc`
            runs one now, even with storage.garbageCollection.enabled off.

      - alert: D8RegistryStorageUpdateBlocked
        expr: |-
          max by (reason) (d8_registry_storage_update_blocked) > 0
          and on () d8_registry_managed > 0
        for: 1h
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "No outdated replica can be replaced safely ({{ $labels.reason }})."
          description: >-
            The old pods keep serving. For PeerNotReady repair the other replica. For ImageNotPulled see the log of
            the node's registry-agent-installer pod. For OnlyCopy let another replica catch up; `kubectl registry
            status` shows what it lacks. A mistyped storage.path or storage.nodeSelector has the same effect.

      - alert: D8RegistryStoreWritesRefused
        expr: |-
          max by (node, reason) (d8_registry_store_writable) == 0
          and on () d8_registry_managed > 0
        for: 2m
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The store on {{ $labels.node }} refuses writes ({{ $labels.reason }})."
          description: >-
            It serves what it holds, but takes no new image. For BudgetExhausted run `kubectl registry gc` or raise
            storage.size. For ReserveExhausted free or grow the disk. For NotWritable, `kubectl registry status` names
            the directory and the command that repairs it.

      - alert: D8RegistryStoreNearlyFull
        expr: |-
          max by (node) (d8_registry_store_used_bytes) / (max by (node) (d8_registry_store_budget_bytes) > 0) > 0.85
          and on (node) d8_registry_store_writable == 1
          and on () d8_registry_managed > 0
        for: 5m
        labels: {severity_level: "6", tier: cluster, d8_module: registry}
        annotations:
          summary: "The store on {{ $labels.node }} uses {{ $value | humanizePercentage }} of its budget."
          description: >-
            The next release may not fit. `kubectl registry gc --dry-run` shows what a collection would free;
            otherwise raise storage.size.

      - alert: D8RegistryStoreUnbounded
        expr: |-
          max by (node) (d8_registry_store_budget_bytes) == 0
          and on () d8_registry_managed > 0
        for: 1h
        labels: {severity_level: "7", tier: cluster, d8_module: registry}
        annotations:
          summary: "The store on {{ $labels.node }} has no budget."
          description: >-
            It may grow until only the reserve of its filesystem is left. Set storage.size in the ModuleConfig.

      - record: node:d8_registry_unrepaired_blobs:sum
        expr: |-
          sum by (node) (d8_registry_syncer_scrub_blobs_total{result="damaged"})
          - sum by (node) (d8_registry_syncer_scrub_blobs_total{result="repaired"})
      - alert: D8RegistryStoreCorrupted
        expr: |-
          node:d8_registry_unrepaired_blobs:sum > 0
          unless node:d8_registry_unrepaired_blobs:sum <= node:d8_registry_unrepaired_blobs:sum offset 1d
        for: 2h
        labels: {severity_level: "4", tier: cluster, d8_module: registry}
        annotations:
          summary: "The replica on {{ $labels.node }} found damaged blobs that it could not fetch again."
          description: >-
            They are set aside and never served. Check that node's disk. The replica's log names them, and `kubectl
            registry images missing` lists the needed images that it lacks; push those again. The alert ends a day after the last loss.
