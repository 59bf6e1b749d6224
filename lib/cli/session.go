package cli

import (
	"context"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/install"
)

// session is what all commands share.
type session struct {
	genericiooptions.IOStreams
	version   string
	kubeFlags *genericclioptions.ConfigFlags
	saying    sync.Mutex
}

// say writes progress. If standard error fails there is nowhere left to report it.
func (s *session) say(line string) {
	s.saying.Lock()
	defer s.saying.Unlock()
	_, _ = fmt.Fprintln(s.ErrOut, printers.EscapeTerminal(line))
}

func (s *session) restConfig() (*rest.Config, error) {
	config, err := s.kubeFlags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst = 50, 100
	config.WarningHandler = rest.NewWarningWriter(s.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return config, nil
}

// cluster returns a client that knows the built-in kinds and the module's.
func (s *session) cluster() (client.Client, error) {
	config, err := s.restConfig()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}

func (s *session) admin() (*admin.Cluster, error) {
	cluster, err := s.cluster()
	if err != nil {
		return nil, err
	}
	config, err := s.restConfig()
	return &admin.Cluster{API: cluster, Config: config, Say: s.say}, err
}

// onCluster returns the RunE of a command that has no input to check before it connects.
func (s *session) onCluster(run func(context.Context, *admin.Cluster) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		cluster, err := s.admin()
		if err != nil {
			return err
		}
		return run(command.Context(), cluster)
	}
}

// withStore runs something on a session with the replicas.
func (s *session) withStore(ctx context.Context, run func(*admin.Store) error) error {
	cluster, err := s.admin()
	if err != nil {
		return err
	}
	store, err := cluster.OpenStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	return run(store)
}

func (s *session) installer() (*install.Installer, error) {
	cluster, err := s.cluster()
	if err != nil {
		return nil, err
	}
	config, err := s.restConfig()
	if err != nil {
		return nil, err
	}
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	return &install.Installer{Cluster: cluster, Discovery: versions, Say: s.say}, err
}
