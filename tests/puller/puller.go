// Package puller runs a real containerd that only pulls. It needs root.
package puller

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// Options place a containerd.
type Options struct {
	// Config is the config.toml to write. HostsDir is its config_path, and may be empty.
	Socket, Config, HostsDir string
	// Program defaults to tools.Containerd.
	Program tools.Program
	// SandboxImage defaults to a name that is never pulled.
	SandboxImage string
	// Tables are added to the end of config.toml.
	Tables string
}

// Containerd is a running containerd.
type Containerd struct {
	Conn   *grpc.ClientConn
	Images cri.ImageServiceClient
	// Log is the path of its debug log.
	Log string
	// Escapes counts attempts to reach a registry by name. They end at a proxy that refuses, so no name is resolved.
	Escapes atomic.Int32
}

// Start returns once the CRI answers. containerd ends with the test.
func Start(t testing.TB, options Options) *Containerd {
	require.Zero(t, os.Geteuid(), "containerd needs root")
	dir := t.TempDir()
	c := &Containerd{Log: filepath.Join(dir, "containerd.log")}
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		c.Escapes.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outside.Close)

	require.NoError(t, os.MkdirAll(filepath.Dir(options.Config), 0o755))
	require.NoError(t, os.WriteFile(options.Config, fmt.Appendf(nil, `version = 2
root = %q
state = %q
grpc.address = %q
debug.level = "debug"
disabled_plugins = ["io.containerd.nri.v1.nri"]
plugins."io.containerd.cri.v1.images".snapshotter = "native"
plugins."io.containerd.transfer.v1.local".unpack_config = [{platform = %q, snapshotter = "native"}]
plugins."io.containerd.internal.v1.opt".path = %q
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
containerd.snapshotter = "native"
cni.conf_dir = %q
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = %q
%s`, dir+"/root", dir+"/state", options.Socket, "linux/"+runtime.GOARCH, dir+"/opt", cmp.Or(options.SandboxImage, "local.invalid/pause:1"), dir+"/cni", options.HostsDir, options.Tables), 0o644))
	daemon, err := process.Start(process.Spec{
		Name: "containerd", Dir: dir, Path: tools.Path(t, cmp.Or(options.Program, tools.Containerd)), Args: []string{"--config", options.Config},
		Env: []string{"PATH=" + os.Getenv("PATH"), "HTTP_PROXY=" + outside.URL, "HTTPS_PROXY=" + outside.URL},
	})
	require.NoError(t, err)
	t.Cleanup(daemon.Kill)

	require.NoError(t, daemon.Await(t.Context(), process.Listening("unix", options.Socket)))
	c.Conn, err = grpc.NewClient("unix://"+options.Socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Conn.Close()) })
	c.Images = cri.NewImageServiceClient(c.Conn)
	require.NoError(t, daemon.Await(t.Context(), func(ctx context.Context) error {
		_, err := c.Images.ListImages(ctx, &cri.ListImagesRequest{})
		return err
	}))
	return c
}

// Pull pulls an image as the kubelet does. secret may be nil.
func (c *Containerd) Pull(ctx context.Context, image string, secret *cri.AuthConfig) error {
	_, err := c.Images.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image}, Auth: secret})
	return err
}

// Remove removes an image as the kubelet does, so that the next pull fetches every byte.
func (c *Containerd) Remove(ctx context.Context, image string) error {
	_, err := c.Images.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: image}})
	return err
}

// Has reports whether the kubelet would find an image present.
func (c *Containerd) Has(ctx context.Context, image string) bool {
	status, err := c.Images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: image}})
	return err == nil && status.GetImage() != nil
}
