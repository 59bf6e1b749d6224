name: no settings means off
objects:
  - {kind: Node, name: m1, metadata: {labels: {node-role.kubernetes.io/control-plane: "", disk: big}}, status: &ready {conditions: [{type: Ready, status: "True"}]}}
  - {kind: Node, name: w1, status: *ready}
  - {kind: Node, name: dead}
expect:
  writes: []
  internal: {stage: "Off", pki: null}
---
name: the module is turned on
settings:
  mode: Managed
  primary: {upstream: {host: a.example, auth: {license: "KEY\n"}}}
  storage: {cache: true, path: /data/store/, nodeSelector: {disk: big}}
