package nodeinstall

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/nodepki"
	"example.com/registry/lib/route"
)

// readManifest returns the static pod to install. The mounted ConfigMap changes under all
// installers at once, and the checksum is what makes nodes take their turns.
func (c Config) readManifest() ([]byte, error) {
	manifest, err := os.ReadFile(c.Manifest)
	if err != nil {
		return nil, err
	}
	if sum := digest.FromBytes(bytes.TrimSpace(manifest)).Encoded(); c.ManifestChecksum != "" && sum != c.ManifestChecksum {
		return nil, fmt.Errorf("%s is not the manifest that this installer was made for", c.Manifest)
	}
	return append([]byte(manifestMarker), manifest...), nil
}

var errForeignStaticPod = errors.New("the module did not write it, and leaves it alone")

// installedManifest returns our static pod as it is on the node, or nothing.
func (c Config) installedManifest() ([]byte, error) {
	manifest, err := nodefile.Read(c.staticPod())
	if !bytes.HasPrefix(manifest, []byte(manifestMarker)) && !bytes.HasPrefix([]byte(manifestMarker), manifest) {
		return nil, fmt.Errorf("%s: %w", c.staticPod(), errForeignStaticPod)
	}
	return manifest, err
}

// writeKubeconfig gives the agent the kubelet's identity, without the directory around the
// kubelet's own file, which on a master holds the keys of the cluster.
func (c Config) writeKubeconfig() error {
	kubeconfig, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.KubeletKubeconfig}).Load()
	if err == nil {
		err = clientcmdapi.MinifyConfig(kubeconfig)
	}
	if err != nil {
		return fmt.Errorf("read the kubelet's kubeconfig: %w", err)
	}
	for _, user := range kubeconfig.AuthInfos {
		if user.Exec != nil {
			return fmt.Errorf("%s gets its credentials from a program, which the agent cannot run; set node.kubeletKubeconfig to one with a certificate or a token", c.KubeletKubeconfig)
		}
	}
	for _, cluster := range kubeconfig.Clusters {
		if cluster.CertificateAuthority != "" {
			if cluster.CertificateAuthorityData, err = os.ReadFile(cmp.Or(c.ClusterCA, cluster.CertificateAuthority)); err != nil {
				return err
			}
			cluster.CertificateAuthority = ""
		}
	}
	text, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	return nodefile.Write(c.Kubeconfig, text, 0o600)
}

// writeBootstrapLayout lets an agent serve even if it has lost its copy and cannot reach the API server.
func (c Config) writeBootstrapLayout() error {
	spec, err := nodefile.Read(c.Layout)
	if len(spec) == 0 {
		return err
	}
	// A layout that names a key which cannot be read fails below, by name.
	entries, _ := os.ReadDir(c.CredentialsDir)
	credentials := map[string][]byte{}
	for _, entry := range entries {
		if value, err := os.ReadFile(filepath.Join(c.CredentialsDir, entry.Name())); err == nil {
			credentials[entry.Name()] = value
		}
	}
	layout, err := route.Resolve(spec, credentials)
	if err != nil {
		return err
	}
	text, err := json.Marshal(layout)
	if err != nil {
		return err
	}
	return nodefile.Write(c.BootstrapLayout, text, 0o600)
}

// writeFirstCertificate does nothing while an agent runs, which then renews its certificate itself.
func (c Config) writeFirstCertificate(ctx context.Context) error {
	once, cancel := context.WithCancel(ctx)
	cancel()
	unlock, err := nodefile.Lock(once, c.StateDir())
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	return nodepki.Dir(c.PKIDir).Renew(c.Host(), time.Now())
}
