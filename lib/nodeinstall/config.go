// Package nodeinstall puts the agent on a node and takes it off again. The installer writes the
// static pod and all that it needs to start, answers pulls itself while one agent replaces
// another, and keeps the pull path's own images on the node. The cleaner undoes exactly that.
package nodeinstall

import (
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/pflag"

	"example.com/registry/lib/agent"
)

// manifestMarker opens a static pod that is ours to replace and remove.
const manifestMarker = "# Managed by the Deckhouse registry module.\n"

// Config is the command line of the installer and the cleaner. With Deckhouse set, the platform
// delivers the static pod and its files, and they are left to it.
type Config struct {
	agent.Config
	ProbeAddress string

	StaticPodDir, Manifest, ManifestChecksum string
	KubeletKubeconfig, ClusterCA             string
	Layout, CredentialsDir                   string

	ContainerdSocket, ContainerdConfig       string
	AgentImage, SyncerImage, ControllerImage string
	PullSecret                               string
	// MoreRegistryDirs are cleaned as well.
	MoreRegistryDirs []string
}

// AddFlags binds the fields, the agent's included.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	c.Config.AddFlags(flags)
	flags.StringVar(&c.ProbeAddress, "probe-address", "127.0.0.1:4289", "address of /healthz and /readyz")
	flags.StringVar(&c.StaticPodDir, "static-pod-dir", "/etc/kubernetes/manifests", "the kubelet's staticPodPath")
	flags.StringVar(&c.Manifest, "manifest", "", "the agent's static pod, to be installed")
	flags.StringVar(&c.ManifestChecksum, "manifest-checksum", "", "SHA-256 of the manifest; another one is meant for another installer")
	flags.StringVar(&c.KubeletKubeconfig, "kubelet-kubeconfig", "/etc/kubernetes/kubelet.conf", "the kubeconfig that the agent's is made from")
	flags.StringVar(&c.ClusterCA, "cluster-ca", "", "the API server's CA, for a kubelet whose kubeconfig only names a file")
	flags.StringVar(&c.Layout, "layout", "", "a RegistryNode's spec as JSON, to become the bootstrap layout")
	flags.StringVar(&c.CredentialsDir, "credentials-dir", "", "the resolved Secret, one file for each key")
	flags.StringVar(&c.ContainerdSocket, "containerd-socket", "/run/containerd/containerd.sock", "containerd's socket")
	flags.StringVar(&c.ContainerdConfig, "containerd-config", "/etc/containerd/config.toml", "containerd's configuration")
	flags.StringVar(&c.AgentImage, "agent-image", "", "image to pull before the static pod is written, and to keep")
	flags.StringVar(&c.SyncerImage, "syncer-image", "", "image to keep, which holds the installer too")
	flags.StringVar(&c.ControllerImage, "controller-image", "", "image to keep on a node that has it")
	flags.StringVar(&c.PullSecret, "pull-secret", "", "Docker configuration file with the credentials for these images")
	flags.StringArrayVar(&c.MoreRegistryDirs, "also-clean", nil, "another directory of hosts.toml files to clean")
}

func (c Config) staticPod() string { return filepath.Join(c.StaticPodDir, "registry-agent.yaml") }

// readiness is the answer to the kubelet's probes: nil when ready, or else what is awaited.
type readiness struct {
	waiting  atomic.Pointer[error]
	troubles *agent.Troubles
}

func serveProbes(config Config) (state *readiness, stop func(), err error) {
	listener, err := net.Listen("tcp", config.ProbeAddress)
	if err != nil {
		return nil, nil, err
	}
	state = &readiness{troubles: &agent.Troubles{Logger: config.Logger}}
	starting := errors.New("waiting for the installer to stop")
	state.waiting.Store(&starting)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := *state.waiting.Load(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return state, agent.ServeHTTP(listener, mux, state.troubles), nil
}

func (r *readiness) set(task string, err error) {
	r.troubles.Note(task, err)
	r.waiting.Store(&err)
}
