// Package collection tests garbage collection on the local cluster, through the API server and the registry
// protocol alone. The tests need the build tag integration.
package collection
