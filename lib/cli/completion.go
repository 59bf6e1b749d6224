package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/platform"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	// It fails only for a flag that the command does not have.
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, complete))
}

// completeWith offers what list returns, and nothing if that fails. The shell picks those that match.
func (s *session) completeWith(list func(context.Context, *admin.Cluster) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		*s.kubeFlags.Timeout = completionTimeout.String()
		cluster, err := s.admin()
		var names []string
		if err == nil {
			cluster.Say = func(string) {}
			names, err = list(ctx, cluster)
		}
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := s.kubeFlags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func listNodes(ctx context.Context, cluster *admin.Cluster) (names []string, err error) {
	var nodes v1alpha1.RegistryNodeList
	err = cluster.API.List(ctx, &nodes)
	for _, node := range nodes.Items {
		names = append(names, node.Name)
	}
	return names, err
}

func listImagesInUse(ctx context.Context, cluster *admin.Cluster) (names []string, err error) {
	counted, err := cluster.Usage(ctx)
	for _, image := range counted.Images {
		if image[0] != ':' && image[0] != '@' {
			image = "/" + image
		}
		names = append(names, platform.InClusterAddress+image)
	}
	return names, err
}

func listPushedTags(ctx context.Context, cluster *admin.Cluster) (names []string, err error) {
	store, err := cluster.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	reports, err := store.Holdings(ctx)
	for _, image := range holdings.Pushed(reports) {
		for _, tag := range image.Names() {
			names = append(names, imageset.Ref{Repository: image.Repository, Tag: tag}.String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}
