// Package airgap follows docs/air-gap.md on the local cluster: the real operator, controller, agent and
// three replicas, with stock distribution as the upstream.
package airgap
