include: ../_cached.yaml
name: a workload that the stored count does not know holds the upstream
objects:
  - {kind: ConfigMap, name: registry-usage, data: {usage.json: {names: {current: [{host: a.example, path: /ee}]}}}}
  - {kind: Deployment, name: new, spec: {template: {spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/new:1"}]}}}}
  - {kind: RegistryConfig, spec: {primary: null}}
  - kind: RegistryStorage
    status:
      replicas:
        - {node: m1, address: "10.0.0.1:4281", syncerStartedAt: "2030-01-01T00:00:00Z", full: true, verifiedSet: "aa4c19595cb4cc5f", inUseSet: e3b0c44298fc1c14}
expect:
  objects: [{kind: RegistryStorage, spec: {upstream: {host: a.example}}, status: {conditions: [{}, {reason: ImagesInUseMissing}, {}, {}]}}]
---
name: and without it the upstream goes
delete: [Deployment/new]
expect:
  objects: [{kind: RegistryStorage, spec: {upstream: null}}]
