include: _active.yaml
name: settings become values
expect:
  internal:
    stage: Active
    message: ""
    deckhouse: false
    images: {controller: "controller:1"}
    node: {containerdRegistryDir: /etc/containerd/certs.d}
    store: {enabled: true, replicas: 1, path: /data/store}
    config:
      mode: Managed
      primary: {upstream: {host: a.example, scheme: HTTPS, auth: {username: license-token, password: KEY}}}
      storage: {cache: true, path: /data/store}
    pki: {serial: 1, signer: 0, authorities: [{cert: ~BEGIN CERTIFICATE}], passwords: {read: "~.{26}"}}
---
name: invalid settings keep the previous ones
settings: {mode: Managed, primary: {upstream: {host: a.example, path: "a b"}}}
expect:
  internal: {stage: Active, message: ~primary.upstream.path, config: {storage: {cache: true}}, pki: {serial: 1}}
---
name: a render replaces a direct edit whole, so that no password meets another host
objects:
  - {kind: RegistryConfig, metadata: {annotations: {registry.deckhouse.io/checksum: old}}, spec: {primary: {upstream: {host: edited.example, path: /x}}}}
  - {kind: RegistryNode, name: w1, spec: {backends: [{name: Storage}]}}
settings: {mode: Managed, primary: {upstream: {host: a.example, auth: {license: NEW}}}}
expect:
  objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: a.example, path: null, auth: {password: NEW}}}}}]
  # The cache is off, but a node lists the store, so it stays where it is.
  internal: {store: {enabled: true, path: /data/store, nodeSelector: {disk: big}}}
---
name: and stays while a live agent still uses it
objects: [{kind: RegistryNode, name: w1, spec: {backends: [{name: Upstream}]}, status: {activeBackends: [Storage]}}]
expect: {internal: {store: {enabled: true}}}
---
name: a dead one does not count
objects:
  - {kind: RegistryNode, name: w1, status: {activeBackends: [Upstream]}}
  - {kind: RegistryNode, name: dead, status: {activeBackends: [Storage]}}
expect: {internal: {store: {enabled: false}}}
