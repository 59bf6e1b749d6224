package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
)

type gcOptions struct {
	*session
	output               format
	cause                string
	dryRun, cancel, wait bool
	timeout              time.Duration
}

func gcCommand(s *session) *cobra.Command {
	o := &gcOptions{session: s}
	command := &cobra.Command{
		Use:   "gc",
		Short: "Collect garbage on each replica in turn, and follow it to its end",
		Long: `Collect garbage on each replica in turn, and follow it to its end.

If a collection is under way, that one is followed. Interrupting the command leaves it running.`,
		Example: `  kubectl registry gc --dry-run
  kubectl registry gc --cause "Room for the next release"
  kubectl registry gc --cancel`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, cancel := withTimeout(command.Context(), o.timeout)
			defer cancel()
			if o.dryRun {
				return o.plan(ctx)
			}
			return o.run(ctx)
		},
	}
	o.output.addTo(command)
	flags := command.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "Say what each replica would remove, and why")
	flags.BoolVar(&o.cancel, "cancel", false, "Cancel the collection that is under way")
	flags.StringVar(&o.cause, "cause", "Started with kubectl registry gc", "A note to keep with the operation")
	flags.BoolVar(&o.wait, "wait", true, "Follow the operation to its end")
	flags.DurationVar(&o.timeout, "timeout", 0, "How long to follow it; zero means for ever")
	command.MarkFlagsMutuallyExclusive("dry-run", "cancel")
	return command
}

func (o *gcOptions) run(ctx context.Context) error {
	cluster, err := o.admin()
	if err != nil {
		return err
	}
	var name string
	if o.cancel {
		name, err = cluster.CancelCollection(ctx)
	} else {
		name, err = cluster.StartCollection(ctx, o.cause)
	}
	if err != nil {
		return err
	}
	if !o.wait {
		return show(o.session, o.output, overview.Operation{Name: name}, func(p *page, _ overview.Operation) { p.line("registryoperation.%s/%s", v1alpha1.Group, name) })
	}
	ended, err := cluster.Follow(ctx, name)
	if err != nil {
		if ctx.Err() != nil && !o.cancel {
			o.say("The collection goes on. `kubectl registry gc` follows it again, and `kubectl registry gc --cancel` stops it.")
		}
		return err
	}
	if err := show(o.session, o.output, ended, drawOperation); err != nil || o.cancel || ended.Phase == v1alpha1.OperationSucceeded {
		return err
	}
	return fmt.Errorf("%s ended as %s: %s", name, ended.Phase, cmp.Or(ended.Message, ended.Reason))
}

func drawOperation(p *page, op *overview.Operation) {
	rows := [][]string{{"REPLICA", "PHASE", "IMAGES", "RECLAIMED", "VERSIONS", "MESSAGE"}}
	for _, replica := range op.Replicas {
		removed := []string{"-", "-", "-"}
		if result := replica.GarbageCollection; result != nil {
			removed[0], removed[2] = fmt.Sprint(result.RemovedManifests), cmp.Or(overview.Few(result.RemovedVersions), "-")
			if result.ReclaimedBytes != nil {
				removed[1] = overview.Bytes(*result.ReclaimedBytes)
			}
		}
		rows = append(rows, slices.Concat([]string{replica.Node, string(replica.Phase)}, removed, []string{cmp.Or(replica.Message, "-")}))
	}
	if len(op.Replicas) > 0 {
		p.table(rows)
	}
	p.line("%s: %s", op.Name, op.Phase)
}

func (o *gcOptions) plan(ctx context.Context) error {
	return o.withStore(ctx, func(store *admin.Store) error {
		plans, err := store.Plans(ctx)
		if err != nil {
			return err
		}
		return show(o.session, o.output, plans, drawPlans)
	})
}

func drawPlans(p *page, plans map[string]operation.Plan) {
	type removal struct{ image, reason string }
	nodesOf := map[removal][]string{}
	totals := [][]string{{"REPLICA", "WOULD REMOVE", "WOULD KEEP", "WOULD FREE", "VERSIONS"}}
	for _, node := range slices.Sorted(maps.Keys(plans)) {
		plan, removed := plans[node], 0
		for _, image := range plan.Images {
			if image.Remove {
				removed++
				key := removal{plannedName(image), strings.TrimSpace(image.Reason + " " + image.Detail)}
				nodesOf[key] = append(nodesOf[key], node)
			}
		}
		totals = append(totals, []string{
			node, fmt.Sprint(removed), fmt.Sprint(len(plan.Images) - removed), overview.Bytes(plan.ReclaimableBytes), cmp.Or(overview.Few(plan.RemovedVersions), "-"),
		})
	}
	if len(nodesOf) > 0 {
		rows := [][]string{{"IMAGE", "ON", "REASON"}}
		for _, key := range slices.SortedFunc(maps.Keys(nodesOf), func(a, b removal) int { return cmp.Compare(a.image+a.reason, b.image+b.reason) }) {
			rows = append(rows, []string{key.image, strings.Join(nodesOf[key], ","), key.reason})
		}
		p.table(rows)
		p.line("")
	}
	p.table(totals)
}

func plannedName(image operation.PlannedImage) string {
	repository, _ := oci.CutPath(image.Repository, platform.InClusterPath)
	for _, tag := range image.Tags {
		if !strings.HasSuffix(image.Digest, ":"+tag) {
			return repository + ":" + tag
		}
	}
	return repository + "@" + image.Digest
}
