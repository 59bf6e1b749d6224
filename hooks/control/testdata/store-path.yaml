include: _cached.yaml
name: the only replica is not sent to another directory while it alone has an image
objects:
  - {kind: Pod, name: registry-storage-0, spec: {containers: [{name: syncer, args: ["--store-path=/old"]}]}}
  - {kind: RegistryStorage, status: {replicas: [{node: m1, address: "10.0.0.1:4281", singleCopyImages: 1}]}}
  - kind: StatefulSet
    name: registry-storage
    spec: {template: {spec: {containers: [{name: syncer, image: "syncer:1", args: ["--node-ip=x", "--store-path=/new"]}]}}}
    status: {observedGeneration: 2, updateRevision: two}
expect:
  objects: [{kind: Pod, name: registry-storage-0}]
  metrics: {"storage_update_blocked{reason=OnlyCopy}": 1}
---
name: but it restarts in its own
objects:
  - kind: StatefulSet
    name: registry-storage
    spec: {template: {spec: {containers: [{name: syncer, image: "syncer:1", args: ["--store-path=/old"]}]}}}
    status: {observedGeneration: 3, updateRevision: three}
expect: {absent: [Pod/registry-storage-0]}
