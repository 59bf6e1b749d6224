package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/overview"
)

const (
	watchInterval = 2 * time.Second
	// maxShownPulls keeps the status on one screen.
	maxShownPulls = 5
	clearScreen   = "\x1b[H\x1b[2J"
)

func statusCommand(s *session) *cobra.Command {
	var output format
	var watch bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what is in effect, and what is wrong",
		Long: `Show what is in effect, and what is wrong.

The images that pods fail to pull are traced as "explain" would trace them.
The exit code is 2 if something needs an administrator.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.onCluster(func(ctx context.Context, cluster *admin.Cluster) error {
			if watch {
				return s.watchStatus(ctx, cluster, output)
			}
			observed, err := cluster.ObserveAllPulls(ctx)
			if err != nil {
				return err
			}
			status := overview.Of(observed)
			cluster.Diagnose(ctx, observed, status.FailingPulls)
			if err := show(s, output, status, drawStatus); err != nil || !status.HasProblem() {
				return err
			}
			return foundProblem
		}),
	}
	output.addTo(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Show the status again whenever it changes, until interrupted")
	return command
}

// watchStatus outlasts an API server that goes away, once it has answered.
func (s *session) watchStatus(ctx context.Context, cluster *admin.Cluster, output format) error {
	separator := map[format]string{"": "\n", "yaml": "---\n"}[output]
	var shown []byte
	for complaint := ""; ctx.Err() == nil; {
		observed, err := cluster.Observe(ctx)
		switch {
		case ctx.Err() != nil:
			continue
		case err != nil && shown == nil:
			return err
		case err != nil && err.Error() != complaint:
			complaint = err.Error()
			s.say("Warning: this status is out of date: " + complaint)
		case err == nil:
			text, err := render(s, output, overview.Of(observed), drawStatus)
			before := ""
			if output == "" && printers.IsTerminal(s.Out) {
				before = clearScreen
			} else if shown != nil {
				before = separator
			}
			if err == nil && (complaint != "" || !bytes.Equal(text, shown)) {
				_, err = fmt.Fprintf(s.Out, "%s%s", before, text)
			}
			if shown, complaint = text, ""; err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
	return nil
}

func drawStatus(p *page, status overview.Overview) {
	rows := [][]string{{"Mode:", status.Mode}}
	if status.Mode == string(v1alpha1.ModeManaged) || status.Nodes.Total > 0 {
		rows = append(rows, pullPathRows(status)...)
	}
	routes := fmt.Sprint(status.Routes.Accepted, " accepted")
	if rejected := status.Routes.Rejected; len(rejected) > 0 {
		routes += "; rejected: " + overview.Few(rejected)
	}
	if rows = append(rows, []string{"Routes:", routes}); status.Operation != nil {
		rows = append(rows, []string{"Operation:", status.Operation.String()})
	}
	p.table(rows)
	if status.Store != nil && len(status.Store.Replicas) > 0 {
		p.line("")
		drawReplicas(p, status.Store.Replicas)
	}
	p.line("")
	for _, failing := range status.FailingPulls[:min(len(status.FailingPulls), maxShownPulls)] {
		p.labelled(color.FgRed, "Cannot pull:", failing.Image+" for "+overview.Few(failing.Pods))
		if failing.Cause != "" {
			p.line("  %s", failing.Cause)
		}
		p.line("  kubectl registry explain %s --node %s", failing.Image, failing.Node)
	}
	if more := len(status.FailingPulls) - maxShownPulls; more > 0 {
		p.labelled(color.FgRed, "Cannot pull:", fmt.Sprint(more, " more images, which -o yaml lists"))
	}
	if p.findings(status.Findings); !status.HasProblem() {
		p.labelled(color.FgGreen, "OK:", "nothing needs an administrator")
	}
}

func pullPathRows(status overview.Overview) [][]string {
	nodes := fmt.Sprintf("%d of %d on the latest layout", status.Nodes.Current, status.Nodes.Total)
	if lagging := status.Nodes.Lagging; len(lagging) > 0 {
		nodes += "; not " + overview.Few(lagging)
	}
	rows := [][]string{
		{"Configured upstream:", cmp.Or(status.ConfiguredUpstream, "none")},
		{"Effective upstream:", cmp.Or(status.EffectiveUpstream, "none")},
		{"Nodes:", nodes},
	}
	store := status.Store
	if store == nil {
		return append(rows, []string{"Cache:", "off"})
	}
	airGap := map[string]string{
		overview.AirGapActive:    "in effect",
		overview.AirGapPossible:  "not asked for, and safe to ask for",
		overview.AirGapRequested: "asked for, and held back: " + store.HeldBackBy,
		overview.AirGapNotReady:  "not asked for, and would be held back: " + store.HeldBackBy,
	}[store.AirGap]
	return append(rows, []string{"Cache:", fmt.Sprintf("%s, led by %s", cmp.Or(string(store.Phase), "Starting"), cmp.Or(store.Leader, "nobody"))}, []string{"Air gap:", airGap})
}

func drawReplicas(p *page, replicas []v1alpha1.ReplicaStatus) {
	rows := [][]string{{"REPLICA", "ROLE", "FILL", "DIGESTS", "USED", "BUDGET", "FREE", "WRITES"}}
	for _, replica := range replicas {
		fill, disk := "-", []string{"-", "-", "-", "-"}
		if replica.DeclaredDigests > 0 {
			fill = fmt.Sprintf("%d/%d", replica.VerifiedDigests, replica.DeclaredDigests)
		}
		if store := replica.Store; store != nil {
			disk = []string{overview.Bytes(store.UsedBytes), "none", overview.Bytes(store.FilesystemFreeBytes), cmp.Or(string(store.Reason), "accepted")}
			if store.BudgetBytes > 0 {
				disk[1] = overview.Bytes(store.BudgetBytes)
			}
		}
		rows = append(rows, append([]string{replica.Node, string(replica.Role), fill, fmt.Sprint(replica.TotalDigests)}, disk...))
	}
	p.table(rows)
}
