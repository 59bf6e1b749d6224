include: _replicas.yaml
name: an operation made by hand runs with the triggers off
objects:
  - {kind: RegistryConfig, spec: {storage: {garbageCollection: {enabled: false}}}}
  - {kind: RegistryOperation, name: first, spec: {type: GarbageCollection}}
expect:
  objects:
    - kind: RegistryOperation
      name: first
      status:
        phase: Pending
        reason: Accepted
        acceptedAt: "2030-01-01T00:00:00Z"
        deadline: "2030-01-01T01:00:00Z"
        replicas: [{node: m1, phase: Pending}, {node: m2, phase: Pending}]
---
name: a second is refused, though it sorts first and is as old
objects: [{kind: RegistryOperation, name: another, spec: {type: GarbageCollection}}]
expect:
  writes: [patch RegistryOperation/another/status]
  events: [Warning RegistryOperation AnotherOperationActive]
  objects: [{kind: RegistryOperation, name: another, status: {phase: Failed, message: ~first}}]
---
name: one replica starts and the other waits
after: 1m
objects:
  - {kind: Lease, name: registry-storage-gc, spec: {holderIdentity: m1, renewTime: "2030-01-01T00:01:00.000000Z"}}
  - kind: RegistryOperation
    name: first
    status: {replicas: [{node: m1, phase: Running, startedAt: "2030-01-01T00:01:00Z"}, {node: m2, phase: Waiting, reason: Turn}]}
expect:
  events: [Normal RegistryOperation ReplicaRunning, Normal RegistryOperation Turn, Normal RegistryOperation InProgress]
  objects: [{kind: RegistryOperation, name: first, status: {phase: Running, reason: InProgress, startedAt: "2030-01-01T00:01:00Z"}}]
---
name: a long collection that renews its lease is left alone, by a new controller too
after: 2h
restart: true
objects: [{kind: Lease, name: registry-storage-gc, spec: {renewTime: "2030-01-01T02:00:59.000000Z"}}]
expect: {writes: [], events: []}
---
name: the results are added up
objects:
  - kind: RegistryOperation
    name: first
    status:
      replicas:
        - {node: m1, phase: Succeeded, garbageCollection: {removedVersions: [v1.10.0], removedManifests: 3, removedBlobs: 9, reclaimedBytes: 100}}
        - {node: m2, phase: Succeeded, garbageCollection: {removedVersions: [v1.9.0, v1.10.0], removedManifests: 5, removedBlobs: 1, reclaimedBytes: 20}}
expect:
  events: [Normal RegistryOperation ReplicaSucceeded, Normal RegistryOperation ReplicaSucceeded, Normal RegistryOperation Completed]
  objects:
    - kind: RegistryOperation
      name: first
      status:
        phase: Succeeded
        finishedAt: "2030-01-01T02:01:00Z"
        garbageCollection: {removedVersions: [v1.9.0, v1.10.0], removedManifests: 8, removedBlobs: 10, reclaimedBytes: 120}
---
name: the next is accepted
objects: [{kind: RegistryOperation, name: second, spec: {type: GarbageCollection}}]
---
name: the collecting replica dies, and so does the other's node
objects:
  - {kind: Node, name: m2, status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2030-01-01T02:01:00Z"}]}}
  - kind: RegistryOperation
    name: second
    status: {replicas: [{node: m1, phase: Running, startedAt: "2030-01-01T02:01:00Z"}, {node: m2, phase: Waiting, reason: Turn}]}
---
name: the first is lost after five minutes
after: 5m
expect:
  events: [Warning RegistryOperation ReplicaLost]
  objects: [{kind: RegistryOperation, name: second, status: {phase: Running, replicas: [{phase: Failed, reason: ReplicaLost}, {phase: Waiting}]}}]
---
name: and the second after ten
after: 5m
expect:
  events: [Warning RegistryOperation ReplicaLost, Warning RegistryOperation ReplicaFailed]
  objects: [{kind: RegistryOperation, name: second, status: {phase: Failed, reason: ReplicaFailed, message: ~m1.*m2}}]
---
name: a replica whose node is deleted is skipped
delete: [Node/m2]
objects: [{kind: RegistryOperation, name: third, spec: {type: GarbageCollection}, status: {phase: Pending, replicas: [{node: m1, phase: Pending}, {node: m2, phase: Pending}]}}]
expect:
  objects: [{kind: RegistryOperation, name: third, status: {phase: Pending, replicas: [{phase: Pending}, {phase: Skipped, reason: ReplicaGone}]}}]
---
name: the label cancels
objects: [{kind: RegistryOperation, name: third, metadata: {labels: {registry.deckhouse.io/cancel: "true"}}}]
expect:
  objects: [{kind: RegistryOperation, name: third, status: {phase: Canceled, reason: Canceled, replicas: [{phase: Canceled}, {phase: Skipped}]}}]
