---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  labels:
    module: registry
  name: registryoperations.deckhouse.io
spec:
  group: deckhouse.io
  names:
    kind: RegistryOperation
    listKind: RegistryOperationList
    plural: registryoperations
    shortNames:
    - rop
    singular: registryoperation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.garbageCollection.reclaimedBytes
      name: Reclaimed
      type: integer
    - jsonPath: .spec.cause
      name: Cause
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RegistryOperation has the replicas collect garbage in turn while all of them keep serving. Only one
          operation is active at a time. Label it registry.deckhouse.io/cancel=true to stop it. It is deleted
          a day after it ends.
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
            description: What to do. It cannot be edited.
            properties:
              cause:
                description: A note on what prompted it.
                maxLength: 1024
                type: string
              type:
                description: GarbageCollection removes outdated releases and whatever
                  no kept image needs.
                enum:
                - GarbageCollection
                type: string
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: the spec of an operation cannot change; create another
              rule: self == oldSelf
          status:
            description: How far it has come.
            properties:
              acceptedAt:
                description: When the controller handed it to the replicas.
                format: date-time
                type: string
              deadline:
                description: One hour later. A replica that has not responded by then,
                  or is still being written to, fails.
                format: date-time
                type: string
              finishedAt:
                description: When it ended.
                format: date-time
                type: string
              garbageCollection:
                description: The replicas' results, added up.
                properties:
                  reclaimedBytes:
                    description: The disk space won. Absent if it could not be measured.
                    format: int64
                    type: integer
                  removedBlobs:
                    description: The number of blobs that went, leftovers of earlier
                      runs included. Absent if it stopped before them.
                    format: int64
                    type: integer
                  removedManifests:
                    description: The number of images that went.
                    format: int64
                    type: integer
                  removedVersions:
                    description: The platform versions that went.
                    items:
                      type: string
                    type: array
                type: object
              message:
                description: The reason, as a sentence.
                type: string
              phase:
                description: Pending until a replica starts, Running until all have
                  ended, then Succeeded, Failed or Canceled.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Canceled
                type: string
              reason:
                description: |-
                  Accepted, InProgress, Completed or Canceled; for a failure NoCache, NoReplicas, AnotherOperationActive
                  or ReplicaFailed.
                type: string
              replicas:
                description: The replicas that were known at acceptance.
                items:
                  description: OperationReplica is one replica's part in an operation.
                  properties:
                    finishedAt:
                      description: When its part ended.
                      format: date-time
                      type: string
                    garbageCollection:
                      description: What it removed.
                      properties:
                        reclaimedBytes:
                          description: The disk space won. Absent if it could not
                            be measured.
                          format: int64
                          type: integer
                        removedBlobs:
                          description: The number of blobs that went, leftovers of
                            earlier runs included. Absent if it stopped before them.
                          format: int64
                          type: integer
                        removedManifests:
                          description: The number of images that went.
                          format: int64
                          type: integer
                        removedVersions:
                          description: The platform versions that went.
                          items:
                            type: string
                          type: array
                      type: object
                    message:
                      description: The reason, as a sentence.
                      type: string
                    node:
                      description: The replica's node.
                      type: string
                    phase:
                      description: Pending until it responds, Waiting while held back,
                        Running, then Succeeded, Failed, Skipped or Canceled.
                      enum:
                      - Pending
                      - Waiting
                      - Running
                      - Succeeded
                      - Failed
                      - Skipped
                      - Canceled
                      type: string
                    reason:
                      description: |-
                        Waiting for Filling, Pushing or its Turn. Failed by OperationFailed, DeadlineExceeded, TimedOut (a day
                        with no result) or ReplicaLost. Skipped for ReplicaGone or NoCache. Or Canceled.
                      type: string
                    startedAt:
                      description: When it began to collect.
                      format: date-time
                      type: string
                  required:
                  - node
                  - phase
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - node
                x-kubernetes-list-type: map
              startedAt:
                description: The earliest start of a replica.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
