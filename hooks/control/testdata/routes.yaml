include: _direct.yaml
name: a route carries its path, and names its credentials and its mirror's
objects:
  - kind: RegistryUpstream
    name: vendor
    spec:
      match: Images.Example:5000
      upstream: {host: v.example, path: virt/, auth: {auth: dTpyb3V0ZS1zZWNyZXQ=}, mirrors: [{host: open.example}, {host: m.example, auth: {username: m, password: p}}]}
expect:
  objects:
    - {kind: RegistryUpstream, name: vendor, status: {accepted: true, conflict: null, conditions: [{type: Accepted, status: "True"}]}}
    - kind: RegistryNode
      name: w1
      spec:
        additionalRoutes:
          - match: images.example:5000
            host: v.example
            path: /virt
            auth: {secretRef: {key: "~^route-images.example_5000-[0-9a-f]+$"}}
            mirrors: [{host: open.example, auth: null}, {auth: {secretRef: {key: ~-mirror-1-}}}]
  never: [route-secret, dTpyb3V0ZS1zZWNyZXQ=]
---
name: newcomers of the same second, a shadow and a bad one displace nothing
objects:
  - {kind: RegistryUpstream, name: another, spec: {match: "images.example:5000", upstream: {host: other.example}}}
  - {kind: RegistryUpstream, name: shadow, spec: {match: "A.example:443", upstream: {host: other.example}}}
  - {kind: RegistryUpstream, name: bad, spec: {match: bad.example, upstream: {host: other.example, ca: garbage}}}
expect:
  writes: [merge RegistryUpstream/another/status, merge RegistryUpstream/shadow/status, merge RegistryUpstream/bad/status]
  objects:
    - {kind: RegistryUpstream, name: another, status: {accepted: false, conflict: ~RegistryUpstream vendor, conditions: [{reason: MatchConflict}]}}
    - {kind: RegistryUpstream, name: shadow, status: {conflict: ~Primary, conditions: [{reason: ShadowsPrimary}]}}
    - {kind: RegistryUpstream, name: bad, status: {conflict: ~^spec.upstream.ca, conditions: [{reason: InvalidSpec}]}}
---
name: an edit that is invalid leaves the route and its credentials serving
objects: [{kind: RegistryUpstream, name: vendor, spec: {upstream: {host: "not a host"}}}]
expect:
  writes: [merge RegistryUpstream/vendor/status]
  objects: [{kind: RegistryUpstream, name: vendor, status: {accepted: false, conflict: ~last valid spec keeps serving}}]
---
name: deleting the winner promotes the next
delete: [RegistryUpstream/vendor]
expect:
  objects:
    - {kind: RegistryUpstream, name: another, status: {accepted: true, conflict: null}}
    - {kind: RegistryNode, name: w1, spec: {additionalRoutes: [{host: other.example, auth: null}]}}
    - {kind: Secret, name: registry-resolved-auth, keys: [~^upstream-]}
