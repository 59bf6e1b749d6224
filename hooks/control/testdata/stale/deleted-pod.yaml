name: the pod that exists is counted, and the one that the test adds to the snapshot is not
objects:
  - {kind: ConfigMap, name: registry-layout, data: {layout.json: {backends: [{name: Upstream, host: a.example, path: /ee}]}}}
  - {kind: Pod, name: app, metadata: {namespace: team}, spec: {containers: [{name: c, image: "a.example/ee/app:1"}]}}
expect:
  objects: [{kind: ConfigMap, name: registry-usage, data: {usage.json: {images: ["app:1"]}}}]
