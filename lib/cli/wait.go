package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/registry/lib/overview"
)

func waitCommand(s *session) *cobra.Command {
	var typed string
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [--for=converged|replicated|air-gap]",
		Short: "Wait for convergence, full replication or the air gap",
		Long: `Wait for convergence, full replication or the air gap.

  converged    the latest ModuleConfig is in effect on every Ready node and in the store
  replicated   every replica holds the expected set, and all that was pushed
  air-gap      converged, and nothing uses the upstream any more

It says what it waits for, and names that if time runs out.`,
		Example:           `  kubectl apply -f module-config.yaml && kubectl registry wait --for=air-gap --timeout=2h`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			goal, err := overview.ParseGoal(typed)
			if err != nil {
				return err
			}
			cluster, err := s.admin()
			if err != nil {
				return err
			}
			ctx, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			if err := cluster.Await(ctx, goal); err != nil {
				return err
			}
			_, err = fmt.Fprintln(s.Out, "Reached:", goal)
			return err
		},
	}
	command.Flags().StringVar(&typed, "for", string(overview.Converged), "What to wait for: converged, replicated or air-gap")
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "How long to wait; zero means for ever")
	goals := []string{string(overview.Converged), string(overview.Replicated), string(overview.AirGapped)}
	completeFlag(command, "for", cobra.FixedCompletions(goals, cobra.ShellCompDirectiveNoFileComp))
	return command
}
