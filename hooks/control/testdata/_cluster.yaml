name: a master, a worker and what Helm renders
objects:
  - {kind: Node, name: m1, metadata: {labels: {master: ""}}, status: &ready {conditions: [{type: Ready, status: "True"}]}}
  - {kind: Node, name: w1, status: *ready}
  - {kind: Secret, name: registry-storage-access, data: {ca.crt: STORE-CA, read-password: read-secret, sync-password: sync-secret}}
expect:
  writes: []
