include: _direct.yaml
name: a dead address changes nothing but the status
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: down.example}}}}]
expect:
  writes: [merge RegistryConfig/registry/status, merge RegistryConfig/registry/status]
  objects:
    - kind: RegistryConfig
      status:
        effectiveUpstream: {host: a.example}
        conditions: [{}, {status: "False", reason: Unreachable, message: connection refused; the cluster stays on a.example/ee}, {}]
---
name: nor after a restart
restart: true
expect: {writes: []}
---
name: nor when RegistryConfig is made anew, without its status
delete: [RegistryConfig/registry]
objects: [{kind: RegistryConfig, spec: {mode: Managed, primary: {upstream: {host: down.example}}}}]
expect:
  writes: [merge RegistryConfig/registry/status, merge RegistryConfig/registry/status]
  objects: [{kind: RegistryConfig, status: {effectiveUpstream: {host: a.example}}}]
---
name: nor when the record is lost
delete: [ConfigMap/registry-layout]
expect: {writes: [create ConfigMap/registry-layout]}
---
name: a password that does not work is not taken
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: a.example, path: /ee, auth: {username: u, password: wrong-secret}}}}}]
expect:
  writes: [merge RegistryConfig/registry/status, merge RegistryConfig/registry/status]
  objects: [{kind: RegistryConfig, status: {conditions: [{}, {reason: AuthFailed}, {}]}}]
  never: [wrong-secret]
  events: [Warning RegistryConfig AuthFailed]
  metrics: {"upstream_probes_total{outcome=auth}": 1, "upstream_probes_total{outcome=accepted}": 0, "upstream_valid{}": 0, "config_valid{}": 1}
---
name: an invalid spec names its field
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {ca: garbage}}}}]
expect:
  writes: [merge RegistryConfig/registry/status]
  objects: [{kind: RegistryConfig, status: {conditions: [{status: "False", reason: InvalidSpec, message: ~^spec.primary.upstream.ca}, {}, {}]}}]
---
name: a wrong path is caught by an image that runs
objects:
  - kind: Pod
    name: app
    metadata: {namespace: team}
    spec: {containers: [{name: c, image: "a.example/ee/app:1"}]}
    status: {containerStatuses: [{name: c, imageID: some}]}
  - {kind: RegistryConfig, spec: {primary: {upstream: {ca: null, path: /empty, auth: null}}}}
expect:
  objects: [{kind: RegistryConfig, status: {conditions: [{}, {reason: SentinelMissing, message: ~lacks app:1}, {}]}}]
---
name: an upstream that is down at first
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: flaky.example, path: /ee}}}}]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {backends: [{host: a.example}]}}]
---
name: is applied when a retry passes, and the old name is answered while the pod uses it
after: 3s
expect:
  objects:
    - {kind: RegistryNode, name: w1, spec: {backends: [{host: flaky.example, auth: null, mirrors: [{host: a.example, path: /ee, failover: null, auth: null}]}]}}
    - {kind: Secret, name: registry-resolved-auth, keys: []}
---
name: and no longer
delete: [Pod/app]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {backends: [{mirrors: null}]}}]
