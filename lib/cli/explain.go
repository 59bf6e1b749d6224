package cli

import (
	"cmp"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"example.com/registry/lib/explain"
)

func explainCommand(s *session) *cobra.Command {
	var output format
	var node string
	command := &cobra.Command{
		Use:   "explain IMAGE",
		Short: "Show an image's route, and what each source answers",
		Long: `Show an image's route, and what each source answers.

The node's agent does the asking, with the routes, credentials, trust and network that a pull has.
The exit code is 2 if the pull would fail, or if that cannot be told.`,
		Example:           `  kubectl registry explain registry.d8-system.svc:5001/system/deckhouse/app:v1 --node worker-3`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeWith(listImagesInUse),
		RunE: func(command *cobra.Command, args []string) error {
			image, err := explain.ParseImage(args[0])
			if err != nil {
				return err
			}
			cluster, err := s.admin()
			if err != nil {
				return err
			}
			observe := cluster.Observe
			if node == "" {
				observe = cluster.ObserveAllPulls
			}
			observed, err := observe(command.Context())
			if err != nil {
				return err
			}
			explanation, err := cluster.Explain(command.Context(), observed, image, node)
			if err != nil {
				return err
			}
			if err := show(s, output, explanation, drawExplanation); err != nil || explanation.Verdict == explain.Pullable || explanation.Verdict == explain.NotRouted {
				return err
			}
			return foundProblem
		},
	}
	output.addTo(command)
	command.Flags().StringVar(&node, "node", "", "The node to ask (default: one that fails to pull the image, or else any)")
	completeFlag(command, "node", s.completeWith(listNodes))
	return command
}

func drawExplanation(p *page, e explain.Explanation) {
	header := [][]string{{"Image:", e.Image}, {"Node:", e.Node}, {"Route:", e.Route}}
	if e.AgentError != "" {
		header = append(header, []string{"Agent:", "not reached: " + e.AgentError})
	}
	p.table(header)
	if len(e.Sources) > 0 {
		rows := [][]string{{"SOURCE", "ADDRESS", "ANSWER", "DETAIL"}}
		for _, source := range e.Sources {
			rows = append(rows, []string{source.Name, source.Host + "/" + source.Repository, string(source.Outcome), cmp.Or(source.Detail, string(source.Digest))})
		}
		p.line("")
		p.table(rows)
	}
	p.line("")
	shades := map[explain.Verdict]color.Attribute{explain.Pullable: color.FgGreen, explain.Failing: color.FgRed}
	if p.labelled(cmp.Or(shades[e.Verdict], color.FgYellow), string(e.Verdict)+":", e.Summary); e.Advice != "" {
		p.line("  %s", e.Advice)
	}
	p.findings(e.Findings)
}
