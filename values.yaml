# The hooks fill registry.internal; openapi/values.yaml describes it.
registry:
  internal: {}
