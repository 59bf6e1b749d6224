// Package agent is the program on every node. It follows the node's layout, keeps a copy of it on
// disk, points containerd at its proxy, and reports what it sees. It serves pulls from the copy
// before it first speaks to the API server, and for as long as that is away.
package agent

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"example.com/registry/lib/platform"
)

// Config is the agent's command line. Its defaults are those of a Deckhouse node, whose scripts
// know nothing of the flags that only this agent has.
type Config struct {
	NodeName string
	// Revision tells the installer which static pod is running.
	Revision  string
	Deckhouse bool

	ListenAddress, MetricsAddress string

	RegistryDir, PKIDir, TrustDir, StorePath, MetricsTextfile string
	LayoutCache, BootstrapLayout, BootstrapNodeConfig         string
	Kubeconfig, KubeletCertificate                            string

	Hold, Drain, Resync time.Duration

	Logger *slog.Logger
}

// AddFlags binds the fields, and sets them to their defaults.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.NodeName, "node-name", os.Getenv("NODE_NAME"), "name of this node; the default is $NODE_NAME")
	flags.StringVar(&c.Revision, "revision", "", "identifies the static pod to the installer")
	flags.BoolVar(&c.Deckhouse, "deckhouse", true, "write _default/hosts.toml, and take over the directories that the platform wrote")
	flags.StringVar(&c.ListenAddress, "listen-address", loopback(platform.AgentPort), "loopback address for pulls, over HTTPS")
	flags.StringVar(&c.MetricsAddress, "metrics-address", loopback(platform.AgentMetricsPort), "address of /metrics and /readyz, over HTTP")
	flags.StringVar(&c.RegistryDir, "containerd-registry-dir", "/etc/containerd/registry.d", "containerd's config_path")
	flags.StringVar(&c.PKIDir, "pki-dir", "/etc/kubernetes/registry-agent/pki", "directory of ca.crt, agent.crt and agent.key, which are made if absent")
	flags.StringVar(&c.TrustDir, "trust-dir", "/opt/deckhouse/share/ca-certificates", "directory of more CAs for outside registries, as *.crt")
	flags.StringVar(&c.StorePath, "store-path", platform.StorePath, "the store's directory, measured while the cache is off")
	flags.StringVar(&c.MetricsTextfile, "metrics-textfile", "/var/run/node-exporter-textfile/registry-agent.prom", "file for the metrics, written if its directory exists")
	flags.StringVar(&c.LayoutCache, "layout-cache", "/var/lib/deckhouse/registry-agent/layout.json", "copy of the layout and its credentials")
	flags.StringVar(&c.BootstrapLayout, "bootstrap-layout", "/etc/kubernetes/registry-agent/bootstrap-layout.json", "layout to serve while there is no other")
	flags.StringVar(&c.BootstrapNodeConfig, "bootstrap-node-config", "", "a DeckhouseEngine node's configuration, in place of --bootstrap-layout and --kubeconfig")
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "/etc/kubernetes/registry-agent/kubeconfig", "kubeconfig with the node's identity")
	flags.StringVar(&c.KubeletCertificate, "kubelet-certificate", "/var/lib/kubelet/pki/kubelet-client-current.pem", "the node's identity, with --bootstrap-node-config")
	flags.DurationVar(&c.Hold, "hold", 20*time.Second, "how long pulls wait for sources that refuse connections, as when restarting")
	flags.DurationVar(&c.Drain, "drain", 30*time.Second, "how long transfers may go on after a signal to stop")
	flags.DurationVar(&c.Resync, "resync", 5*time.Second, "how often the node's files and failed sources are checked")
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// Validate refuses a configuration that cannot work or would expose the node's credentials.
func (c Config) Validate() error {
	if host := c.Host(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("--listen-address %q is not a loopback address with a port: the agent lends its credentials to whoever reaches it", c.ListenAddress)
	}
	for flag, path := range map[string]string{"containerd-registry-dir": c.RegistryDir, "pki-dir": c.PKIDir, "layout-cache": c.LayoutCache} {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("--%s %q is not an absolute path", flag, path)
		}
	}
	if c.Resync <= 0 {
		return fmt.Errorf("--resync %v is not positive", c.Resync)
	}
	return nil
}

// Host is the name that the agent's certificate must cover.
func (c Config) Host() string {
	// Validate reports an address that does not split.
	host, _, _ := net.SplitHostPort(c.ListenAddress)
	return host
}

// StateDir holds the copy of the layout. Whoever writes the agent's files holds its lock.
func (c Config) StateDir() string { return filepath.Dir(c.LayoutCache) }

// RuntimeReport is where the installer leaves what it learns of containerd, whose socket the agent is not given.
func (c Config) RuntimeReport() string { return filepath.Join(c.StateDir(), "runtime.json") }

// EgressFile is where the installer leaves the HTTP proxy, whose URL may hold a password.
func (c Config) EgressFile() string { return filepath.Join(c.StateDir(), "proxy.json") }
