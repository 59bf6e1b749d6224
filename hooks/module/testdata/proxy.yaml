include: _active.yaml
name: a proxy that does not work is held back, and the other settings are not
settings: {mode: Managed, primary: {upstream: {host: b.example}}, proxy: {httpsProxy: "http://down:3128"}}
expect:
  internal: {proxy: {httpsProxy: ""}, message: "~previous proxy setting stays.*connection refused", config: {primary: {upstream: {host: b.example}}}}
---
name: one that works is taken
settings: {mode: Managed, primary: {upstream: {host: b.example}}, proxy: {httpsProxy: "http://up:3128", noProxy: [a, b]}}
expect:
  internal: {proxy: {httpsProxy: "http://up:3128", noProxy: "a,b"}, message: "", proxyTrial: {subject: ""}}
---
name: on the way to an air gap, the upstream that is held keeps its proxy
objects:
  - {kind: ConfigMap, name: registry-layout, data: {layout.json: {cache: true, backends: [{name: Upstream, host: b.example}]}}}
settings: {mode: Managed, storage: {cache: true, source: {expectedDigests: 1}}, proxy: {httpsProxy: "http://down:3128"}}
expect:
  internal: {proxy: {httpsProxy: "http://up:3128"}, message: ~previous proxy setting stays, config: {primary: null}}
---
name: until it is let go
objects:
  - {kind: ConfigMap, name: registry-layout, data: {layout.json: {cache: true, backends: [{name: Storage, host: "10.0.0.1:4281"}]}}}
expect:
  internal: {proxy: {httpsProxy: "http://down:3128"}, message: ""}
