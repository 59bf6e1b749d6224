include: _direct.yaml
name: a new route is not probed
objects:
  - {kind: RegistryUpstream, name: vendor, spec: {match: images.example, upstream: {host: v.example, auth: {username: u, password: right}}}}
  - {kind: RegistryUpstream, name: hidden, spec: {match: hidden.example, upstream: {host: down.example}}}
  - kind: Pod
    name: user
    spec: {containers: [{name: a, image: "images.example/app:1"}, {name: b, image: "other.example/app:2"}]}
    status: {containerStatuses: [{name: a, imageID: x}, {name: b, imageID: x}]}
expect:
  objects:
    - {kind: RegistryUpstream, name: hidden, status: {accepted: true, probe: null}}
---
name: a wrong password reaches neither the Secret nor a node
objects: [{kind: RegistryUpstream, name: vendor, spec: {upstream: {auth: {password: wrong-secret}}}}]
expect:
  writes: [merge RegistryUpstream/vendor/status, merge RegistryUpstream/vendor/status]
  events: [Warning RegistryUpstream ProbeFailed]
  objects: [{kind: RegistryUpstream, name: vendor, status: {accepted: false, observedGeneration: 2, conflict: "~AuthFailed.*last valid spec keeps serving"}}]
  never: [wrong-secret]
---
name: nor after a restart
restart: true
after: 1m
expect:
  writes: []
---
name: a path that lacks the images that pods have pulled is held back
objects: [{kind: RegistryUpstream, name: vendor, spec: {upstream: {path: empty, auth: {password: right}}}}]
expect:
  objects:
    - {kind: RegistryUpstream, name: vendor, status: {probe: {reason: SentinelMissing, message: "lacks app:1"}}}
    - {kind: RegistryNode, name: w1, spec: {additionalRoutes: [{}, {host: v.example, path: null}]}}
---
name: so is a registry that does not answer
objects: [{kind: RegistryUpstream, name: vendor, spec: {upstream: {host: flaky.example, path: null}}}]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {additionalRoutes: [{}, {host: v.example}]}}]
---
name: until it does
after: 2s
expect:
  objects:
    - {kind: RegistryUpstream, name: vendor, status: {accepted: true, conflict: null}}
    - {kind: RegistryNode, name: w1, spec: {additionalRoutes: [{}, {host: flaky.example}]}}
---
name: an edit that works is never shown as refused
objects: [{kind: RegistryUpstream, name: vendor, spec: {upstream: {host: w.example}}}]
expect:
  events: []
  objects: [{kind: RegistryNode, name: w1, spec: {additionalRoutes: [{}, {host: w.example}]}}]
---
name: a route that the controller cannot reach stays editable
objects: [{kind: RegistryUpstream, name: hidden, spec: {upstream: {host: down2.example}}}]
expect:
  objects:
    - {kind: RegistryUpstream, name: hidden, status: {accepted: true, probe: {reason: Inconclusive}}}
    - {kind: RegistryNode, name: w1, spec: {additionalRoutes: [{host: down2.example}, {}]}}
---
name: a route whose registry has since lost the images that pods pulled
objects:
  - {kind: RegistryUpstream, name: pruned, spec: {match: pruned.example, upstream: {host: p.example, path: empty, auth: {username: u, password: right}}}}
  - kind: Pod
    name: veteran
    spec: {containers: [{name: a, image: "pruned.example/app:1"}]}
    status: {containerStatuses: [{name: a, imageID: x}]}
---
name: is still kept from a wrong password
objects: [{kind: RegistryUpstream, name: pruned, spec: {upstream: {auth: {password: wrong-secret}}}}]
expect:
  objects: [{kind: RegistryUpstream, name: pruned, status: {accepted: false, probe: {reason: AuthFailed}}}]
---
name: and from a registry that does not answer
objects: [{kind: RegistryUpstream, name: pruned, spec: {upstream: {host: down3.example, auth: {password: right}}}}]
expect:
  objects: [{kind: RegistryUpstream, name: pruned, status: {accepted: false, probe: {reason: Unreachable}}}]
---
name: a second object with the match waits
objects: [{kind: RegistryUpstream, name: successor, spec: {match: pruned.example, upstream: {host: down3.example}}}]
expect:
  objects: [{kind: RegistryUpstream, name: successor, status: {accepted: false}}]
---
name: and takes the route over unprobed when the first is deleted
delete: [RegistryUpstream/pruned]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {additionalRoutes: [{}, {}, {match: pruned.example, host: down3.example}]}}]
