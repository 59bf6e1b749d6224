---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  labels:
    module: registry
  name: registrynodes.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: RegistryNode
    listKind: RegistryNodeList
    plural: registrynodes
    shortNames:
    - rnode
    singular: registrynode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cache
      name: Cache
      type: boolean
    - jsonPath: .status.reconciled
      name: Reconciled
      type: boolean
    - jsonPath: .status.proxyListening
      name: Listening
      type: boolean
    - jsonPath: .status.activeBackends
      name: Backends
      type: string
    - jsonPath: .status.conditions[?(@.type=='Reconciled')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RegistryNode tells the agent on the Node of the same name where to pull from. The controller writes the
          spec, which is alike on all nodes and only names credentials. The agent writes the status.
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
            description: 'The layout: everything that the agent needs to route a pull.'
            properties:
              additionalRoutes:
                description: One route for each accepted RegistryUpstream. What passes
                  through a route is never stored.
                items:
                  description: Route sends the pulls that name one host to a registry.
                  properties:
                    auth:
                      description: Names the credentials. Without it, requests are
                        anonymous.
                      properties:
                        secretRef:
                          description: A Secret key whose value is base64("user:password").
                          properties:
                            key:
                              description: The key. It belongs to this endpoint alone
                                and is never reused for another.
                              type: string
                            name:
                              description: The Secret, in d8-system.
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    ca:
                      description: PEM certificates to verify the registry with. Without
                        them the system's roots apply.
                      type: string
                    host:
                      description: Name or IP address of the registry, with a port
                        if it is not the scheme's own.
                      type: string
                    match:
                      description: The host in image references that this route answers
                        for.
                      type: string
                    mirrors:
                      description: Registries with the same images, tried in order
                        when this one fails. They inherit nothing from it.
                      items:
                        description: Endpoint is a registry whose credentials are
                          named, so that it is safe for every node to read.
                        properties:
                          auth:
                            description: Names the credentials. Without it, requests
                              are anonymous.
                            properties:
                              secretRef:
                                description: A Secret key whose value is base64("user:password").
                                properties:
                                  key:
                                    description: The key. It belongs to this endpoint
                                      alone and is never reused for another.
                                    type: string
                                  name:
                                    description: The Secret, in d8-system.
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                          ca:
                            description: PEM certificates to verify the registry with.
                              Without them the system's roots apply.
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
                  - match
                  type: object
                type: array
              backends:
                description: |-
                  Where primary images come from, best first: the store if the cache is on, then the upstream unless
                  the cluster is air-gapped.
                items:
                  description: Backend is a source of the primary image set.
                  properties:
                    auth:
                      description: Names the credentials. Without it, requests are
                        anonymous.
                      properties:
                        secretRef:
                          description: A Secret key whose value is base64("user:password").
                          properties:
                            key:
                              description: The key. It belongs to this endpoint alone
                                and is never reused for another.
                              type: string
                            name:
                              description: The Secret, in d8-system.
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    ca:
                      description: PEM certificates to verify the registry with. Without
                        them the system's roots apply.
                      type: string
                    host:
                      description: Name or IP address of the registry, with a port
                        if it is not the scheme's own.
                      type: string
                    mirrors:
                      description: More names for the same images. A pull that names
                        one is served as a primary image.
                      items:
                        description: BackendMirror is another address of a backend.
                        properties:
                          auth:
                            description: Names the credentials. Without it, requests
                              are anonymous.
                            properties:
                              secretRef:
                                description: A Secret key whose value is base64("user:password").
                                properties:
                                  key:
                                    description: The key. It belongs to this endpoint
                                      alone and is never reused for another.
                                    type: string
                                  name:
                                    description: The Secret, in d8-system.
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                          ca:
                            description: PEM certificates to verify the registry with.
                              Without them the system's roots apply.
                            type: string
                          failover:
                            description: Whether the agent also pulls from this address.
                              If not, it only recognises the name.
                            type: boolean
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
                    name:
                      description: Storage for the cache's replicas, Upstream for
                        the registry outside.
                      enum:
                      - Storage
                      - Upstream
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
                  - name
                  type: object
                type: array
              cache:
                description: Whether the store stands in front of the upstream.
                type: boolean
            type: object
          status:
            description: The agent's report. Any node can write any node's status,
              so no pull depends on it.
            properties:
              activeBackends:
                description: The backends that work from this node.
                items:
                  type: string
                type: array
              conditions:
                description: |-
                  Reconciled: the layout is applied. Its reason is AppliedFromCache while the agent serves its disk copy
                  because the layout or its credentials could not be read.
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
              observedGeneration:
                description: The generation of the layout that the agent serves.
                format: int64
                type: integer
              proxyListening:
                description: True while the agent takes pulls.
                type: boolean
              reconciled:
                description: True when the newest layout that the agent has seen is
                  the one that it serves.
                type: boolean
              sandboxImage:
                description: The image that containerd starts each pod's sandbox from.
                  If it is a primary image, the store keeps it.
                maxLength: 1024
                type: string
              staleStorageDataBytes:
                description: |-
                  Bytes that a cache, now off, left in the store path of this node. They are used again if it comes
                  back; to free them, empty that directory but keep it.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
