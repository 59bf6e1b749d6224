include: _cached.yaml
name: the store comes before the upstream
expect:
  objects:
    - kind: RegistryNode
      name: w1
      spec:
        cache: true
        backends:
          - {name: Storage, host: "10.0.0.1:4281", path: /system/deckhouse, ca: STORE-CA, auth: {secretRef: {key: storage}}}
          - {name: Upstream, host: a.example}
    - kind: RegistryStorage
      spec:
        upstream: {host: a.example, auth: {secretRef: {key: ~^upstream-}}}
        aliases: [{host: a.example, path: /ee}]
        store: {path: /opt/deckhouse/registry, size: 50Gi}
        garbageCollection: {enabled: true, schedule: 17 3 * * *}
        publish: true
        needSync: true
      status: {phase: Filling, leader: m1, fill: {filled: 0, total: 1}, authoritative: false, safeToDropUpstream: false}
    - {kind: Secret, name: registry-storage-client, data: {addresses: "10.0.0.1:4281", password: read-secret}}
  never: [secret-a, read-secret, sync-secret]
---
name: a second replica is a failover mirror
objects:
  - {kind: Node, name: m2, metadata: {labels: {master: ""}}}
  - {kind: RegistryStorage, status: {replicas: [{node: m2, address: "10.0.0.2:4281"}, {node: m1, address: "10.0.0.1:4281"}]}}
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {backends: [{host: "10.0.0.1:4281", mirrors: [{host: "10.0.0.2:4281", failover: true}]}, {}]}}]
---
name: a change of leader rewrites no node
objects: [{kind: Lease, name: registry-storage, spec: {holderIdentity: m2}}]
expect: {writes: [merge RegistryStorage/registry/status, merge RegistryConfig/registry/status]}
---
name: a master that leaves takes its report with it
delete: [Node/m2]
expect:
  objects:
    - {kind: RegistryStorage, status: {replicas: [{node: m1}]}}
    - {kind: RegistryNode, name: w1, spec: {backends: [{mirrors: null}, {}]}}
---
name: Deckhouse's releases and window reach the spec
objects:
  - {kind: NodeGroup, name: master, spec: {disruptions: {automatic: {windows: [{from: "02:30", days: [Sat, Sun]}]}}}}
  - {kind: DeckhouseRelease, name: v1.9.0, spec: {version: v1.9.0}, status: {phase: Superseded}}
  - {kind: DeckhouseRelease, name: v1.10.0, spec: {version: v1.10.0}, status: {phase: Deployed}}
  - {kind: ModuleRelease, name: tool-v1, metadata: {labels: {source: vendor}}, spec: {moduleName: tool, version: 1.0.0}, status: {phase: Deployed}}
  - {kind: ModuleSource, name: vendor, spec: {registry: {repo: vendor.example/modules}}}
expect:
  objects:
    - kind: RegistryStorage
      spec:
        garbageCollection: {schedule: "30 2 * * 0,6"}
        set: {platform: v1.10.0, previousPlatform: v1.9.0, modules: [{name: tool, version: v1.0.0, source: vendor}]}
        moduleSources: [{name: vendor, host: vendor.example, path: /modules}]
---
name: cache off with a mistyped upstream takes nothing away
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: down.example}}, storage: {cache: false, size: null}}}]
expect:
  objects:
    - {kind: RegistryNode, name: w1, spec: {cache: true, backends: [{name: Storage}, {host: a.example}]}}
    - {kind: RegistryStorage, spec: {store: {size: 50Gi}}}
---
name: with one that works, the nodes go first and the store after them
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: a.example}}}}]
expect:
  order: [patch RegistryNode/w1, delete RegistryStorage/registry]
  objects:
    - {kind: RegistryNode, name: w1, spec: {cache: false, backends: [{name: Upstream}]}}
    - {kind: Secret, name: registry-resolved-auth, keys: [~^upstream-]}
