---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  labels:
    module: registry
  name: registryupstreams.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: RegistryUpstream
    listKind: RegistryUpstreamList
    plural: registryupstreams
    shortNames:
    - rup
    singular: registryupstream
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.match
      name: Match
      type: string
    - jsonPath: .spec.upstream.host
      name: Upstream
      type: string
    - jsonPath: .status.accepted
      name: Accepted
      type: boolean
    - jsonPath: .status.conflict
      name: Conflict
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RegistryUpstream routes the pulls that name one host to a registry of your choice, with its credentials
          and CA. The images are never cached. Objects are judged oldest first, up to 256 of them and 256 KiB of
          specs; one that repeats a match or would hide the primary registry is turned down.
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
            description: The route asked for.
            properties:
              match:
                description: The host in image references to answer for, with its
                  port if they have one.
                maxLength: 255
                minLength: 1
                pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*(:[0-9]{1,5})?$
                type: string
              upstream:
                description: The registry that serves those pulls.
                properties:
                  auth:
                    description: How to log in. Sensitive.
                    properties:
                      auth:
                        description: base64("user:password"). If the other two fields
                          are set too, they must agree with it.
                        maxLength: 4096
                        type: string
                      password:
                        description: Its password.
                        maxLength: 4096
                        type: string
                      username:
                        description: The account.
                        maxLength: 1024
                        type: string
                    type: object
                  ca:
                    description: PEM certificates, and nothing else, to verify the
                      registry with.
                    maxLength: 65536
                    type: string
                  host:
                    description: Name or IP address of the registry, and its port.
                      Write IPv6 as [::1]:5000.
                    maxLength: 255
                    minLength: 1
                    type: string
                  mirrors:
                    description: Registries with the same images, tried in order when
                      this one fails. They inherit nothing from it.
                    items:
                      description: RouteRegistry is Registry with limits on its lengths.
                      properties:
                        auth:
                          description: How to log in. Sensitive.
                          properties:
                            auth:
                              description: base64("user:password"). If the other two
                                fields are set too, they must agree with it.
                              maxLength: 4096
                              type: string
                            password:
                              description: Its password.
                              maxLength: 4096
                              type: string
                            username:
                              description: The account.
                              maxLength: 1024
                              type: string
                          type: object
                        ca:
                          description: PEM certificates, and nothing else, to verify
                            the registry with.
                          maxLength: 65536
                          type: string
                        host:
                          description: Name or IP address of the registry, and its
                            port. Write IPv6 as [::1]:5000.
                          maxLength: 255
                          minLength: 1
                          type: string
                        path:
                          description: Put in front of the repository of each pull.
                          maxLength: 1024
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
                    description: Put in front of the repository of each pull.
                    maxLength: 1024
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
            required:
            - match
            - upstream
            type: object
          status:
            description: Whether it was granted.
            properties:
              accepted:
                description: True when the nodes' layout holds the route as the spec
                  has it.
                type: boolean
              conditions:
                description: Accepted, with the reason Accepted, MatchConflict, ShadowsPrimary,
                  InvalidSpec, LimitExceeded or ProbeFailed.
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
              conflict:
                description: |-
                  Why it does not: who holds the match, that it names the Primary, the invalid field, the limit, or
                  what the probe of an edit found.
                type: string
              observedGeneration:
                description: The generation of the spec that was judged.
                format: int64
                type: integer
              probe:
                description: |-
                  The probe of the last edit, which is held back if it fails while the previous spec works. The reason
                  Inconclusive says that the previous spec did not.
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
    served: true
    storage: true
    subresources:
      status: {}
