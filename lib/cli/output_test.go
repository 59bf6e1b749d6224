package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/overview"
)

func TestTextFromTheClusterCannotSteerTheTerminal(t *testing.T) {
	const forged = "x\x1b[2J\r\nOK:\tfine\u009b"
	for coloured, label := range map[bool]string{false: "Problem:", true: "\x1b[31;1mProblem:\x1b[0;22m"} {
		p := &page{coloured: coloured}
		p.findings([]overview.Finding{{Severity: overview.Problem, Subject: "Node/a", Reason: "R", Message: forged}})
		p.table([][]string{{forged}})
		assert.Equal(t, label+" Node/a: R: x [2J  OK: fine \nx [2J  OK: fine \n", p.text.String())
	}
}
