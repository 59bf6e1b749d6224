package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func uninstallCommand(s *session) *cobra.Command {
	var force bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take the module off the nodes, then remove the operator",
		Long: `Take the module off the nodes, then remove the operator.

The nodes keep pulling through the module until no workload names the in-cluster address.
The ModuleConfig and the module's credentials are deleted. The namespace, the CRDs,
RegistryUpstreams and the images in the stores stay. The command can be interrupted and run again.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			installer, err := s.installer()
			if err != nil {
				return err
			}
			if err := installer.Disable(command.Context(), force); err != nil {
				return err
			}
			waiting, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			if err := installer.AwaitRemoval(waiting); err != nil {
				return fmt.Errorf("%w\nThe module stays disabled and its operator goes on; run the command again to finish", err)
			}
			if err := installer.RemoveOperator(command.Context()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(s.Out, "The module and its operator are removed.")
			return err
		},
	}
	command.Flags().BoolVar(&force, "force", false, "Do not wait for workloads that name the in-cluster address; their pulls will fail")
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "How long to wait; zero means for ever")
	return command
}
