// Package fanout measures the controller on a real API server with many nodes.
package fanout
