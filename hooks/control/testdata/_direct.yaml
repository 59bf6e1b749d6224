include: _cluster.yaml
name: a working upstream
objects:
  - kind: RegistryConfig
    spec:
      mode: Managed
      primary: {upstream: {host: a.example, path: /ee, auth: {username: u, password: secret-a}}}
