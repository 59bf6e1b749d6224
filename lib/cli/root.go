// Package cli is `kubectl registry`, the administrator's tool. Each command has a file of its own.
//
// Results go to standard output, and progress and warnings to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Run executes one command line and returns its exit code. The version is also the default tag of the images.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	s := &session{IOStreams: streams, version: version, kubeFlags: genericclioptions.NewConfigFlags(true)}
	// The module has one namespace.
	s.kubeFlags.Namespace = nil
	root := &cobra.Command{
		Use:           "kubectl-registry",
		Short:         "Install and operate the registry module",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl registry"},
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	s.kubeFlags.AddFlags(root.PersistentFlags())
	root.AddCommand(installCommand(s), uninstallCommand(s), nodeConfigCommand(s), migrateStorageCommand(s))
	root.AddCommand(statusCommand(s), explainCommand(s), waitCommand(s), imagesCommand(s), gcCommand(s), publishCommand(s), bundleCommand(s))
	completeFlag(root, "context", s.completeContexts)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	err := root.ExecuteContext(ctx)
	if code, told := errors.AsType[exitCode](err); told {
		return int(code)
	} else if err != nil {
		s.say("error: " + err.Error())
		return 1
	}
	return 0
}

// exitCode ends a command that has said all that there is to say.
type exitCode int

// foundProblem is for a command that worked, and found something wrong in the cluster.
const foundProblem exitCode = 2

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// withTimeout follows kubectl, where a --timeout of zero means none.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
