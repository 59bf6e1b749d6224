name: registry
weight: 38
critical: true
stage: Preview
namespace: d8-system
subsystems: [deckhouse, infrastructure, kubernetes]
descriptions:
  en: Routes, caches and replicates the cluster's image pulls, up to an air gap.
disable:
  confirmation: true
  message: Set mode to Unmanaged first and wait until RegistryConfig is gone, or nodes keep an agent that nothing manages.
