package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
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

// PruneImages removes every pod from a node whose kubelet is not running, and then the images that are not pinned, or
// all. It goes by containerd's label, which containerd before 1.6.22 keeps but does not report over the CRI.
func (n *Node) PruneImages(ctx context.Context, pinnedToo bool) (kept []string, err error) {
	pods, err := n.Runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if _, err := n.Runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
			return nil, err
		}
		if _, err := n.Runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
			return nil, err
		}
	}
	pinned, err := n.Ctr(ctx, "images", "list", "--quiet", PinnedFilter)
	if err != nil {
		return nil, err
	}
	images, err := n.Images.ListImages(ctx, &cri.ListImagesRequest{})
	if err != nil {
		return nil, err
	}
	for _, image := range images.Images {
		if !pinnedToo && slices.ContainsFunc(image.RepoTags, func(name string) bool { return slices.Contains(strings.Fields(pinned), name) }) {
			kept = append(kept, image.RepoTags...)
		} else if err := n.RemoveImage(ctx, image.Id); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// Ctr runs containerd's own client on the node, in the namespace of the CRI.
func (n *Node) Ctr(ctx context.Context, args ...string) (string, error) {
	return n.Exec(ctx, "", append([]string{"ctr", "-n", "k8s.io"}, args...)...)
}

// ErrNoContainer says that a pod does not run on the node.
var ErrNoContainer = errors.New("no container is running")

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
	return "", fmt.Errorf("%s: %w", pod, ErrNoContainer)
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
func (n *Node) FailedPulls() (failed []string, err error) {
	log, err := os.ReadFile(filepath.Join(n.logDir(), "containerd.log"))
	for line := range strings.Lines(string(log)) {
		_, message, _ := strings.Cut(line, ` level=error msg="`)
		if strings.HasPrefix(message, "PullImage ") || strings.Contains(message, "failed to get sandbox image") {
			failed = append(failed, line)
		}
	}
	return failed, err
}
