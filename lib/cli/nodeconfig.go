package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/install"
)

func nodeConfigCommand(s *session) *cobra.Command {
	var dir, format string
	var node unmanagedFlags
	command := &cobra.Command{
		Use:   "node-config",
		Short: "Print containerd's configuration for a node that has no agent yet",
		Long: `Print containerd's configuration for a node that has no agent yet.

With it the node pulls from the cache's replicas, so it can join while the upstream is away.
The agent takes the files over when it starts. The output holds the cache's read password.

While the module is off or Unmanaged, it prints instead what sends containerd straight to the
registries of the accepted RegistryUpstreams. That output holds their passwords.`,
		Example: `  # Before the node joins
  kubectl registry node-config | ssh root@new-node sh

  # As cloud-init's write_files
  kubectl registry node-config -o yaml

  # With the module off, for containerd 1.x without config_path
  kubectl registry node-config --containerd=v1 | ssh root@node sh`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			encode, err := nodeConfigEncoder(format)
			if err != nil {
				return err
			}
			if err := node.check(); err != nil {
				return err
			}
			cluster, err := s.cluster()
			if err != nil {
				return err
			}
			if dir, err = install.RegistryDir(command.Context(), cluster, strings.TrimSpace(dir)); err != nil {
				return err
			}
			files, managed, err := s.unmanagedFiles(command.Context(), node, dir)
			if managed && err == nil {
				files, err = install.NodeFiles(command.Context(), cluster, dir)
			}
			if err != nil {
				return err
			}
			encoded, err := encode(files)
			if err != nil {
				return err
			}
			if !managed && strings.EqualFold(format, "sh") {
				encoded = append(encoded, install.PruneScript(dir, files)...)
			}
			_, err = s.Out.Write(encoded)
			return err
		},
	}
	command.Flags().StringVar(&dir, "registry-dir", "", "containerd's config_path on the node (default: as in the module's settings)")
	command.Flags().StringVarP(&format, "output", "o", "sh", "Output format: sh, yaml or json")
	node.add(command.Flags())
	return command
}

func nodeConfigEncoder(format string) (func([]containerd.File) ([]byte, error), error) {
	switch strings.ToLower(format) {
	case "sh":
		return func(files []containerd.File) ([]byte, error) { return []byte(install.NodeScript(files)), nil }, nil
	case "yaml":
		return func(files []containerd.File) ([]byte, error) { return yaml.Marshal(cloudConfigOf(files)) }, nil
	case "json":
		return func(files []containerd.File) ([]byte, error) {
			encoded, err := json.MarshalIndent(cloudConfigOf(files), "", "    ")
			return append(encoded, '\n'), err
		}, nil
	}
	return nil, fmt.Errorf("unknown output format %q: use sh, yaml or json", format)
}

// cloudConfig is the part of cloud-init's user data that writes files.
type cloudConfig struct {
	WriteFiles []cloudFile `json:"write_files"`
}

type cloudFile struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Content     string `json:"content"`
}

func cloudConfigOf(files []containerd.File) (config cloudConfig) {
	for _, file := range files {
		config.WriteFiles = append(config.WriteFiles, cloudFile{file.Path, fmt.Sprintf("%#o", file.Mode.Perm()), string(file.Data)})
	}
	return config
}
