include: _direct.yaml
name: each node gets the upstream alone, with its credentials named
expect:
  writes: []
  objects:
    - kind: RegistryNode
      name: w1
      metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: w1, uid: ~w1-uid}]}
      spec:
        cache: false
        backends: [{name: Upstream, host: a.example, path: /ee, scheme: HTTPS, auth: {secretRef: {name: registry-resolved-auth, key: ~^upstream-}}}]
    - {kind: Secret, name: registry-storage-client, data: {addresses: "", username: registry-ro}}
    - kind: RegistryConfig
      status:
        observedGeneration: 1
        effectiveUpstream: {host: a.example, path: /ee}
        effectiveUpstreamAuthDigest: ~^[0-9a-f]{64}$
        conditions: [{type: Valid, status: "True"}, {type: UpstreamValid, status: "True", reason: Probed}, {reason: CacheDisabled}]
  absent: [RegistryStorage/registry]
  never: [secret-a, dTpzZWNyZXQtYQ==]
---
name: a restart, and time, write nothing
restart: true
after: 1h
expect: {writes: [], events: []}
---
name: a new node costs one write
objects: [{kind: Node, name: w2}]
expect: {writes: [create RegistryNode/w2]}
---
name: a node that left loses its layout
delete: [Node/w2]
expect: {writes: [delete RegistryNode/w2]}
---
name: an edited layout is put back
objects: [{kind: RegistryNode, name: w1, spec: {cache: true}}]
expect: {writes: [patch RegistryNode/w1]}
---
name: a rotated password rewrites no node
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {auth: {password: secret-b}}}}}]
expect:
  writes: [merge RegistryConfig/registry/status, patch Secret/registry-resolved-auth, merge RegistryConfig/registry/status]
---
name: a switch writes the new key, then the nodes, then removes the old key
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: "HTTPS://B.Example:443/", path: ce/}}}}]
expect:
  order: [patch Secret/registry-resolved-auth, patch RegistryNode/w1, patch Secret/registry-resolved-auth]
  objects:
    - {kind: RegistryNode, name: w1, spec: {backends: [{host: b.example, path: /ce, mirrors: null}]}}
    - {kind: Secret, name: registry-resolved-auth, keys: [~^upstream-]}
---
name: Unmanaged keeps the layout while a workload needs the in-cluster address
objects:
  - {kind: Deployment, name: app, spec: {template: {spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/app:1"}]}}}}
  - {kind: RegistryConfig, spec: {mode: Unmanaged}}
expect:
  objects:
    - {kind: RegistryNode, name: w1, spec: {backends: [{host: b.example}]}}
    - {kind: RegistryConfig, status: {conditions: [{message: ~Deployment d8-system/app}, {reason: Unmanaged}, {}]}}
---
name: and then empties it
delete: [Deployment/app]
expect:
  objects:
    - {kind: RegistryNode, name: w1, spec: {backends: null}}
    - {kind: Secret, name: registry-resolved-auth, keys: []}
    - {kind: RegistryConfig, status: {effectiveUpstream: null}}
