include: _active.yaml
name: force does not wait for workloads
settings: {mode: Unmanaged}
objects:
  - {kind: Pod, name: app, spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/a:1"}]}}
  - {kind: RegistryConfig, metadata: {annotations: {registry.deckhouse.io/force-removal: "true"}}}
  - {kind: Secret, name: registry-state, data: {state.json: {stage: Draining}}}
expect: {internal: {stage: Cleaning}}
---
name: it still gives the cleaners a minute
after: 59s
objects: [{kind: Secret, name: registry-state, data: {state.json: {stage: Cleaning}}}]
expect: {internal: {stage: Cleaning}}
---
name: and no more
after: 1s
expect: {internal: {stage: "Off"}}
