---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  labels:
    module: registry
  name: registryconfigs.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: RegistryConfig
    listKind: RegistryConfigList
    plural: registryconfigs
    shortNames:
    - rcfg
    singular: registryconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.storage.cache
      name: Cache
      type: boolean
    - jsonPath: .spec.primary.upstream.host
      name: Upstream
      type: string
    - jsonPath: .status.effectiveUpstream.host
      name: In effect
      type: string
    - jsonPath: .status.conditions[?(@.type=='UpstreamValid')].reason
      name: Probe
      type: string
    - jsonPath: .status.conditions[?(@.type=='StorageConverged')].reason
      name: Storage
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RegistryConfig is what the cluster should pull from. Helm renders it from ModuleConfig/registry. An edit
          made here applies at once, even with the operator down, and lasts until Helm renders it again.
          It holds credentials, so grant access to it as you would to a Secret.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: The configuration asked for.
            properties:
              mode:
                default: Managed
                description: Managed routes the nodes' pulls through the module. Unmanaged
                  leaves them alone.
                enum:
                - Managed
                - Unmanaged
                type: string
              primary:
                description: Where the platform's own images come from. Further registries
                  are RegistryUpstream objects.
                properties:
                  upstream:
                    description: |-
                      The registry outside the cluster. Leave it out to ask for an air gap, which needs storage.cache and
                      storage.source.
                    properties:
                      auth:
                        description: How to log in. Sensitive.
                        properties:
                          auth:
                            description: base64("user:password"). It wins over the
                              other two fields.
                            type: string
                          password:
                            description: Its password.
                            type: string
                          username:
                            description: The account.
                            type: string
                        type: object
                      ca:
                        description: PEM certificates to verify the registry with.
                          Without them the system's roots apply.
                        type: string
                      host:
                        description: Name or IP address of the registry, with a port
                          if it is not the scheme's own.
                        type: string
                      mirrors:
                        description: Registries with the same images, tried in order
                          when this one fails. They inherit nothing from it.
                        items:
                          description: Registry is an address with credentials inline.
                          properties:
                            auth:
                              description: How to log in. Sensitive.
                              properties:
                                auth:
                                  description: base64("user:password"). It wins over
                                    the other two fields.
                                  type: string
                                password:
                                  description: Its password.
                                  type: string
                                username:
                                  description: The account.
                                  type: string
                              type: object
                            ca:
                              description: PEM certificates to verify the registry
                                with. Without them the system's roots apply.
                              type: string
                            host:
                              description: Name or IP address of the registry, with
                                a port if it is not the scheme's own.
                              type: string
                            path:
                              description: Prefix of the repositories, such as /deckhouse/ee.
                              type: string
                            scheme:
                              default: HTTPS
                              description: HTTPS, or HTTP on a network that you trust.
                              enum:
                              - HTTP
                              - HTTPS
                              type: string
                          required:
                          - host
                          type: object
                        type: array
                      path:
                        description: Prefix of the repositories, such as /deckhouse/ee.
                        type: string
                      scheme:
                        default: HTTPS
                        description: HTTPS, or HTTP on a network that you trust.
                        enum:
                        - HTTP
                        - HTTPS
                        type: string
                    required:
                    - host
                    type: object
                type: object
              storage:
                description: The cache on the masters.
                properties:
                  cache:
                    default: false
                    description: |-
                      Runs a replica of the store on each master and pulls through them. With an upstream the store is a
                      cache in front of it; with none it is the only source.
                    type: boolean
                  garbageCollection:
                    description: When unneeded images are removed.
                    properties:
                      enabled:
                        description: False stops the collections that the module starts
                          by itself; one that you create still runs.
                        type: boolean
                      schedule:
                        description: Five cron fields, read in UTC. By default 03:17,
                          or when the masters' maintenance window opens.
                        type: string
                    type: object
                  path:
                    description: The directory on the masters that Helm mounts as
                      the store. Editing it here moves nothing.
                    type: string
                  publish:
                    description: Whether the leader accepts pushes. It does unless
                      this is false.
                    type: boolean
                  size:
                    description: The most that each replica may store, such as 50Gi.
                    pattern: ^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$
                    type: string
                  source:
                    description: What the store must hold before the cluster may rely
                      on it alone.
                    properties:
                      bundleRef:
                        description: A label for the set, such as the name of a bundle.
                        type: string
                      expectedDigests:
                        description: The fewest distinct manifests that the leader
                          must hold before the upstream is dropped.
                        format: int32
                        minimum: 0
                        type: integer
                      images:
                        description: |-
                          Images to fetch ahead and keep, each repo:tag or repo@digest below the primary's path. An image in
                          the path itself is :tag or @digest.
                        items:
                          type: string
                        maxItems: 10000
                        type: array
                    type: object
                type: object
            type: object
            x-kubernetes-validations:
            - message: without primary.upstream, storage.cache must be true
              rule: self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream)
                || has(self.storage) && self.storage.cache
            - message: without primary.upstream, storage.source is required
              rule: self.mode != 'Managed' || has(self.primary) && has(self.primary.upstream)
                || has(self.storage) && has(self.storage.source)
          status:
            description: What the controller made of it.
            properties:
              conditions:
                description: |-
                  Valid: the spec can be used. UpstreamValid: the configured upstream passed its probe; while it has
                  not, the last one that did stays in effect. StorageConverged: the store is as the spec asks.
                items:
                  description: Condition is one aspect of an object's state. Unlike
                    metav1.Condition, its message is optional.
                  properties:
                    lastTransitionTime:
                      description: When status took its present value.
                      format: date-time
                      type: string
                    message:
                      description: The cause, as a sentence for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that was judged.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: Whether the aspect holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Which aspect this is.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              effectiveUpstream:
                description: |-
                  The upstream that pulls really use: the last to pass its probe, kept until another passes or the air
                  gap is safe. Absent in an air gap and before any has passed.
                properties:
                  ca:
                    description: PEM certificates that the registry is verified with.
                    type: string
                  host:
                    description: Name or IP address of the registry, and its port.
                    type: string
                  mirrors:
                    description: Its mirrors.
                    items:
                      description: EffectiveMirror is a mirror without its credentials.
                      properties:
                        ca:
                          description: PEM certificates that the mirror is verified
                            with.
                          type: string
                        host:
                          description: Name or IP address of the mirror, and its port.
                          type: string
                        path:
                          description: Prefix of the repositories.
                          type: string
                        scheme:
                          description: The protocol.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                      required:
                      - host
                      type: object
                    type: array
                  path:
                    description: Prefix of the repositories.
                    type: string
                  scheme:
                    description: The protocol.
                    enum:
                    - HTTP
                    - HTTPS
                    type: string
                type: object
              effectiveUpstreamAuthDigest:
                description: A keyed hash of the effective upstream's credentials,
                  which changes when they do.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              probe:
                description: The latest probe of the configured upstream.
                properties:
                  generation:
                    description: The generation of the spec that was probed. The result
                      counts for no other.
                    format: int64
                    type: integer
                  message:
                    description: What the registry answered, if it failed.
                    type: string
                  reason:
                    description: Probed if it passed; otherwise Unreachable, AuthFailed,
                      SentinelMissing or ProbeFailed.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the only RegistryConfig is named registry
          rule: self.metadata.name == 'registry'
    served: true
    storage: true
    subresources:
      status: {}
