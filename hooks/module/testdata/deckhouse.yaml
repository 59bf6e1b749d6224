name: a platform build takes images, proxy and paths from Deckhouse
global:
  modulesImages: {registry: {base: d8.example/ee}, digests: {registry: {registrySyncer: "sha256:abc"}}}
  clusterConfiguration: {proxy: {httpsProxy: "http://proxy:3128", noProxy: [a, b]}}
settings: {mode: Managed, storage: {cache: true, source: {expectedDigests: 1}}}
objects:
  - {kind: NodeGroup, name: master, spec: {systemType: Immutable}}
  - {kind: ConfigMap, name: registry-layout, data: {layout.json: {backends: [{name: Storage, host: "m:4281", auth: {secretRef: {key: storage}}}]}}}
expect:
  internal:
    deckhouse: true
    images: {syncer: "d8.example/ee@sha256:abc", pullSecret: deckhouse-registry}
    proxy: {httpsProxy: "http://proxy:3128", noProxy: "a,b"}
    node: {containerdRegistryDir: /etc/containerd/registry.d}
    store: {path: /var/lib/deckhouse/registry}
    layout: null
---
name: the first layout waits for its credentials
objects: [{kind: Secret, name: registry-resolved-auth, data: {storage: dTpw, unnamed: eDp5}}]
expect:
  internal: {layout: {spec: {backends: [{name: Storage}]}, auth: {storage: dTpw, unnamed: null}}}
