// Package cli is `kubectl registry`, the administrator's tool. Each command has a file of its own.
//
// Results go to standard output, and progress and warnings to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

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

// withTimeout follows kubectl, where a --timeout of zero means none.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
