include: _cached.yaml
name: an upstream with an authority of its own
objects:
  - kind: RegistryConfig
    spec:
      primary:
        upstream:
          ca: |
            -----BEGIN CERTIFICATE-----
            MIIBNDCB56ADAgECAhRmkejzGbhCGKX3atiOiBY7Hch11TAFBgMrZXAwDzENMAsG
            A1UEAwwEdGVzdDAgFw0yNzAxMDQxNjQyMjVaGA8yMTI2MTIxMTE2NDIyNVowDzEN
            MAsGA1UEAwwEdGVzdDAqMAUGAytlcAMhAFSMJxBcqoYWXErpve0rn+N0qVh4OCeq
            Xw+04VsTrznSo1MwUTAdBgNVHQ4EFgQUr0nHrFGFUn4yuW5+w5nbDGbTAncwHwYD
            VR0jBBgwFoAUr0nHrFGFUn4yuW5+w5nbDGbTAncwDwYDVR0TAQH/BAUwAwEB/zAF
            BgMrZXADQQCl3GZEaLhbm3cOAKOz0GsNXmQ7zDPuDE+mSjPZr01rE+pLT/oHdXRZ
            G1cPz6/bHs+krLrtbgrcFSEKzsz6aAkA
            -----END CERTIFICATE-----
expect:
  objects:
    - {kind: RegistryConfig, status: {effectiveUpstream: {ca: ~BEGIN}}}
    - {kind: RegistryStorage, spec: {upstream: {ca: ~BEGIN}}}
    - {kind: RegistryNode, name: w1, spec: {backends: [{}, {ca: ~BEGIN}]}}
---
name: one without leaves the old bundle nowhere
objects: [{kind: RegistryConfig, spec: {primary: {upstream: {host: b.example, ca: null}}}}]
expect:
  objects: [{kind: RegistryConfig, status: {effectiveUpstream: {host: b.example}}}]
  never: [BEGIN CERTIFICATE]
