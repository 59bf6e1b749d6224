---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  labels:
    module: registry
  name: registrystorages.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: RegistryStorage
    listKind: RegistryStorageList
    plural: registrystorages
    shortNames:
    - rstor
    singular: registrystorage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.fill.filled
      name: Filled
      type: integer
    - jsonPath: .status.fill.total
      name: Total
      type: integer
    - jsonPath: .status.allReplicasFull
      name: All full
      type: boolean
    - jsonPath: .status.safeToDropUpstream
      name: Safe to drop
      type: boolean
    - jsonPath: .status.authoritative
      name: Authoritative
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RegistryStorage configures the store's replicas and shows what they hold. The controller writes the spec,
          and the replicas follow it with no restart and no help from Helm.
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
            description: What the replicas are told to do.
            properties:
              airGapRequested:
                description: True from the moment that the configuration has no upstream,
                  also while one is still held.
                type: boolean
              aliases:
                description: 'Outside names of the primary set: the upstream, its
                  mirrors and former upstreams.'
                items:
                  description: Alias is a name under which image references reach
                    the primary set.
                  properties:
                    host:
                      description: The host in those references.
                      type: string
                    path:
                      description: The prefix of their repositories.
                      type: string
                  required:
                  - host
                  type: object
                type: array
              auth:
                description: |-
                  A token that may read the store, beside the read account. Sensitive. The module sets none, and keeps
                  one that you set. No request is ever served without authentication.
                type: string
              garbageCollection:
                description: When the controller starts collections.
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
              imagesInUse:
                description: Primary images that pods and workload templates name,
                  sorted, in the form of source.images.
                items:
                  type: string
                type: array
              moduleSources:
                description: The registries of the module sources, other than deckhouse,
                  that the set draws on.
                items:
                  description: ModuleSource is the registry of a Deckhouse ModuleSource.
                    Its path holds the modules.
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
                    name:
                      description: The name of the ModuleSource.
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
              needSync:
                description: True while some replica lacks part of the expected set.
                type: boolean
              publish:
                description: Whether the leader's write listener accepts pushes.
                type: boolean
              set:
                description: The part of the expected set that the cluster's Deckhouse
                  releases declare.
                properties:
                  error:
                    description: Why the releases could not be worked out. While it
                      is set no replica is full and nothing is collected.
                    type: string
                  modules:
                    description: The deployed modules.
                    items:
                      description: ModuleVersion is one release of a module.
                      properties:
                        name:
                          description: The module.
                          type: string
                        source:
                          description: The ModuleSource that it comes from.
                          type: string
                        version:
                          description: The tag of its package.
                          type: string
                      required:
                      - name
                      - source
                      - version
                      type: object
                    type: array
                  pendingModules:
                    description: Module versions that are about to be deployed, copied
                      ahead.
                    items:
                      description: ModuleVersion is one release of a module.
                      properties:
                        name:
                          description: The module.
                          type: string
                        source:
                          description: The ModuleSource that it comes from.
                          type: string
                        version:
                          description: The tag of its package.
                          type: string
                      required:
                      - name
                      - source
                      - version
                      type: object
                    type: array
                  pendingPlatform:
                    description: The version that comes next, copied ahead.
                    type: string
                  platform:
                    description: The deployed platform version.
                    type: string
                  previousModules:
                    description: The version before each deployed module's. It is
                      kept if held, but not fetched.
                    items:
                      description: ModuleVersion is one release of a module.
                      properties:
                        name:
                          description: The module.
                          type: string
                        source:
                          description: The ModuleSource that it comes from.
                          type: string
                        version:
                          description: The tag of its package.
                          type: string
                      required:
                      - name
                      - source
                      - version
                      type: object
                    type: array
                  previousPlatform:
                    description: The version before it, held for a rollback.
                    type: string
                type: object
              source:
                description: The part of the expected set that the administrator declares.
                properties:
                  bundleRef:
                    description: A label for the set, such as the name of a bundle.
                    type: string
                  expectedDigests:
                    description: The fewest distinct manifests that the leader must
                      hold before the upstream is dropped.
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
              store:
                description: Each replica's directory and budget.
                properties:
                  path:
                    description: The directory on the node.
                    type: string
                  size:
                    description: The most that blobs and open uploads may take on
                      one replica. Without it only the reserve limits them.
                    pattern: ^[0-9]+(\.[0-9]+)?(E|P|T|G|M|k|Ei|Pi|Ti|Gi|Mi|Ki)?$
                    type: string
                type: object
              upstream:
                description: Where misses and fills are fetched from. Absent once
                  the cluster is air-gapped.
                properties:
                  auth:
                    description: Names the credentials. Without it, requests are anonymous.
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
                    description: Name or IP address of the registry, with a port if
                      it is not the scheme's own.
                    type: string
                  mirrors:
                    description: Registries with the same images, tried in order when
                      this one fails. They inherit nothing from it.
                    items:
                      description: Endpoint is a registry whose credentials are named,
                        so that it is safe for every node to read.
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
                          description: Name or IP address of the registry, with a
                            port if it is not the scheme's own.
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
          status:
            description: What they report, and what the controller concludes from
              it.
            properties:
              allReplicasFull:
                description: True when each replica has the whole set.
                type: boolean
              authoritative:
                description: True when no upstream stands behind the store.
                type: boolean
              conditions:
                description: |-
                  StorageConverged: all replicas are as the spec asks. AirGapReady: the upstream could go. StoreWritable:
                  no replica refuses writes. Replicated: nothing pushed is down to one copy.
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
              fill:
                description: How far the leader is with the expected set.
                properties:
                  filled:
                    description: Digests of the set that are on disk.
                    format: int32
                    type: integer
                  total:
                    description: Digests in the set.
                    format: int32
                    type: integer
                type: object
              leader:
                description: |-
                  The node that holds the Lease registry-storage. It takes pushes and fetches from the upstream. A leader
                  that cannot complete the set makes way for a replica that has it.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: |-
                  The leader has nothing to do (Idle), is short of the set (Filling), has yet to check its disk against
                  it (Verifying), holds it (Ready), or met an error (Failed).
                enum:
                - Idle
                - Filling
                - Verifying
                - Ready
                - Failed
                type: string
              replicas:
                description: Each replica's own report.
                items:
                  description: ReplicaStatus is one replica's report on itself.
                  properties:
                    address:
                      description: host:port of its read listener.
                      type: string
                    aheadSet:
                      description: Keys of the pending updates that are already whole
                        here, sorted and joined by commas.
                      type: string
                    collectedAt:
                      description: The end of its last complete collection.
                      format: date-time
                      type: string
                    collectionError:
                      description: What stopped its last collection.
                      type: string
                    declaredDigests:
                      description: The size of the expected set, in manifest digests.
                      format: int32
                      type: integer
                    error:
                      description: What stopped the last fill or check; if nothing
                        did, the same as healthError.
                      type: string
                    full:
                      description: True when each manifest, config and layer of the
                        expected set is on this replica's disk.
                      type: boolean
                    healthError:
                      description: Set after five minutes of not answering, or two
                        of refusing writes, and cleared on recovery.
                      type: string
                    inUseSet:
                      description: The fingerprint of spec.imagesInUse, given while
                        this replica holds all of them that can be had.
                      type: string
                    missingImages:
                      description: The first few images of the set, or in use, that
                        this replica lacks.
                      items:
                        type: string
                      type: array
                    node:
                      description: The node that it runs on.
                      type: string
                    role:
                      description: A Leader fills from the upstream and takes pushes;
                        a Follower copies from it.
                      enum:
                      - Leader
                      - Follower
                      type: string
                    singleCopyImages:
                      description: How many pushed images no other replica is known
                        to hold.
                      format: int32
                      type: integer
                    source:
                      description: The node that a follower copies from.
                      type: string
                    store:
                      description: Its disk, in steps of 16 MiB so that small changes
                        write nothing.
                      properties:
                        budgetBytes:
                          description: storage.size, if set.
                          format: int64
                          type: integer
                        dedicatedFilesystem:
                          description: True if the filesystem is known to serve neither
                            the kubelet nor containerd.
                          type: boolean
                        filesystemCapacityBytes:
                          description: The filesystem's present size.
                          format: int64
                          type: integer
                        filesystemFreeBytes:
                          description: The filesystem's free space.
                          format: int64
                          type: integer
                        reason:
                          description: |-
                            BudgetExhausted: storage.size is reached. ReserveExhausted: the filesystem is down to the reserve.
                            NotWritable: files cannot be created, and the replica's error says where and what to run.
                          enum:
                          - BudgetExhausted
                          - ReserveExhausted
                          - NotWritable
                          type: string
                        reserveBytes:
                          description: |-
                            Left free for others: a tenth of the filesystem up to 20 GiB, and if the node shares it, another tenth
                            up to 40 GiB to stay clear of the kubelet's evictions.
                          format: int64
                          type: integer
                        usedBytes:
                          description: Taken by blobs and open uploads.
                          format: int64
                          type: integer
                        writable:
                          description: Whether it takes writes. It serves reads either
                            way.
                          type: boolean
                      required:
                      - filesystemCapacityBytes
                      - filesystemFreeBytes
                      - reserveBytes
                      - usedBytes
                      - writable
                      type: object
                    syncerStartedAt:
                      description: |-
                        The start of the process that wrote this, given once that process has read its disk. An older report
                        may describe a store that is gone, and never lets the upstream go.
                      format: date-time
                      type: string
                    totalDigests:
                      description: All distinct manifests that are whole on disk,
                        in the set or not.
                      format: int32
                      type: integer
                    trustedCA:
                      description: The fingerprint of the CA bundle that this replica
                        trusts.
                      type: string
                    unavailableImages:
                      description: The first few images in use that the upstream lacks
                        too. They do not hold the air gap back.
                      items:
                        type: string
                      type: array
                    verifiedDigests:
                      description: How many of those are whole on disk.
                      format: int32
                      type: integer
                    verifiedSet:
                      description: The fingerprint of the set that full was found
                        for. It counts for no other set.
                      type: string
                  required:
                  - node
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - node
                x-kubernetes-list-type: map
              safeToDropUpstream:
                description: True when the cluster could do without the upstream.
                  The condition AirGapReady says what is lacking.
                type: boolean
              upstreamReferences:
                description: |-
                  Workloads and pods in kube-system and d8-* that would still pull by the upstream's name. Counted only
                  while the leader is full and an upstream is in effect.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the only RegistryStorage is named registry
          rule: self.metadata.name == 'registry'
    served: true
    storage: true
    subresources:
      status: {}
