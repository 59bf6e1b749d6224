include: _active.yaml
name: a new process resumes from the Secrets, even with invalid settings
restart: true
settings: {mode: Managed}
objects:
  - kind: Secret
    name: registry-state
    data: {state.json: {stage: Active, addressPublished: true, settings: {mode: Managed, primary: {upstream: {host: stored.example}}}}}
  - {kind: Secret, name: registry-pki, data: {pki.json: {serial: 7, passwords: {read: r, push: p, sync: s}}}}
expect:
  internal:
    stage: Active
    addressPublished: true
    message: ~storage.cache
    config: {primary: {upstream: {host: stored.example}}}
    pki: {serial: 8, passwords: {read: r, push: p, sync: s}}
