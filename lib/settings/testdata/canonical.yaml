mode: Managed
primary:
  upstream:
    host: registry.example.com
    path: /deckhouse/ee
    scheme: HTTPS
    auth: {username: license-token, password: KEY}
    mirrors:
      - {host: "mirror.example.com:5000", path: /copy, scheme: HTTP}
storage:
  cache: true
  size: 50Gi
  reserve: 1Gi
  path: /data/registry
  publish: false
  nodeSelector: {disk: big}
  source: {bundleRef: bundle, expectedDigests: 2, images: ["a:1", "b:2"]}
  garbageCollection: {enabled: false, schedule: "0 2 * * sun"}
node: {containerdSocket: /run/k3s/containerd.sock}
proxy: {httpsProxy: "http://proxy:3128", noProxy: [a, b]}
ingressHost: push.example.com
ingressClass: nginx
whitelistSourceRanges: [10.0.0.0/8, 192.0.2.1]
https: {mode: CustomCertificate, customCertificate: {secretName: push}}
