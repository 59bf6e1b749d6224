include: _active.yaml
name: the address is not published before every node serves it
objects:
  - {kind: RegistryNode, name: m1, spec: &layout {backends: [{name: Upstream}]}, status: &served {reconciled: true, observedGeneration: 1}}
  - {kind: RegistryNode, name: w1, spec: *layout, status: *served}
  - {kind: RegistryNode, name: dead, spec: *layout}
expect: {internal: {addressPublished: false}}
---
name: then it is
objects: [{kind: RegistryNode, name: dead, status: {reconciled: true, observedGeneration: 1}}]
expect: {internal: {addressPublished: true}}
---
name: Unmanaged withdraws it, and keeps the last layout rendered
settings: {mode: Unmanaged}
objects:
  - {kind: CronJob, name: report, metadata: {namespace: team}, spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/a:1"}]}}}}}}
  - {kind: Deployment, name: registry-controller, metadata: {labels: {module: registry}}, spec: {template: {spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/c:1"}]}}}}
expect:
  internal: {stage: Draining, addressPublished: false, config: {mode: Managed}, store: {enabled: true}}
---
name: it waits for workloads, across a restart, and says for which
restart: true
objects: [{kind: Secret, name: registry-state, data: {state.json: {stage: Draining, settings: {mode: Managed}}}}]
expect: {internal: {stage: Draining, message: "~: CronJob team/report$"}}
---
name: then the nodes are cleaned
delete: [CronJob/report]
objects:
  - {kind: Pod, name: cleaner-m1, metadata: {labels: {app: registry-agent-cleaner}}, spec: {nodeName: m1}, status: {conditions: [{type: Ready, status: "True"}]}}
  - {kind: Pod, name: cleaner-w1, metadata: {labels: {app: registry-agent-cleaner}}, spec: {nodeName: w1}}
expect: {internal: {stage: Cleaning}}
---
name: it waits for live nodes only
objects: [{kind: Secret, name: registry-state, data: {state.json: {stage: Cleaning}}}]
expect: {writes: [], internal: {stage: Cleaning, message: "~1 in all: w1$"}}
---
name: and then leaves nothing
objects:
  - {kind: Secret, name: registry-resolved-auth}
  - {kind: Pod, name: cleaner-w1, status: {conditions: [{type: Ready, status: "True"}]}}
expect:
  internal: {stage: "Off", message: ""}
  absent: [RegistryNode/w1, Secret/registry-resolved-auth]
