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
