package settings

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"example.com/registry/lib/address"
)

// nodePath is narrow because paths end up in manifests, TOML and command lines.
var nodePath = regexp.MustCompile(`^(/[-\w.+@]+)+$`)

// Node says where the kubelet and containerd keep their files.
type Node struct {
	KubeletDir            string `json:"kubeletDir,omitempty"`
	KubeletKubeconfig     string `json:"kubeletKubeconfig,omitempty"`
	StaticPodDir          string `json:"staticPodDir,omitempty"`
	ContainerdConfig      string `json:"containerdConfig,omitempty"`
	ContainerdRegistryDir string `json:"containerdRegistryDir,omitempty"`
	ContainerdSocket      string `json:"containerdSocket,omitempty"`
}

type nodeField struct {
	name     string
	value    *string
	standard string
}

func (n *Node) fields() []nodeField {
	return []nodeField{
		{"kubeletDir", &n.KubeletDir, "/var/lib/kubelet"},
		{"kubeletKubeconfig", &n.KubeletKubeconfig, "/etc/kubernetes/kubelet.conf"},
		{"staticPodDir", &n.StaticPodDir, "/etc/kubernetes/manifests"},
		{"containerdConfig", &n.ContainerdConfig, "/etc/containerd/config.toml"},
		{"containerdRegistryDir", &n.ContainerdRegistryDir, "/etc/containerd/certs.d"},
		{"containerdSocket", &n.ContainerdSocket, "/run/containerd/containerd.sock"},
	}
}

// WithDefaults fills in the paths of kubeadm, or of Deckhouse.
func (n Node) WithDefaults(deckhouse bool) Node {
	if deckhouse {
		n.ContainerdRegistryDir = cmp.Or(n.ContainerdRegistryDir, "/etc/containerd/registry.d")
	}
	for _, field := range n.fields() {
		*field.value = cmp.Or(*field.value, field.standard)
	}
	return n
}

func (n *Node) clean() (err error) {
	n.ContainerdSocket = strings.TrimPrefix(address.Trim(n.ContainerdSocket), "unix://")
	for _, field := range n.fields() {
		if *field.value, err = cleanPath(*field.value); err != nil {
			return fmt.Errorf("node.%s: %w", field.name, err)
		}
	}
	return nil
}

func cleanPath(typed string) (string, error) {
	if address.Trim(typed) == "" {
		return "", nil
	}
	clean := path.Clean(address.Trim(typed))
	if !nodePath.MatchString(clean) {
		return "", fmt.Errorf("%.100q is not an absolute path below / made of letters, digits and -_.+@", typed)
	}
	return clean, nil
}
