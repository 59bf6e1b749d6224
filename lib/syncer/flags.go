package syncer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// ParseFlags reads the command line. For --help the error is pflag.ErrHelp.
func ParseFlags(args []string) (Options, error) {
	var o Options
	flags := pflag.NewFlagSet("registry-syncer", pflag.ContinueOnError)
	flags.StringVar(&o.NodeName, "node-name", "", "the node that this replica runs on")
	flags.TextVar(&o.NodeIP, "node-ip", netip.Addr{}, "the `address` to listen on and to advertise")
	flags.StringVar(&o.StorePath, "store-path", platform.StorePath, "the store's directory")
	flags.StringVar(&o.StateDir, "state-dir", "", "where to keep the copy of the configuration (default <store-path>/syncer)")
	flags.StringVar(&o.MetricsAddress, "metrics-address", fmt.Sprintf("127.0.0.1:%d", platform.StoreMetricsPort), "host:port of /metrics, /healthz and /readyz")
	flags.DurationVar(&o.Protection, "write-protection", store.DefaultProtection, "how long a collection spares what a pusher wrote or checked; a push that takes longer can lose images")
	flags.DurationVar(&o.PushQuiet, "push-quiet", store.PushQuiet, "how long after a pusher's last request a push counts as in progress")
	flags.StringVar(&o.LocalReadAddress, "local-read-address", "", "a second host:port of the read listener, for port-forwards")
	flags.StringVar(&o.LocalWriteAddress, "local-write-address", "", "a second host:port of the write listener, for port-forwards")
	kubeconfig := flags.String("kubeconfig", "", "access to the API server (default in-cluster)")
	reserve := flags.String("reserve", "", "space to leave free on the filesystem, such as 1Gi (default by its size)")
	switch err := flags.Parse(args); {
	case err != nil:
		return Options{}, err
	case flags.NArg() > 0:
		return Options{}, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.Protection <= 0 || o.PushQuiet <= 0:
		return Options{}, errors.New("--write-protection and --push-quiet must be above zero")
	case o.NodeName == "":
		return Options{}, errors.New("--node-name is required")
	case !o.NodeIP.IsValid() || o.NodeIP.IsUnspecified():
		return Options{}, errors.New("--node-ip must be an address at which the other nodes reach this one")
	}
	if *reserve != "" {
		size, err := resource.ParseQuantity(*reserve)
		if err != nil || size.Sign() < 0 {
			return Options{}, fmt.Errorf("--reserve=%s is not a size such as 512Mi or 10Gi", *reserve)
		}
		o.Reserve = new(size.Value())
	}
	o.StateDir = cmp.Or(o.StateDir, filepath.Join(o.StorePath, "syncer"))
	o.API = rest.InClusterConfig
	if *kubeconfig != "" {
		o.API = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", *kubeconfig) }
	}
	return o, nil
}
