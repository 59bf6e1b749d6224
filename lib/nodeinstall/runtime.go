package nodeinstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	images "github.com/containerd/containerd/api/services/images/v1"
	leases "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/distribution/reference"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/nodefile"
)

// runtime is a connection to the node's containerd.
type runtime struct {
	pods   cri.RuntimeServiceClient
	puller cri.ImageServiceClient
	images images.ImagesClient
	leases leases.LeasesClient
}

// errNoRuntime says that the node has no containerd at the socket's path.
var errNoRuntime = errors.New("containerd's socket does not exist")

// withRuntime calls use with a context that selects the kubelet's namespace.
func withRuntime(ctx context.Context, socket string, use func(context.Context, runtime) error) error {
	if _, err := os.Stat(socket); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s", errNoRuntime, socket)
	}
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	r := runtime{cri.NewRuntimeServiceClient(conn), cri.NewImageServiceClient(conn), images.NewImagesClient(conn), leases.NewLeasesClient(conn)}
	return errors.Join(use(metadata.AppendToOutgoingContext(ctx, "containerd-namespace", "k8s.io"), r), conn.Close())
}

// settings asks containerd 1 what it runs with, which may differ from its file until it restarts.
// containerd 2 does not tell, so there the file is read.
func (r runtime) settings(ctx context.Context, configPath string) (containerd.Settings, error) {
	version, err := r.pods.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return containerd.Settings{}, err
	}
	if release := strings.TrimPrefix(version.GetRuntimeVersion(), "v"); !strings.HasPrefix(release, "1.") {
		settings, err := containerd.ReadConfig(configPath)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		settings.Major = 2
		settings.LocalPull = settings.LocalPull || strings.HasPrefix(release, "2.0.")
		return settings, err
	}
	status, err := r.pods.Status(ctx, &cri.StatusRequest{Verbose: true})
	if err != nil {
		return containerd.Settings{}, err
	}
	settings := containerd.Settings{Major: 1}
	if err := json.Unmarshal([]byte(status.GetInfo()["config"]), &settings); err != nil {
		return containerd.Settings{}, fmt.Errorf("read containerd's status: %w", err)
	}
	return settings, nil
}

// pull fetches an image as the kubelet would, with each login that a Docker configuration file has for it.
func (r runtime) pull(ctx context.Context, image reference.Named, dockerConfig string) error {
	text, err := nodefile.Read(dockerConfig)
	if err != nil {
		return err
	}
	logins, err := loginsFor(image, text)
	for _, login := range logins {
		if _, err = r.puller.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image.String()}, Auth: login}); err == nil {
			break
		}
	}
	return err
}
