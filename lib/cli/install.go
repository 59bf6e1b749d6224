package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"example.com/registry/lib/install"
	"example.com/registry/lib/seed"
)

type installOptions struct {
	*session
	registryFlags
	tag     string
	archive string
	dryRun  bool
	wait    bool
	timeout time.Duration
}

func installCommand(s *session) *cobra.Command {
	o := &installOptions{session: s}
	command := &cobra.Command{
		Use:     "install",
		Aliases: []string{"upgrade"},
		Short:   "Check the cluster, then install or upgrade the operator",
		Long: `Check the cluster, then install or upgrade the operator.

The operator changes nothing on the nodes until ModuleConfig/registry turns the module on.
An upgrade keeps the registry and the account that it is not given anew.`,
		Example: `  # From a registry that holds the module's images
  kubectl registry install --registry registry.example.com/platform --registry-username robot --registry-password-stdin < password.txt

  # Push the seed archive to a registry and install from there
  kubectl registry install --seed registry-seed.tar --registry registry.example.com/platform

  # With no registry, after "ctr -n k8s.io images import registry-seed.tar" on the nodes
  kubectl registry install --seed registry-seed.tar

  # Upgrade
  kubectl registry install --version v1.1.0`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	flags := command.Flags()
	o.addTo(flags)
	flags.StringVar(&o.tag, "version", s.version, "Tag of the images")
	flags.StringVar(&o.archive, "seed", "", "Seed archive to take the images and their version from")
	flags.BoolVar(&o.dryRun, "dry-run", false, "Run the checks and print the objects, the pull secret included, without applying them")
	flags.BoolVar(&o.wait, "wait", true, "Wait until the operator is ready")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "How long to wait; zero means for ever")
	command.MarkFlagsMutuallyExclusive("version", "seed")
	return command
}

func (o *installOptions) run(ctx context.Context) (err error) {
	request := install.Request{Version: strings.TrimSpace(o.tag)}
	if request.Registry, err = o.registry(o.In); err != nil {
		return err
	}
	if o.archive == "" {
		return o.install(ctx, request)
	}
	dir, err := os.MkdirTemp("", "registry-seed-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	release, err := seed.Open(o.archive, dir)
	if err != nil {
		return err
	}
	request.Seed = &release
	return o.install(ctx, request)
}

func (o *installOptions) install(ctx context.Context, request install.Request) error {
	installer, err := o.installer()
	if err != nil {
		return err
	}
	plan, err := installer.Plan(ctx, request)
	if err != nil {
		return err
	}
	if o.dryRun {
		return o.printObjects(plan.Source)
	}
	if err := installer.Apply(ctx, plan); err != nil {
		return err
	}
	state := "applied"
	if o.wait {
		ctx, cancel := withTimeout(ctx, o.timeout)
		defer cancel()
		if err := installer.AwaitOperator(ctx); err != nil {
			return err
		}
		state = "ready"
	}
	_, err = fmt.Fprintf(o.Out, "Operator %s from %s is %s.\n", plan.Source.Version, plan.Source.Registry, state)
	return err
}

func (o *installOptions) printObjects(source install.Source) error {
	objects, err := install.Objects(source)
	if err != nil {
		return err
	}
	var printer printers.YAMLPrinter
	for _, object := range objects {
		if err := printer.PrintObj(object, o.Out); err != nil {
			return err
		}
	}
	return nil
}
