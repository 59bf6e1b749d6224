# The cases of alerts.yaml that take hours, in longer steps.
rule_files: [../../../monitoring/prometheus-rules/*.yaml]
evaluation_interval: 30m
tests:
  - name: D8RegistryAirGapTransitionHeld fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x12}
      - {series: 'd8_registry_air_gap_transition_held', values: 1+0x12}
    promql_expr_test:
      - {eval_time: 330m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryAirGapTransitionHeld", alertstate="firing"})'}
      - {eval_time: 360m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryAirGapTransitionHeld", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryAirGapTransitionHeld"}', value: 1}]}
  - name: D8RegistryNodeRunningFromDisk fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x2}
      - {series: 'd8_registry_node_layout_from_disk{node="a"}', values: 1+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeRunningFromDisk", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeRunningFromDisk", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryNodeRunningFromDisk", node="a"}', value: 1}]}
  - name: D8RegistryStaleCacheData fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x48}
      - {series: 'd8_registry_storage_stale_data_bytes{node="a"}', values: 4096+0x48}
    promql_expr_test:
      - {eval_time: 1410m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStaleCacheData", alertstate="firing"})'}
      - {eval_time: 1440m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStaleCacheData", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStaleCacheData", node="a"}', value: 1}]}
  - name: D8RegistryAgentCertificateExpiring fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_agent_certificate_expiry_timestamp_seconds{job="registry-agent",node="a"}', values: 600000+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentCertificateExpiring", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentCertificateExpiring", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryAgentCertificateExpiring", node="a"}', value: 1}]}
  - name: D8RegistryStorageIncomplete fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x4}
      - {series: 'd8_registry_storage_replica_full{node="a"}', values: 0+0x4}
    promql_expr_test:
      - {eval_time: 90m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageIncomplete", alertstate="firing"})'}
      - {eval_time: 120m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageIncomplete", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStorageIncomplete", node="a"}', value: 1}]}
  - name: D8RegistryImagesNotReplicated fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_storage_single_copy_images{node="a"}', values: 3+0x2}
      - {series: 'd8_registry_storage_replica_full{node="a"}', values: 1+0x2}
      - {series: 'd8_registry_storage_replica_full{node="b"}', values: 1+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryImagesNotReplicated", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryImagesNotReplicated", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryImagesNotReplicated", node="a"}', value: 1}]}
  - name: D8RegistryStorageNotReclaimed fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x2}
      - {series: 'd8_registry_storage_last_collection_timestamp_seconds{node="a"}', values: -700000+0x2}
      - {series: 'd8_registry_storage_started_timestamp_seconds{node="a"}', values: -700000+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageNotReclaimed", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageNotReclaimed", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStorageNotReclaimed", node="a"}', value: 1}]}
  - name: D8RegistryStorageUpdateBlocked fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x2}
      - {series: 'd8_registry_storage_update_blocked{reason="OnlyCopy"}', values: 1+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, reason) (ALERTS{alertname="D8RegistryStorageUpdateBlocked", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, reason) (ALERTS{alertname="D8RegistryStorageUpdateBlocked", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStorageUpdateBlocked", reason="OnlyCopy"}', value: 1}]}
  - name: D8RegistryStoreUnbounded fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x2}
      - {series: 'd8_registry_store_budget_bytes{node="a"}', values: 0+0x2}
    promql_expr_test:
      - {eval_time: 30m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreUnbounded", alertstate="firing"})'}
      - {eval_time: 60m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreUnbounded", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStoreUnbounded", node="a"}', value: 1}]}
  - name: D8RegistryStoreCorrupted fires
    interval: 30m
    input_series:
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="damaged"}', values: 2+0x4}
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="repaired"}', values: 1+0x4}
    promql_expr_test:
      - {eval_time: 90m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreCorrupted", alertstate="firing"})'}
      - {eval_time: 120m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreCorrupted", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStoreCorrupted", node="a"}', value: 1}]}
  - name: a lost blob is reported for a day
    interval: 30m
    input_series:
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="damaged"}', values: 1+0x49}
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="repaired"}', values: 0+0x49}
    promql_expr_test:
      - {eval_time: 23h, expr: 'count(ALERTS{alertname="D8RegistryStoreCorrupted"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 1470m, expr: 'ALERTS{alertname="D8RegistryStoreCorrupted"}'}
