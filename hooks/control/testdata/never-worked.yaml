include: _cluster.yaml
name: with no upstream known good, nothing is switched
objects: [{kind: RegistryConfig, spec: {mode: Managed, primary: {upstream: {host: down.example}}, storage: {cache: true}}}]
expect:
  absent: [RegistryStorage/registry, RegistryNode/w1]
  objects:
    - {kind: RegistryConfig, status: {effectiveUpstream: null, conditions: [{}, {reason: Unreachable}, {status: "False"}]}}
---
name: an air gap from the start needs no probe
objects: [{kind: RegistryConfig, spec: {primary: null, storage: {source: {expectedDigests: 3}}}}]
expect:
  objects:
    - {kind: RegistryStorage, spec: {upstream: null, airGapRequested: true, needSync: true}, status: {authoritative: true}}
    - {kind: RegistryConfig, status: {conditions: [{}, {status: "True", reason: AirGap}, {status: "False"}]}}
