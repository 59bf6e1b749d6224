// Command registry-controller runs the module's hooks, as its operator or as its controller.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"example.com/registry/hooks/module"
	"example.com/registry/lib/operator"
)

var version = "dev"

// main stays on the first thread, since an exec from any other loses a supervisor's parent-death signal.
func init() { runtime.LockOSThread() }

func main() {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetSlogLogger(log)
	// addon-operator changes both.
	environment := os.Environ()
	directory, _ := os.Getwd()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := command(log).ExecuteContext(ctx)
	stop()
	if errors.Is(err, operator.ErrRestart) {
		// In place, since the kubelet would add its back-off.
		log.Info("restarting", "cause", err)
		err = errors.Join(os.Chdir(directory), restart(environment))
	}
	if err != nil {
		log.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func restart(environment []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, environment)
}

func command(log *slog.Logger) *cobra.Command {
	role := func(name, purpose, address string, run func(context.Context, operator.Options) error) *cobra.Command {
		options := operator.Options{Log: log}
		command := &cobra.Command{Use: name, Short: purpose, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) (err error) {
			if options.Kubeconfig != "" {
				if options.Kubeconfig, err = filepath.Abs(options.Kubeconfig); err != nil {
					return err
				}
			}
			return run(command.Context(), options)
		}}
		command.Flags().StringVar(&options.Kubeconfig, "kubeconfig", "", "kubeconfig to use outside a cluster")
		command.Flags().StringVar(&options.ListenAddress, "listen-address", address, "address of /healthz, /readyz and /metrics")
		command.Flags().StringVar(&options.WorkDir, "work-dir", os.TempDir(), "directory for temporary files")
		return command
	}

	var images module.Images
	asOperator := role("operator", "Render the chart from ModuleConfig/registry", ":4287", func(ctx context.Context, options operator.Options) error {
		return operator.RunOperator(ctx, options, images)
	})
	asOperator.Flags().StringVar(&images.Controller, "controller-image", "registry-controller:"+version, "image of the controller")
	asOperator.Flags().StringVar(&images.Agent, "agent-image", "registry-agent:"+version, "image of the agent")
	asOperator.Flags().StringVar(&images.Syncer, "syncer-image", "registry-syncer:"+version, "image of the store")
	asOperator.Flags().StringVar(&images.PullSecret, "image-pull-secret", "", "Secret in d8-system to pull those images with")

	root := &cobra.Command{Use: "registry-controller", Version: version, SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(asOperator, role("controller", "Compile RegistryConfig for nodes and replicas", ":4288", operator.RunController))
	return root
}
