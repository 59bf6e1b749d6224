include: _replicas.yaml
name: nothing is written before the night hour
after: 3h16m59s
expect: {writes: []}
---
name: then the schedule fires, and is recorded first
after: 1s
expect:
  order: [patch ConfigMap/registry-collections, create RegistryOperation/gc-20300101-031700]
  objects:
    - {kind: RegistryOperation, name: gc-20300101-031700, spec: {type: GarbageCollection, cause: '~"17 3 \* \* \*"'}, status: {phase: Pending}}
    - {kind: ConfigMap, name: registry-collections, data: {triggers.json: {format: 1, due: "2030-01-02T03:17:00Z", owed: null, starting: null}}}
---
name: a store runs out of room while that operation is active
after: 1m
objects:
  - kind: RegistryStorage
    status: {replicas: [{node: m1, address: "10.0.0.1:4281", role: Leader, store: {writable: false, reason: BudgetExhausted}}]}
expect:
  absent: [RegistryOperation/gc-20300101-031800]
  objects: [{kind: ConfigMap, name: registry-collections, data: {triggers.json: {owed: {refusal: ~m1}}}}]
---
name: its collection follows when the first is gone, under a new controller too
after: 1m
restart: true
delete: [RegistryOperation/gc-20300101-031700]
expect:
  objects: [{kind: RegistryOperation, name: gc-20300101-031900, spec: {cause: The store on m1 refuses writes (BudgetExhausted).}, status: {phase: Pending}}]
---
name: neither fires again when no operation is left to show for it
after: 1m
restart: true
delete: [RegistryOperation/gc-20300101-031900]
expect: {writes: []}
---
name: the triggers are turned off
objects: [{kind: RegistryConfig, spec: {storage: {garbageCollection: {enabled: false}}}}]
---
name: and the night passes
after: 48h
expect: {writes: []}
