// Package node tests the agent and its installer against a real API server, containerd and registry.
package node
