include: _direct.yaml
name: the cache is turned on
objects:
  - {kind: RegistryConfig, spec: {storage: {cache: true, size: 50Gi, source: {images: ["app:1"]}}}}
  - kind: StatefulSet
    name: registry-storage
    spec: {template: {spec: {nodeSelector: {master: ""}, containers: [{name: syncer, image: "syncer:1"}]}}}
    status: {observedGeneration: 1, updateRevision: one}
expect:
  objects:
    # No node is sent to a store that has not reported.
    - {kind: RegistryNode, name: w1, spec: {cache: true, backends: [{name: Upstream}]}}
---
name: a replica reports
objects:
  - kind: Pod
    name: registry-storage-0
    metadata: {labels: {app: registry-storage, module: registry, controller-revision-hash: one}}
    spec: {nodeName: m1}
    status:
      conditions: [{type: Ready, status: "True"}]
      containerStatuses: [{name: syncer, state: {running: {startedAt: "2030-01-01T00:00:00Z"}}}]
  - {kind: Lease, name: registry-storage, spec: {holderIdentity: m1}}
  - kind: RegistryStorage
    status: {replicas: [{node: m1, address: "10.0.0.1:4281", role: Leader, syncerStartedAt: "2030-01-01T00:00:00Z", declaredDigests: 1, missingImages: ["app:1"]}]}
