# Installed only where there is no Deckhouse to bring its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: moduleconfigs.deckhouse.io
  labels: {module: registry}
spec:
  group: deckhouse.io
  scope: Cluster
  names: {kind: ModuleConfig, plural: moduleconfigs, singular: moduleconfig, shortNames: [mc]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Enabled, type: boolean, jsonPath: .spec.enabled}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          type: object
          description: Switches the module of the same name on or off, and holds its settings.
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                enabled: {type: boolean, description: False removes the module.}
                version: {type: number, description: The version of the settings' schema.}
                settings: {type: object, x-kubernetes-preserve-unknown-fields: true, description: The module's settings.}
            status:
              type: object
              properties:
                version: {type: string, description: The version of the schema in use.}
                message: {type: string, description: "Why the settings are refused, or what the module waits for."}
