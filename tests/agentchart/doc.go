// Package agentchart tests the agent's templates against the programs that they start.
package agentchart
