package cluster

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// The store's path is on a filesystem of its own, so that a test can fill it.
const (
	storeDisk     = "/opt"
	storeDiskSize = 4 << 30
)

const containerdConfig = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  # The hub may lack the capability to lower an OOM score.
  restrict_oom_score_adj = true
  disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".registry]
  config_path = %q

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
volumePluginDir: /var/lib/kubelet/volumeplugins
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
nodeLeaseDurationSeconds: 20
# The second is on by default from 1.35, and denies a static pod an image that was pulled with a secret.
featureGates: {KubeletCrashLoopBackOffMax: true, KubeletEnsureSecretPulledImages: true}
# The default back-off would grow to five minutes as the tests' kills add up.
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
# The default waits one second for a pull secret, and on a busy machine then pulls without it.
configMapAndSecretChangeDetectionStrategy: Get
registerWithTaints: [%s]
`

const masterTaint = "{key: " + MasterLabel + ", effect: NoSchedule}"

// kubeletKubeconfig refers to the certificate by the link that the kubelet moves when it rotates it.
const kubeletKubeconfig = `apiVersion: v1
kind: Config
clusters:
  - name: default-cluster
    cluster: {server: %q, certificate-authority-data: %s}
users:
  - name: default-auth
    user:
      client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem
      client-key: /var/lib/kubelet/pki/kubelet-client-current.pem
contexts:
  - name: default-context
    context: {cluster: default-cluster, user: default-auth, namespace: default}
current-context: default-context
`

const podNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.79.%d.0/24"}}
]}
`

// Path returns where the hub sees a path under the node's /etc, /opt or /var/lib, even while the node is off.
func (n *Node) Path(path string) string {
	return filepath.Join(n.cluster.workspace.disks(), n.Name, path)
}

func (n *Node) logDir() string { return filepath.Join(n.cluster.Logs, n.Name) }

// format writes what kubeadm and the distribution's packages leave on a machine.
func (n *Node) format() error {
	identity := n.cluster.Node(n.Name)
	taints := ""
	if n.Master {
		taints = masterTaint
	}
	hostsDir := "/etc/containerd/certs.d"
	if n.NoHostsFiles {
		hostsDir = ""
	}
	const clientCertificate = "/var/lib/kubelet/pki/kubelet-client-first.pem"
	for _, file := range []struct {
		path    string
		mode    os.FileMode
		content string
	}{
		{"/etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\n"},
		{"/etc/group", 0o644, "root:x:0:\n"},
		{"/etc/hosts", 0o644, "127.0.0.1 localhost\n" + n.Address + " " + n.Name + "\n"},
		{"/etc/resolv.conf", 0o644, "nameserver 127.0.0.1\n"},
		{"/etc/os-release", 0o644, "PRETTY_NAME=\"Test node\"\n"},
		{"/etc/machine-id", 0o644, fmt.Sprintf("%032x\n", n.host)},
		{"/etc/ssl/certs/ca-certificates.crt", 0o644, strings.Join(n.TrustedCAs, "")},
		{"/etc/cni/net.d/10-pods.conflist", 0o644, fmt.Sprintf(podNetwork, n.host)},
		{"/etc/containerd/config.toml", 0o644, fmt.Sprintf(containerdConfig, n.SandboxImage, hostsDir)},
		{"/etc/kubernetes/pki/ca.crt", 0o644, string(identity.CAData)},
		{"/etc/kubernetes/kubelet.conf", 0o600, fmt.Sprintf(kubeletKubeconfig, identity.Host, base64.StdEncoding.EncodeToString(identity.CAData))},
		{"/etc/kubernetes/manifests/.kubelet-keep", 0o644, ""},
		{"/var/lib/kubelet/config.yaml", 0o644, fmt.Sprintf(kubeletConfig, taints)},
		{clientCertificate, 0o600, string(identity.CertData) + string(identity.KeyData)},
	} {
		if err := n.WriteFile(file.path, file.content, file.mode); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink(clientCertificate, n.Path("/var/lib/kubelet/pki/kubelet-client-current.pem")),
		os.Mkdir(n.Path(storeDisk), 0o755),
		syscall.Mount("tmpfs", n.Path(storeDisk), "tmpfs", 0, fmt.Sprint("mode=755,size=", storeDiskSize)),
		os.Mkdir(n.logDir(), 0o755),
	)
}

// WriteFile writes a file on the node's disk, making its directory if need be.
func (n *Node) WriteFile(path, content string, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(n.Path(path)), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(n.Path(path), []byte(content), mode, renameio.WithTempDir(n.Path("/")))
}

// FillStoreDisk shrinks the store's filesystem to what it holds. It fails if that has grown meanwhile.
func (n *Node) FillStoreDisk() error {
	var usage syscall.Statfs_t
	if err := syscall.Statfs(n.Path(storeDisk), &usage); err != nil {
		return err
	}
	return n.resizeStoreDisk((usage.Blocks - usage.Bfree) * uint64(usage.Bsize))
}

// FreeStoreDisk ends FillStoreDisk.
func (n *Node) FreeStoreDisk() error { return n.resizeStoreDisk(storeDiskSize) }

func (n *Node) resizeStoreDisk(size uint64) error {
	return syscall.Mount("", n.Path(storeDisk), "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}
