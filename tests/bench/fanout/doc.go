// Package fanout measures the operator, the controller and the agents on a real API server with many nodes.
package fanout
