include: _cached.yaml
name: a removed upstream is held, with its credentials
objects:
  - {kind: RegistryConfig, spec: {primary: null}}
  - {kind: Deployment, name: dns, metadata: {namespace: kube-system}, spec: {template: {spec: {containers: [{image: "a.example/ee/app:1"}]}}}}
expect:
  objects:
    - {kind: RegistryStorage, spec: {airGapRequested: true, upstream: {host: a.example}, imagesInUse: ["app:1"]}, status: {upstreamReferences: null}}
    - {kind: Secret, name: registry-resolved-auth, keys: [storage, ~^upstream-]}
    - kind: RegistryConfig
      status:
        effectiveUpstream: {host: a.example}
        conditions: [{}, {reason: HoldingLastKnownGood}, {reason: FillInProgress, message: "~holds 0 of 1 digests; missing: app:1"}]
  metrics: {"air_gap_transition_held{}": 1, "storage_replica_full{node=m1}": 0, "storage_leader{node=m1}": 1, "node_reconciled{node=w1}": 0}
---
name: a full leader is not enough while the platform names the upstream
objects:
  - kind: RegistryStorage
    status:
      replicas:
        - {node: m1, address: "10.0.0.1:4281", role: Leader, syncerStartedAt: "2030-01-01T00:00:00Z", full: true, verifiedSet: "aa4c19595cb4cc5f", inUseSet: "d2bb92ca7c6d792d"}
expect:
  objects:
    - kind: RegistryStorage
      spec: {upstream: {host: a.example}, needSync: null}
      status:
        phase: Ready
        upstreamReferences: 1
        safeToDropUpstream: false
        conditions: [{}, {type: AirGapReady, reason: UpstreamReferenced, message: ~Deployment kube-system/dns}, {}, {}]
---
name: nor is a report from before the leader's restart
objects:
  - {kind: Pod, name: registry-storage-0, status: {containerStatuses: [{name: syncer, state: {running: {startedAt: "2030-01-01T00:01:00Z"}}}]}}
  - {kind: Deployment, name: dns, metadata: {namespace: kube-system}, spec: {template: {spec: {containers: [{image: "registry.d8-system.svc:5001/system/deckhouse/app:1"}]}}}}
expect:
  objects: [{kind: RegistryStorage, spec: {upstream: {host: a.example}}, status: {phase: Verifying, safeToDropUpstream: false}}]
---
name: nor a full leader, while there is a release that no snapshot has yet
unwatched: [DeckhouseRelease]
objects:
  - {kind: DeckhouseRelease, name: v1.78.0, spec: {version: v1.78.0}, status: {phase: Deployed}}
  - kind: RegistryStorage
    status:
      replicas:
        - {node: m1, address: "10.0.0.1:4281", role: Leader, syncerStartedAt: "2030-01-01T00:01:00Z", full: true, verifiedSet: "aa4c19595cb4cc5f", inUseSet: "d2bb92ca7c6d792d"}
expect:
  objects: [{kind: RegistryStorage, spec: {upstream: {host: a.example}}}]
---
name: then the upstream goes, and its name stays
delete: [DeckhouseRelease/v1.78.0]
expect:
  objects:
    - {kind: RegistryStorage, spec: {upstream: null, aliases: [{host: a.example, path: /ee}]}, status: {authoritative: true, allReplicasFull: true}}
    - {kind: RegistryNode, name: w1, spec: {backends: [{name: Storage, mirrors: [{host: a.example, path: /ee, failover: null, auth: null}]}]}}
    - {kind: Secret, name: registry-resolved-auth, keys: [storage]}
    - {kind: RegistryConfig, status: {effectiveUpstream: null, effectiveUpstreamAuthDigest: null, conditions: [{}, {reason: AirGap}, {reason: Converged}]}}
---
name: the loss of RegistryStorage leaves the nodes their only source
delete: [RegistryStorage/registry]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {backends: [{name: Storage, host: "10.0.0.1:4281"}]}}]
---
name: so does a way back that does not work
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: down.example}}, storage: {cache: false}}}]
expect:
  objects: [{kind: RegistryNode, name: w1, spec: {cache: true, backends: [{name: Storage}]}}]
---
name: one that works ends the air gap
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: a.example, path: /ee}}, storage: {cache: true}}}]
expect:
  objects:
    - {kind: RegistryNode, name: w1, spec: {backends: [{name: Storage, mirrors: null}, {name: Upstream, mirrors: null}]}}
    - {kind: RegistryStorage, spec: {airGapRequested: null}, status: {authoritative: false}}
