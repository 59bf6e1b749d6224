package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// CRI is a node's containerd as its kubelet sees it. It follows the node through reboots.
type CRI struct {
	Images  cri.ImageServiceClient
	Runtime cri.RuntimeServiceClient
}

func dialCRI(socket func() string) (CRI, error) {
	connection, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond},
			MinConnectTimeout: time.Minute,
		}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket())
		}))
	return CRI{cri.NewImageServiceClient(connection), cri.NewRuntimeServiceClient(connection)}, err
}

func (c CRI) ready(ctx context.Context) error {
	_, err := c.Runtime.Status(ctx, &cri.StatusRequest{})
	return err
}

// Pull pulls an image, once, and returns its id. Auth may be nil.
func (c CRI) Pull(ctx context.Context, image string, auth *cri.AuthConfig) (string, error) {
	pulled, err := c.Images.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image}, Auth: auth})
	return pulled.GetImageRef(), err
}

// RemoveImage removes an image under all its names, and its content, so that the next pull fetches every byte.
func (c CRI) RemoveImage(ctx context.Context, image string) error {
	_, err := c.Images.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: image}})
	return err
}

// PinnedFilter selects the pinned images in `ctr images list`.
const PinnedFilter = `labels."io.cri-containerd.pinned"==pinned`

// PruneImages removes the images that no container uses and that are not pinned, as a kubelet short of disk does.
// It goes by containerd's label, which containerd before 1.6.22 keeps but does not report over the CRI.
func (n *Node) PruneImages(ctx context.Context) (removed []string, err error) {
	pinned, err := n.Ctr(ctx, "images", "list", "--quiet", PinnedFilter)
	if err != nil {
		return nil, err
	}
	spared := strings.Fields(pinned)
	containers, err := n.Runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	for _, container := range containers.Containers {
		spared = append(spared, container.ImageRef)
	}
	images, err := n.Images.ListImages(ctx, &cri.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	for _, image := range images.Images {
		names := slices.Concat([]string{image.Id}, image.RepoTags, image.RepoDigests)
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(spared, name) }) {
			continue
		}
		if err := n.RemoveImage(ctx, image.Id); err != nil {
			return nil, err
		}
		removed = append(removed, image.RepoTags...)
	}
	return removed, nil
}

// Ctr runs containerd's own client on the node, in the namespace of the CRI.
func (n *Node) Ctr(ctx context.Context, args ...string) (string, error) {
	return n.Exec(ctx, "", append([]string{"ctr", "-n", "k8s.io"}, args...)...)
}

// Container returns the id of the running container of the pod whose name starts with the given one.
func (c CRI) Container(ctx context.Context, pod string) (string, error) {
	running := &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}}
	containers, err := c.Runtime.ListContainers(ctx, &cri.ListContainersRequest{Filter: running})
	if err != nil {
		return "", err
	}
	for _, container := range containers.Containers {
		if strings.HasPrefix(container.Labels["io.kubernetes.pod.name"], pod) {
			return container.Id, nil
		}
	}
	return "", fmt.Errorf("no container of %s is running", pod)
}

// Signal signals the container that Container finds.
func (n *Node) Signal(ctx context.Context, pod, signal string) error {
	id, err := n.Container(ctx, pod)
	if err != nil {
		return err
	}
	_, err = n.Ctr(ctx, "tasks", "kill", "--signal", signal, id)
	return err
}

// FailedPulls returns every pull that containerd has ever failed on the node, whoever asked for it: the kubelet
// hides a failure by trying again. containerd pulls the sandbox image itself, and reports that differently.
func (n *Node) FailedPulls() ([]string, error) {
	log, err := os.ReadFile(filepath.Join(n.logDir(), "containerd.log"))
	failure := regexp.MustCompile(`(?m)^.* level=error msg="(PullImage |.*failed to get sandbox image).*$`)
	return failure.FindAllString(string(log), -1), err
}
