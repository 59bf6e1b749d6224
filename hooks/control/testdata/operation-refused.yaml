include: _direct.yaml
name: without a cache an operation is refused
objects: [{kind: RegistryOperation, name: early, spec: {type: GarbageCollection}}]
expect:
  writes: [patch RegistryOperation/early/status]
  events: [Warning RegistryOperation NoCache]
  objects: [{kind: RegistryOperation, name: early, status: {phase: Failed, reason: NoCache, acceptedAt: null, finishedAt: "2030-01-01T00:00:00Z"}}]
---
name: the cache is turned on
objects: [{kind: RegistryConfig, spec: {storage: {cache: true, garbageCollection: {enabled: false}}}}]
---
name: so it is before a replica has reported
after: 1h
objects: [{kind: RegistryOperation, name: eager, spec: {type: GarbageCollection}}]
expect:
  objects: [{kind: RegistryOperation, name: eager, status: {phase: Failed, reason: NoReplicas}}]
---
name: each is kept for a day
after: 22h59m59s
restart: true
expect: {writes: [], events: []}
---
name: and then deleted
after: 1s
expect: {writes: [delete RegistryOperation/early]}
