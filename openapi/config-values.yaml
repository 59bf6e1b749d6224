type: object
additionalProperties: false
x-deckhouse-validations:
  - expression: >-
      !has(self.mode) || self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream) ||
      has(self.storage) && has(self.storage.cache) && self.storage.cache
    message: without primary.upstream, storage.cache must be true
  - expression: >-
      !has(self.mode) || self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream) ||
      has(self.storage) && has(self.storage.source)
    message: without primary.upstream, storage.source is required
  - expression: has(self.mode) && self.mode == 'Managed' || !has(self.primary) && !has(self.storage)
    message: primary and storage need mode Managed
properties:
  mode:
    type: string
    enum: [Managed, Unmanaged]
    default: Unmanaged
    description: Managed routes the nodes' pulls through the module. Unmanaged creates nothing.
  primary:
    type: object
    description: The source of the primary image set.
    properties:
      upstream:
        type: object
        required: [host]
        description: The registry outside the cluster. Leave it out to ask for an air gap.
        properties:
          host: &host
            type: string
            minLength: 1
            description: Name or IP address, with a port if it is not the scheme's own.
          scheme: &scheme
            type: string
            enum: [HTTP, HTTPS]
            default: HTTPS
            description: HTTPS, or HTTP on a network that you trust.
          path: &path
            type: string
            description: Prefix of the repositories, such as /deckhouse/ee.
          ca: &ca
            type: string
            description: PEM certificates to verify the registry with. Without them the system's roots apply.
          auth: &auth
            type: object
            description: Either a licence, or a user name with a password. Without it, requests are anonymous.
            properties:
              license:
                type: string
                description: A Deckhouse licence key, sent as the password of license-token.
              username:
                type: string
                description: The account.
              password:
                type: string
                description: Its password.
          mirrors:
            type: array
            description: Registries with the same images, tried in order when the upstream fails. They inherit nothing from it.
            items:
              type: object
              required: [host]
              properties: {host: *host, scheme: *scheme, path: *path, ca: *ca, auth: *auth}
  storage:
    type: object
    description: The cache.
    properties:
      cache:
        type: boolean
        default: false
        description: Runs a replica of the store on each master and pulls through them.
      size:
        type: string
        pattern: &quantity '^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$'
        description: The most that each replica may store, such as 50Gi.
      reserve:
        type: string
        pattern: *quantity
        description: Space to leave free on the store's filesystem, in place of the computed reserve.
      path:
        type: string
        description: The store's directory on its nodes. By default /opt/deckhouse/registry, or /var/lib/deckhouse/registry on DeckhouseEngine masters.
      nodeSelector:
        type: object
        additionalProperties: {type: string}
        description: Labels of the nodes that run a replica. By default the control-plane nodes.
      publish:
        type: boolean
        description: Whether the leader accepts pushes. It does unless this is false.
      source:
        type: object
        description: What the store must hold before the cluster may rely on it alone.
        properties:
          bundleRef:
            type: string
            description: A label for the set, such as the name of a bundle.
          expectedDigests:
            type: integer
            format: int32
            minimum: 0
            description: The fewest distinct manifests that the leader must hold before the upstream is dropped.
          images:
            type: array
            maxItems: 10000
            items: {type: string}
            description: Images to fetch ahead and keep, each repo:tag or repo@digest below the upstream's path.
      garbageCollection:
        type: object
        default: {}
        description: When the module collects by itself.
        properties:
          enabled:
            type: boolean
            default: true
            description: False stops the collections that the module starts by itself.
          schedule:
            type: string
            description: Five cron fields, read in UTC. By default 03:17, or when the masters' maintenance window opens.
  node:
    type: object
    description: Where the kubelet and containerd keep their files. The defaults are kubeadm's, or Deckhouse's there.
    properties:
      kubeletDir: {type: string, description: The kubelet's root directory.}
      kubeletKubeconfig: {type: string, description: The kubeconfig that holds the node's identity.}
      staticPodDir: {type: string, description: The kubelet's staticPodPath.}
      containerdConfig: {type: string, description: containerd's config.toml.}
      containerdRegistryDir: {type: string, description: containerd's registry config_path.}
      containerdSocket: {type: string, description: containerd's socket.}
  proxy:
    type: object
    description: An HTTP proxy between the cluster and its registries. On Deckhouse the cluster's own is the default.
    properties:
      httpProxy: {type: string, description: The proxy's URL for HTTP registries.}
      httpsProxy: {type: string, description: The proxy's URL for HTTPS registries.}
      noProxy:
        type: array
        items: {type: string}
        description: Hosts, domains and networks to reach directly.
  ingressHost:
    type: string
    description: The host of the push Ingress. On Deckhouse it comes from publicDomainTemplate; with neither there is no Ingress.
  ingressClass:
    type: string
    description: The class of the push Ingress.
  whitelistSourceRanges:
    type: array
    items: {type: string}
    description: IPv4 addresses or networks that may use the push Ingress. By default any.
  https:
    type: object
    description: The certificate of the push Ingress.
    properties:
      mode:
        type: string
        enum: [Disabled, CertManager, CustomCertificate, OnlyInURI]
        default: CertManager
        description: Where it comes from. Disabled and OnlyInURI serve plain HTTP.
      certManager:
        type: object
        description: Settings of the mode CertManager.
        properties:
          clusterIssuerName: {type: string, default: letsencrypt, description: The ClusterIssuer.}
      customCertificate:
        type: object
        description: Settings of the mode CustomCertificate.
        properties:
          secretName: {type: string, description: A TLS Secret in d8-system.}
