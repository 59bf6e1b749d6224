package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/bundle"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/push"
)

const maxParallel = 32

const bundleHelp = `

A PATH is a directory that "d8 mirror pull" wrote, some of its tars or chunks, an OCI layout, or the tar of one.`

type bundleOptions struct {
	*session
	bundle.Options
	output   format
	parallel int
	wait     bool
	timeout  time.Duration
}

func bundleCommand(s *session) *cobra.Command {
	o := &bundleOptions{session: s}
	inspect := o.command("inspect", "Check every digest of a bundle and count its images, with no cluster", o.inspect)
	send := o.command("push", "Check a bundle, push it, and wait until the replicas have it", o.push)
	send.Long += `
Nothing can be pulled until all of it has passed its check. After an interruption, run it again: it sends only what is missing.`
	send.Example = `  kubectl registry bundle push ./d8-bundle
  kubectl registry bundle push app.tar --repository team/app`
	send.Flags().IntVar(&o.parallel, "parallel", 8, "Blobs to send at once")
	send.Flags().BoolVar(&o.wait, "wait", true, "Wait until every ready replica has the images")
	send.Flags().DurationVar(&o.timeout, "timeout", 0, "How long all of it may take; zero means for ever")
	command := &cobra.Command{
		Use: "bundle", Short: "Inspect and push d8 mirror bundles and OCI layouts",
		// Without these, cobra takes a mistyped subcommand for a success.
		Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(inspect, send)
	return command
}

func (o *bundleOptions) command(name, short string, run func(context.Context, *bundle.Bundle) error) *cobra.Command {
	command := &cobra.Command{
		Use: name + " PATH...", Short: short, Long: short + "." + bundleHelp,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			if o.parallel < 1 || o.parallel > maxParallel {
				return fmt.Errorf("--parallel must be from 1 to %d", maxParallel)
			}
			ctx, cancel := withTimeout(command.Context(), o.timeout)
			defer cancel()
			opened, err := bundle.Open(ctx, paths, o.Options)
			if err != nil {
				return err
			}
			defer opened.Close()
			for _, warning := range opened.Warnings {
				o.say("Warning: " + warning)
			}
			return run(ctx, opened)
		},
	}
	o.output.addTo(command)
	flags := command.Flags()
	flags.StringVar(&o.Repository, "repository", "", "The repository of a plain OCI layout, below the primary's path")
	flags.StringVar(&o.From, "from", "", "host/path to take off the names in a plain OCI layout; the rest is the repository")
	flags.StringVar(&o.ModulesPath, "modules-path", "", `Where the bundle's modules go instead of "modules", such as module-sources/NAME`)
	return command
}

func (o *bundleOptions) inspect(ctx context.Context, b *bundle.Bundle) error {
	if b.Unplaced != nil {
		o.say("Warning: before a push: " + b.Unplaced.Error())
	}
	_, size := b.Size()
	advance, done := o.progress("Checking", size)
	err := b.Verify(ctx, runtime.GOMAXPROCS(0), advance)
	if done(); err != nil {
		return err
	}
	return show(o.session, o.output, b.Summary(), func(p *page, summary bundle.Summary) {
		rows := [][]string{{"REPOSITORY", "DIGESTS", "TAGS"}}
		for _, repository := range summary.Repositories {
			rows = append(rows, []string{repositoryName(repository.Name), fmt.Sprint(repository.Digests), cmp.Or(overview.Few(repository.Tags), "-")})
		}
		p.table(rows)
		p.line("")
		p.line("All %d blobs (%s) match their digests.", summary.Blobs, overview.Bytes(summary.Size))
		drawExpected(p, summary)
	})
}

func drawExpected(p *page, summary bundle.Summary) {
	if parts := summary.ExpectedDigests - summary.ListedDigests; parts > 0 {
		p.line("The layouts list %d digests, and their indexes hold %d more.", summary.ListedDigests, parts)
	}
	p.line("expectedDigests: %d", summary.ExpectedDigests)
}

type pushed struct {
	bundle.Summary
	push.Result
	// Replicas are those that were seen to hold it all.
	Replicas []string `json:"replicas,omitempty"`
}

func (o *bundleOptions) push(ctx context.Context, b *bundle.Bundle) error {
	if b.Unplaced != nil {
		return b.Unplaced
	}
	return o.withStore(ctx, func(store *admin.Store) (err error) {
		result := pushed{Summary: b.Summary()}
		_, size := b.Size()
		send := func() (admin.Delivery, error) {
			advance, done := o.progress("Pushing", size)
			defer done()
			return store.Push(ctx, b, push.Options{Parallel: o.parallel, Progress: advance})
		}
		var delivery admin.Delivery
		if o.wait {
			delivery, result.Replicas, err = store.Deliver(ctx, send)
		} else {
			delivery, err = send()
		}
		if err != nil {
			return err
		}
		result.Result = delivery.Result
		return show(o.session, o.output, result, func(p *page, result pushed) {
			p.line("Pushed: %s had to be sent, of %s.", overview.Bytes(result.SentBytes), overview.Bytes(result.Size))
			if o.wait {
				p.line("Held by %s.", strings.Join(result.Replicas, ", "))
			}
			drawExpected(p, result.Summary)
		})
	})
}
