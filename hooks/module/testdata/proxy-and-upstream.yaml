include: _active.yaml
name: a proxy that reaches only the new upstream waits while that one's login is wrong
objects:
  - {kind: ConfigMap, name: registry-layout, data: {layout.json: {backends: [{name: Upstream, host: a.example}]}}}
  - {kind: ConfigMap, name: registry-usage, data: {usage.json: {running: ["app:1"]}}}
settings: {mode: Managed, primary: {upstream: {host: c.example, auth: {license: wrong}}}, proxy: {httpsProxy: "http://only-c:3128"}}
expect:
  internal: {proxy: {httpsProxy: ""}, message: "~previous proxy setting stays.*connection refused.*AuthFailed"}
---
name: or its path
settings: {mode: Managed, primary: {upstream: {host: c.example, path: empty}}, proxy: {httpsProxy: "http://only-c:3128"}}
expect:
  internal: {proxy: {httpsProxy: ""}, message: "~SentinelMissing: lacks app:1"}
---
name: it is taken when the new upstream is sure to pass
settings: {mode: Managed, primary: {upstream: {host: c.example}}, proxy: {httpsProxy: "http://only-c:3128"}}
expect:
  internal: {proxy: {httpsProxy: "http://only-c:3128"}, message: ""}
---
name: one that reaches both needs no more than that
settings: {mode: Managed, primary: {upstream: {host: c.example, auth: {license: wrong}}}, proxy: {httpsProxy: "http://up:3128"}}
expect:
  internal: {proxy: {httpsProxy: "http://up:3128"}, message: ""}
