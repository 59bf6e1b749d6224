# For `promtool test rules`. Each alert is pending just before its time, fires after it, and has a near miss.
rule_files: [../../../monitoring/prometheus-rules/*.yaml]
evaluation_interval: 1m
tests:
  - name: D8RegistryConfigInvalid fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x11}
      - {series: 'd8_registry_config_valid', values: 0+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryConfigInvalid", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryConfigInvalid", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryConfigInvalid"}', value: 1}]}
  - name: D8RegistryConfigInvalid stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_config_valid', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryConfigInvalid"}'}
  - name: D8RegistrySettingsInvalid fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_settings_valid', values: 0+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistrySettingsInvalid", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistrySettingsInvalid", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistrySettingsInvalid"}', value: 1}]}
  - name: D8RegistrySettingsInvalid stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_settings_valid', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistrySettingsInvalid"}'}
  - name: D8RegistryUpstreamProbeFailing fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x21}
      - {series: 'd8_registry_upstream_probes_total{outcome="auth"}', values: 0+2x21}
      - {series: 'd8_registry_upstream_probes_total{outcome="accepted"}', values: 0+1x21}
      - {series: 'd8_registry_upstream_valid', values: 0+0x21}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count by (alertname, outcome) (ALERTS{alertname="D8RegistryUpstreamProbeFailing", alertstate="firing"})'}
      - {eval_time: 21m, expr: 'count by (alertname, outcome) (ALERTS{alertname="D8RegistryUpstreamProbeFailing", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryUpstreamProbeFailing", outcome="auth"}', value: 1}]}
  - name: D8RegistryUpstreamProbeFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_upstream_probes_total{outcome="auth"}', values: 0+1x20}
      - {series: 'd8_registry_upstream_valid', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryUpstreamProbeFailing"}'}
  - name: D8RegistryUpstreamRejected fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x21}
      - {series: 'd8_registry_upstreams_rejected{reason="MatchConflict"}', values: 2+0x21}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count by (alertname, reason) (ALERTS{alertname="D8RegistryUpstreamRejected", alertstate="firing"})'}
      - {eval_time: 21m, expr: 'count by (alertname, reason) (ALERTS{alertname="D8RegistryUpstreamRejected", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryUpstreamRejected", reason="MatchConflict"}', value: 1}]}
  - name: D8RegistryUpstreamRejected stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_upstreams_rejected{reason="MatchConflict"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryUpstreamRejected"}'}
  - name: D8RegistryAirGapTransitionHeld stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_air_gap_transition_held', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryAirGapTransitionHeld"}'}
  - name: D8RegistryControllerDown fires
    interval: 1m
    promql_expr_test:
      - {eval_time: 9m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryControllerDown", alertstate="firing"})'}
      - {eval_time: 16m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryControllerDown", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryControllerDown"}', value: 1}]}
  - name: D8RegistryControllerDown stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryControllerDown"}'}
  - name: D8RegistryOperatorDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="registry-operator"}', values: 0+0x21}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryOperatorDown", alertstate="firing"})'}
      - {eval_time: 21m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryOperatorDown", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryOperatorDown"}', value: 1}]}
  - name: D8RegistryOperatorDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="registry-operator"}', values: 1+0x20}
      - {series: 'up{job="other"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryOperatorDown"}'}
  - name: D8RegistryDrainStuck fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_drain_seconds', values: 1501+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryDrainStuck", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryDrainStuck", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryDrainStuck"}', value: 1}]}
  - name: D8RegistryDrainStuck stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_drain_seconds', values: 1500+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryDrainStuck"}'}
  - name: D8RegistryCRDMigrationFailing fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_crd_migration_failing{crd="a"}', values: 1+0x36}
    promql_expr_test:
      - {eval_time: 29m, expr: 'count by (alertname, crd) (ALERTS{alertname="D8RegistryCRDMigrationFailing", alertstate="firing"})'}
      - {eval_time: 36m, expr: 'count by (alertname, crd) (ALERTS{alertname="D8RegistryCRDMigrationFailing", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryCRDMigrationFailing", crd="a"}', value: 1}]}
  - name: D8RegistryCRDMigrationFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_crd_migration_failing{crd="a"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryCRDMigrationFailing"}'}
  - name: D8RegistryNodeNotConverged fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x26}
      - {series: 'd8_registry_node_reconciled{node="a"}', values: 0+0x26}
      - {series: 'd8_registry_node_reconciled{node="b"}', values: 1+0x26}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeNotConverged", alertstate="firing"})'}
      - {eval_time: 26m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeNotConverged", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryNodeNotConverged", node="a"}', value: 1}]}
  - name: D8RegistryNodeNotConverged stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_node_reconciled{node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryNodeNotConverged"}'}
  - name: D8RegistryNodeRunningFromDisk stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_node_layout_from_disk{node="a"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryNodeRunningFromDisk"}'}
  - name: D8RegistryNodeForeignRegistryConfig fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x11}
      - {series: 'd8_registry_node_foreign_registry_config{node="a"}', values: 1+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeForeignRegistryConfig", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryNodeForeignRegistryConfig", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryNodeForeignRegistryConfig", node="a"}', value: 1}]}
  - name: D8RegistryNodeForeignRegistryConfig stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_node_foreign_registry_config{node="a"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryNodeForeignRegistryConfig"}'}
  - name: D8RegistryStaleCacheData stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_storage_stale_data_bytes{node="a"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStaleCacheData"}'}
  - name: D8RegistryAgentNotReady fires
    interval: 1m
    input_series:
      - {series: 'up{job="registry-agent",node="a"}', values: 0+0x21}
      - {series: 'up{job="registry-agent",node="b"}', values: 1+0x21}
      - {series: 'd8_registry_agent_ready{job="registry-agent",node="b"}', values: 0+0x21}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentNotReady", alertstate="firing"})'}
      - {eval_time: 21m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentNotReady", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryAgentNotReady", node="a"}', value: 1}, {labels: '{alertname="D8RegistryAgentNotReady", node="b"}', value: 1}]}
  - name: D8RegistryAgentNotReady stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="registry-agent",node="a"}', values: 1+0x20}
      - {series: 'd8_registry_agent_ready{job="registry-agent",node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryAgentNotReady"}'}
  - name: D8RegistryAgentRestartingTooOften fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_started_timestamp_seconds{job="registry-agent",node="a"}', values: 1 2 3 4 5 6+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentRestartingTooOften", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentRestartingTooOften", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryAgentRestartingTooOften", node="a"}', value: 1}]}
  - name: D8RegistryAgentRestartingTooOften stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_started_timestamp_seconds{job="registry-agent",node="a"}', values: 1 2 3 4 5+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryAgentRestartingTooOften"}'}
  - name: D8RegistryAgentCutOff fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_api_connected{job="registry-agent",node="a"}', values: 0+0x36}
    promql_expr_test:
      - {eval_time: 29m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentCutOff", alertstate="firing"})'}
      - {eval_time: 36m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryAgentCutOff", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryAgentCutOff", node="a"}', value: 1}]}
  - name: D8RegistryAgentCutOff stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_api_connected{job="registry-agent",node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryAgentCutOff"}'}
  - name: D8RegistryAgentCertificateExpiring stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_certificate_expiry_timestamp_seconds{job="registry-agent",node="a"}', values: 700000+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryAgentCertificateExpiring"}'}
  - name: D8RegistryPullsFailing fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_requests_total{job="registry-agent",node="a",result="failed"}', values: 0+6x16}
      - {series: 'd8_registry_agent_requests_total{job="registry-agent",node="a",result="ok"}', values: 0+94x16}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryPullsFailing", alertstate="firing"})'}
      - {eval_time: 16m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryPullsFailing", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryPullsFailing", node="a"}', value: 1}]}
  - name: D8RegistryPullsFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_requests_total{job="registry-agent",node="a",result="failed"}', values: 0+4x20}
      - {series: 'd8_registry_agent_requests_total{job="registry-agent",node="a",result="not_found"}', values: 0+96x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryPullsFailing"}'}
  - name: D8RegistryCredentialsRefused fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_source_failures_total{job="registry-agent",source="upstream",cause="denied"}', values: 0+1x21}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count by (alertname, source) (ALERTS{alertname="D8RegistryCredentialsRefused", alertstate="firing"})'}
      - {eval_time: 21m, expr: 'count by (alertname, source) (ALERTS{alertname="D8RegistryCredentialsRefused", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryCredentialsRefused", source="upstream"}', value: 1}]}
  - name: D8RegistryCredentialsRefused stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_agent_source_failures_total{job="registry-agent",source="upstream",cause="denied"}', values: 7+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryCredentialsRefused"}'}
  - name: D8RegistryStorageLeaderAbsent fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x16}
      - {series: 'd8_registry_storage_enabled', values: 1+0x16}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryStorageLeaderAbsent", alertstate="firing"})'}
      - {eval_time: 16m, expr: 'count by (alertname) (ALERTS{alertname="D8RegistryStorageLeaderAbsent", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStorageLeaderAbsent"}', value: 1}]}
  - name: D8RegistryStorageLeaderAbsent stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_storage_enabled', values: 1+0x20}
      - {series: 'd8_registry_storage_leader{node="a"}', values: 0+0x20}
      - {series: 'd8_registry_storage_leader{node="b"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStorageLeaderAbsent"}'}
  - name: D8RegistryStorageReplicaDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="registry-storage",node="a"}', values: 0+0x16}
    promql_expr_test:
      - {eval_time: 9m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageReplicaDown", alertstate="firing"})'}
      - {eval_time: 16m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStorageReplicaDown", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStorageReplicaDown", node="a"}', value: 1}]}
  - name: D8RegistryStorageReplicaDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="registry-storage",node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStorageReplicaDown"}'}
  - name: D8RegistryStorageIncomplete stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_storage_replica_full{node="a"}', values: 0+0x20}
      - {series: 'd8_registry_store_writable{node="a",reason="NotWritable"}', values: 0+0x20}
      - {series: 'd8_registry_storage_replica_full{node="b"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStorageIncomplete"}'}
  - name: D8RegistryImagesNotReplicated stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_storage_single_copy_images{node="a"}', values: 3+0x20}
      - {series: 'd8_registry_storage_replica_full{node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryImagesNotReplicated"}'}
  - name: D8RegistryStorageNotReclaimed stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_storage_last_collection_timestamp_seconds{node="a"}', values: -700000+0x20}
      - {series: 'd8_registry_storage_started_timestamp_seconds{node="a"}', values: 0+0x20}
      - {series: 'd8_registry_storage_last_collection_timestamp_seconds{node="b"}', values: 0+0x20}
      - {series: 'd8_registry_storage_started_timestamp_seconds{node="b"}', values: -700000+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStorageNotReclaimed"}'}
  - name: D8RegistryStorageUpdateBlocked stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_storage_update_blocked', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStorageUpdateBlocked"}'}
  - name: D8RegistryStoreWritesRefused fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x8}
      - {series: 'd8_registry_store_writable{node="a",reason="BudgetExhausted"}', values: 0+0x8}
    promql_expr_test:
      - {eval_time: 1m, expr: 'count by (alertname, node, reason) (ALERTS{alertname="D8RegistryStoreWritesRefused", alertstate="firing"})'}
      - {eval_time: 8m, expr: 'count by (alertname, node, reason) (ALERTS{alertname="D8RegistryStoreWritesRefused", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStoreWritesRefused", node="a", reason="BudgetExhausted"}', value: 1}]}
  - name: D8RegistryStoreWritesRefused stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_store_writable{node="a"}', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStoreWritesRefused"}'}
  - name: D8RegistryStoreNearlyFull fires
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x11}
      - {series: 'd8_registry_store_used_bytes{node="a"}', values: 86+0x11}
      - {series: 'd8_registry_store_budget_bytes{node="a"}', values: 100+0x11}
      - {series: 'd8_registry_store_writable{node="a"}', values: 1+0x11}
    promql_expr_test:
      - {eval_time: 4m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreNearlyFull", alertstate="firing"})'}
      - {eval_time: 11m, expr: 'count by (alertname, node) (ALERTS{alertname="D8RegistryStoreNearlyFull", alertstate="firing"})',
         exp_samples: [{labels: '{alertname="D8RegistryStoreNearlyFull", node="a"}', value: 1}]}
  - name: D8RegistryStoreNearlyFull stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_store_used_bytes{node="a"}', values: 85+0x20}
      - {series: 'd8_registry_store_budget_bytes{node="a"}', values: 100+0x20}
      - {series: 'd8_registry_store_writable{node="a"}', values: 1+0x20}
      - {series: 'd8_registry_store_used_bytes{node="b"}', values: 85+0x20}
      - {series: 'd8_registry_store_budget_bytes{node="b"}', values: 0+0x20}
      - {series: 'd8_registry_store_writable{node="b"}', values: 1+0x20}
      - {series: 'd8_registry_store_used_bytes{node="c"}', values: 100+0x20}
      - {series: 'd8_registry_store_budget_bytes{node="c"}', values: 100+0x20}
      - {series: 'd8_registry_store_writable{node="c"}', values: 0+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStoreNearlyFull"}'}
  - name: D8RegistryStoreUnbounded stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 1+0x20}
      - {series: 'd8_registry_store_budget_bytes{node="a"}', values: 100+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStoreUnbounded"}'}
  - name: D8RegistryStoreCorrupted stays quiet
    interval: 1m
    input_series:
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="damaged"}', values: 2+0x20}
      - {series: 'd8_registry_syncer_scrub_blobs_total{node="a",result="repaired"}', values: 2+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="D8RegistryStoreCorrupted"}'}
  - name: the controller's alerts are quiet while RegistryConfig is Unmanaged
    interval: 1m
    input_series:
      - {series: 'd8_registry_managed', values: 0+0x20}
      - {series: 'd8_registry_config_valid', values: 0+0x20}
      - {series: 'd8_registry_node_reconciled{node="a"}', values: 0+0x20}
      - {series: 'd8_registry_storage_enabled', values: 1+0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: ALERTS}
