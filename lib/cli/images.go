package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/overview"
)

func imagesCommand(s *session) *cobra.Command {
	command := holdingsCommand(s, holdings.Merge, drawImages)
	command.Use, command.Aliases, command.Short = "images", []string{"image"}, "List what the store holds"
	missing := holdingsCommand(s, holdings.Missing, drawMissing)
	missing.Use, missing.Short = "missing", "List what the cluster needs and some replica lacks"
	command.AddCommand(missing, inUseCommand(s), removeCommand(s))
	return command
}

// list is how kubectl prints several things.
type list[T any] struct {
	Items []T `json:"items"`
	// replicas is how many were asked.
	replicas int
}

// holdingsCommand prints a view of the replicas' reports.
func holdingsCommand[T any](s *session, view func(map[string]holdings.Report) []T, draw func(*page, list[T])) *cobra.Command {
	var output format
	command := &cobra.Command{
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			return s.withStore(command.Context(), func(store *admin.Store) error {
				reports, err := store.Holdings(command.Context())
				if err != nil {
					return err
				}
				found := list[T]{view(reports), len(reports)}
				if len(found.Items) == 0 && output == "" {
					s.say("No images found.")
					return nil
				}
				return show(s, output, found, draw)
			})
		},
	}
	output.addTo(command)
	return command
}

func drawImages(p *page, images list[holdings.Row]) {
	rows := [][]string{{"IMAGE", "SIZE", "ORIGIN", "REPLICAS", "NEEDED"}}
	for _, image := range images.Items {
		origin := "cached"
		if image.Pushed {
			origin = "pushed"
		}
		names := []string{image.Ref().String()}
		for i, tag := range image.Names() {
			names = append(names[:i], image.Repository+":"+tag)
		}
		for _, name := range names {
			rows = append(rows, []string{name, overview.Bytes(image.Size), origin, fmt.Sprintf("%d/%d", len(image.Replicas), images.replicas), cmp.Or(image.Needed, "-")})
		}
	}
	p.table(rows)
}

func drawMissing(p *page, lacks list[holdings.Lack]) {
	rows := [][]string{{"IMAGE", "MISSING ON", "NEEDED"}}
	for _, lack := range lacks.Items {
		rows = append(rows, []string{lack.Image, strings.Join(lack.MissingOn, ","), lack.Why})
	}
	p.table(rows)
}

func inUseCommand(s *session) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:               "in-use",
		Short:             "Print the primary images that workloads name, as a storage.source.images list",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.onCluster(func(ctx context.Context, cluster *admin.Cluster) error {
			counted, err := cluster.Usage(ctx)
			if err != nil {
				return err
			}
			var settings struct {
				Storage struct {
					Source struct {
						Images []string `json:"images"`
					} `json:"source"`
				} `json:"storage"`
			}
			settings.Storage.Source.Images = append([]string{}, counted.Images...)
			return show(s, cmp.Or(output, "yaml"), settings, nil)
		}),
	}
	output.addTo(command)
	return command
}

func removeCommand(s *session) *cobra.Command {
	var output format
	var dryRun bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:     "rm IMAGE...",
		Aliases: []string{"remove", "delete"},
		Short:   "Take back a mistaken push on every replica",
		Long: `Take back a mistaken push on every replica.

A tag goes alone if something else keeps its image. A digest goes with all its tags. If a workload,
a release or storage.source.images needs any of the images, none is removed. The next collection frees the disk.`,
		Example:           `  kubectl registry images rm team/app:v2 registry.d8-system.svc:5001/system/deckhouse/team/job:oops`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: s.completeWith(listPushedTags),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			return s.withStore(ctx, func(store *admin.Store) error {
				removal, err := store.Remove(ctx, args, dryRun)
				if err != nil {
					return err
				}
				suffix := " (dry run)"
				if !dryRun {
					if _, err := store.AwaitReplicas(ctx, removal.DoneOn); err != nil {
						return fmt.Errorf("removed on the leader, but %w", err)
					}
					suffix = ""
				}
				return show(s, output, removal, func(p *page, removal holdings.Removal) {
					for _, name := range removal.Untagged {
						p.line("%s untagged%s", name, suffix)
					}
					for _, name := range removal.Deleted {
						p.line("%s deleted%s", name, suffix)
					}
				})
			})
		},
	}
	output.addTo(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Say what would go, and remove nothing")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "How long to wait for the replicas; zero means for ever")
	return command
}
