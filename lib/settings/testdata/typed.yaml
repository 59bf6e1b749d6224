mode: managed
primary:
  upstream:
    host: https://Registry.Example.com:443/
    path: deckhouse/ee/
    auth:
      license: |
        KEY
    mirrors:
      - {host: "http://mirror.example.com:5000/copy", auth: {username: "", password: ""}}
storage:
  cache: true
  size: 50 Gi
  reserve: 1Gi
  path: /data//registry/
  publish: false
  nodeSelector: {disk: big}
  source: {bundleRef: " bundle", expectedDigests: 2, images: [" /b:2", "a:1", "b:2"]}
  garbageCollection: {enabled: false, schedule: "0  2 * * sun\n"}
node: {containerdSocket: "unix:///run/k3s/containerd.sock"}
proxy: {httpsProxy: "HTTP://proxy:3128/", noProxy: ["a, b"]}
ingressHost: Push.Example.com
ingressClass: nginx
whitelistSourceRanges: [" 10.0.0.0/8", 192.0.2.1]
https: {mode: customcertificate, customCertificate: {secretName: push}}
