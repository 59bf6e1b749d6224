package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/route"
)

const nodesPath = "/apis/" + v1alpha1.APIVersion + "/" + v1alpha1.ResourceNodes

// registryNode is a RegistryNode whose spec is left for lib/route to read.
type registryNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage             `json:"spec"`
	Status            v1alpha1.RegistryNodeStatus `json:"status"`
}

func (c Config) restConfig() (*rest.Config, error) {
	config, err := c.nodeIdentity()
	if err != nil {
		return nil, fmt.Errorf("read the node's identity: %w", err)
	}
	config.UserAgent = "registry-agent"
	if config.Proxy == nil {
		// The proxy in the environment is for registries.
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	return config, nil
}

func (c Config) nodeIdentity() (*rest.Config, error) {
	if c.BootstrapNodeConfig == "" {
		kubeconfig, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}).Load()
		if err != nil {
			return nil, err
		}
		return clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	}
	config, err := readNodeConfig(c.BootstrapNodeConfig)
	if err != nil {
		return nil, err
	}
	servers := config.Spec.APIServerEndpoints
	if len(servers) == 0 {
		return nil, errors.New("the node's configuration lists no apiServerEndpoints")
	}
	// This is read again after each failure, so a dead server is soon left.
	server := servers[rand.IntN(len(servers))]
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	return &rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{
		CAData: config.Spec.Kubelet.CACert, CertFile: c.KubeletCertificate, KeyFile: c.KubeletCertificate,
	}}, nil
}

// nodeConfig is what the agent needs of a DeckhouseEngine node's configuration.
type nodeConfig struct {
	Spec struct {
		Registry struct {
			Address string `json:"address"`
			Path    string `json:"path"`
			Scheme  string `json:"scheme"`
			CA      string `json:"ca"`
			Auth    string `json:"auth"`
		} `json:"registry"`
		APIServerEndpoints []string `json:"apiServerEndpoints"`
		Kubelet            struct {
			CACert []byte `json:"caCert"`
		} `json:"kubelet"`
	} `json:"spec"`
}

func readNodeConfig(path string) (config nodeConfig, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (n nodeConfig) layout() *savedLayout {
	registry := n.Spec.Registry
	if registry.Address == "" {
		return nil
	}
	return &savedLayout{Spec: route.Layout{Backends: []route.Backend{{Name: route.Upstream, Endpoint: route.Endpoint{
		Scheme: registry.Scheme, Host: registry.Address, Path: registry.Path, CA: registry.CA, Auth: route.Auth{Auth: registry.Auth},
	}}}}}
}
