x-extend:
  schema: config-values.yaml
type: object
properties:
  internal:
    type: object
    default: {}
    description: What the hooks work out. Templates read only this, since it is the state in effect.
    properties:
      stage:
        type: string
        enum: ["Off", Active, Draining, Cleaning]
        description: Off renders nothing. Draining waits for workloads to leave the in-cluster address; Cleaning, for the nodes to be restored.
      since: {type: string, description: When Draining or Cleaning began.}
      message:
        type: string
        description: Why the settings are refused, or what removal waits for.
      settings: &object
        type: object
        additionalProperties: true
        description: The last valid Managed settings, normalised.
      config: {<<: *object, description: The spec of RegistryConfig.}
      configChecksum: {type: string, description: Changes whenever settings or config do.}
      configExists: {type: boolean, description: Whether RegistryConfig exists.}
      deckhouse: {type: boolean, description: Whether the Deckhouse platform runs the module.}
      images: {<<: *object, description: "controller, agent, syncer, pullSecret."}
      node: {<<: *object, description: "The setting node, with every default filled in."}
      proxy: {<<: *object, description: "httpProxy, httpsProxy and noProxy as environment values; each may be empty."}
      proxyTrial: {<<: *object, description: "Whether the upstream and the routes answer through a proxy that is not in effect yet."}
      store: {<<: *object, description: "enabled, replicas, nodes (how many are selected), path, nodeSelector, reserve."}
      pki: {<<: *object, description: "The authorities, the accounts' passwords and the push client's certificate."}
      layout: {<<: *object, description: "On Deckhouse: the layout in effect as spec, with the credentials that it names under auth by key."}
      addressPublished: {type: boolean, description: Whether workloads are told to use the in-cluster address.}
