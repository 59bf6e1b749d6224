// Package e2e tests the module as a whole on the local cluster: a real API server, real containerd pulling over
// the CRI, and stock distribution as the upstream. The tests need the build tag integration, and root for containerd.
//
// The steps of a test share one cluster and run in order. Each leaves the module working for the next.
package e2e
