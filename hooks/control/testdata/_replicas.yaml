include: _cached.yaml
name: a second replica reports
objects:
  - {kind: Node, name: m2, metadata: {labels: {master: ""}}, status: {conditions: [{type: Ready, status: "True"}]}}
  - kind: RegistryStorage
    status: {replicas: [{node: m1, address: "10.0.0.1:4281", role: Leader}, {node: m2, address: "10.0.0.2:4281", role: Follower}]}
