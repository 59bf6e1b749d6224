include: _active.yaml
name: a proxy that would cut a route off is held back
objects:
  - kind: ConfigMap
    name: registry-layout
    data:
      layout.json:
        backends: [{name: Upstream, host: a.example}]
        additionalRoutes:
          - {match: never-reached.example, host: nodes-only.example}
          - {match: mirrored.example, host: lan.example, mirrors: [{host: outside.example}]}
          - {match: team.example, host: lan.example}
settings: {mode: Managed, primary: {upstream: {host: a.example}}, proxy: {httpsProxy: "http://up:3128"}}
expect:
  internal: {proxy: {httpsProxy: ""}, message: "~route team.example, which may belong in proxy.noProxy: no route to host"}
---
name: until the route goes round it
settings: {mode: Managed, primary: {upstream: {host: a.example}}, proxy: {httpsProxy: "http://up:3128", noProxy: [lan.example]}}
expect:
  internal: {proxy: {httpsProxy: "http://up:3128"}, message: ""}
