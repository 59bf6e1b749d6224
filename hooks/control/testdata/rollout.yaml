include: _cached.yaml
name: a pod is not replaced before its node has the new image
objects:
  - kind: Pod
    name: installer
    metadata: {labels: {app: registry-agent-installer}}
    spec: {nodeName: m1, containers: [{args: ["--syncer-image=syncer:1"]}]}
    status: {conditions: [{type: Ready, status: "True"}]}
  - {kind: StatefulSet, name: registry-storage, spec: {template: {spec: {containers: [{name: syncer, image: "syncer:2"}]}}}, status: {observedGeneration: 2, updateRevision: two}}
expect: {writes: [], metrics: {"storage_update_blocked{reason=ImageNotPulled}": 1}}
---
name: then it is, and the nodes keep its address meanwhile
objects: [{kind: Pod, name: installer, spec: {containers: [{args: ["--syncer-image=syncer:2"]}]}}]
expect:
  absent: [Pod/registry-storage-0]
  objects: [{kind: RegistryNode, name: w1, spec: {backends: [{name: Storage}, {}]}}]
