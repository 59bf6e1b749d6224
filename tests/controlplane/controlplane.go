// Package controlplane runs a real etcd and kube-apiserver with Node and RBAC authorization.
//
// There is no controller manager or scheduler: nothing collects garbage, makes pods or finishes deleting a namespace.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

// The Service range, and the API server's own address in it.
const (
	ServiceRange = "10.78.0.0/24"
	ServiceIP    = "10.78.0.1"
)

// Options configure a control plane.
type Options struct {
	// Dir takes the state, and the log and pid files of "etcd" and "apiserver".
	Dir string
	// Address is the API server's IP address; by default a loopback address of its own. The port is 6443.
	Address string
	// Kubelets says that the caller adds real kubelets and a controller manager. Otherwise the admission
	// plugins that depend on them are off, so that pods need no default ServiceAccount and nodes get no taint.
	Kubelets bool
	// APIServerArgs follow the default arguments.
	APIServerArgs []string
	// EtcdPath and APIServerPath default to what package tools finds.
	EtcdPath, APIServerPath string
}

// ControlPlane is a running etcd and API server. Either is started again if it dies.
type ControlPlane struct {
	// URL is the API server's.
	URL string
	// Admin is an unthrottled member of system:masters; Clientset and the file Kubeconfig act as it.
	Admin      *rest.Config
	Clientset  kubernetes.Interface
	Kubeconfig string
	// CA signs the API server's certificate and all client certificates; CAFile holds it.
	CA     *testca.Authority
	CAFile string
	// ServiceAccountKeyFile signs service account tokens.
	ServiceAccountKeyFile string

	subnet          *loopback.Subnet
	etcd, apiServer *process.Daemon
}

// New starts a control plane that ends with the test.
func New(t testing.TB) *ControlPlane {
	t.Helper()
	c, err := Start(t.Context(), Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// Start returns once the API server is ready. ctx bounds the start only.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	subnet, err := loopback.Claim()
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{subnet: subnet}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the control plane: %w", err)
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, options Options) (err error) {
	if options.Address == "" {
		options.Address = c.subnet.Host(1)
	}
	if options.EtcdPath == "" {
		if options.EtcdPath, err = tools.Find(ctx, tools.Etcd); err != nil {
			return err
		}
	}
	if options.APIServerPath == "" {
		if options.APIServerPath, err = tools.Find(ctx, tools.KubeAPIServer); err != nil {
			return err
		}
	}
	c.URL = "https://" + net.JoinHostPort(options.Address, "6443")
	if err := c.writeCredentials(options); err != nil {
		return err
	}
	if c.Clientset, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return err
	}
	if c.etcd, err = process.Supervise(c.etcdSpec(options)); err != nil {
		return err
	}
	if c.apiServer, err = process.Supervise(c.apiServerSpec(options)); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, c.ready)
}

func pkiPath(options Options, name string) string {
	return filepath.Join(options.Dir, "pki", name)
}

func (c *ControlPlane) writeCredentials(options Options) error {
	if err := os.MkdirAll(pkiPath(options, ""), 0o700); err != nil {
		return err
	}
	c.CA = testca.New("kubernetes")
	c.CAFile = pkiPath(options, "ca.crt")
	c.ServiceAccountKeyFile = pkiPath(options, "service-accounts.key")
	c.Admin = c.User("admin", "system:masters")
	c.Kubeconfig = filepath.Join(options.Dir, "kubeconfig")
	return errors.Join(
		c.CA.Write(pkiPath(options, "ca")),
		c.CA.Server(options.Address, ServiceIP, "kubernetes.default.svc").Write(pkiPath(options, "apiserver")),
		c.CA.Client("kube-apiserver", "system:masters").Write(pkiPath(options, "kubelet-client")),
		c.CA.Client("service-accounts").Write(pkiPath(options, "service-accounts")),
		WriteKubeconfig(c.Kubeconfig, c.Admin),
	)
}

func (c *ControlPlane) etcdURL() string { return "http://" + c.subnet.Address(1, 2379) }

func (c *ControlPlane) etcdSpec(options Options) process.Spec {
	peer := "http://" + c.subnet.Address(1, 2380)
	return process.Spec{Name: "etcd", Dir: options.Dir, Path: options.EtcdPath, Args: []string{
		"--data-dir=" + filepath.Join(options.Dir, "etcd"),
		"--listen-client-urls=" + c.etcdURL(),
		"--advertise-client-urls=" + c.etcdURL(),
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
	}}
}

func (c *ControlPlane) apiServerSpec(options Options) process.Spec {
	args := []string{
		"--etcd-servers=" + c.etcdURL(),
		"--bind-address=" + options.Address,
		"--advertise-address=" + options.Address,
		"--tls-cert-file=" + pkiPath(options, "apiserver.crt"),
		"--tls-private-key-file=" + pkiPath(options, "apiserver.key"),
		"--client-ca-file=" + c.CAFile,
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--allow-privileged",
		"--service-cluster-ip-range=" + ServiceRange,
		"--service-account-issuer=" + c.URL,
		"--service-account-key-file=" + c.ServiceAccountKeyFile,
		"--service-account-signing-key-file=" + c.ServiceAccountKeyFile,
		"--kubelet-client-certificate=" + pkiPath(options, "kubelet-client.crt"),
		"--kubelet-client-key=" + pkiPath(options, "kubelet-client.key"),
		"--kubelet-preferred-address-types=InternalIP",
		// etcd 3.4 cannot serve watch-lists.
		"--feature-gates=WatchList=false",
	}
	if net.ParseIP(options.Address).IsLoopback() {
		// An endpoint may not be a loopback address.
		args = append(args, "--endpoint-reconciler-type=none")
	}
	if !options.Kubelets {
		args = append(args, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	}
	return process.Spec{Name: "apiserver", Dir: options.Dir, Path: options.APIServerPath, Args: append(args, options.APIServerArgs...)}
}

func (c *ControlPlane) ready(ctx context.Context) error {
	api := c.Clientset.CoreV1().RESTClient()
	if err := api.Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
		return err
	}
	// The system namespaces can appear a moment after readiness.
	return errors.Join(
		api.Get().Resource("namespaces").Name("kube-system").Do(ctx).Error(),
		api.Get().Resource("namespaces").Name("default").Do(ctx).Error(),
	)
}

// StopAPIServer kills the API server and holds it down. etcd keeps the state.
func (c *ControlPlane) StopAPIServer() error { return c.apiServer.Down() }

// StartAPIServer ends StopAPIServer and waits for readiness.
func (c *ControlPlane) StartAPIServer(ctx context.Context) error {
	if err := c.apiServer.Up(); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, c.ready)
}

// Stop kills both programs: their state is not worth a graceful end.
func (c *ControlPlane) Stop() {
	for _, daemon := range []*process.Daemon{c.apiServer, c.etcd} {
		if daemon != nil {
			daemon.Stop(0)
		}
	}
	c.subnet.Release()
}
