// Command run is `make run`: it starts a local cluster in .run, turns the module on, and runs until interrupted.
//
// UPSTREAM=https://host/path replaces the sample upstream.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, os.Getenv("UPSTREAM")); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "make run:", err)
		os.Exit(1)
	}
	fmt.Println("Stopped. The logs stay in .run until the next start.")
}

func run(ctx context.Context, upstreamURL string) error {
	upstream, err := parseUpstream(upstreamURL)
	if err != nil {
		return err
	}
	root, err := tools.Root(ctx)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(root, ".run.lock"))
	if free, err := lock.TryLock(); !free {
		return errors.Join(errors.New("another make run is using .run; stop it first"), err)
	}
	defer func() { _ = lock.Unlock() }()
	dir := filepath.Join(root, ".run")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := preparePrograms(ctx, dir); err != nil {
		return err
	}

	options := local.Options{Dir: dir, Env: networkEnvironment()}
	var example *sample
	if upstream == nil {
		if example, err = startSample(ctx, dir); err != nil {
			return err
		}
		defer example.upstream.Close()
		upstream, options.Manifests = new(local.RegistryOf(example.upstream)), example.manifests
	}
	fmt.Println("Starting etcd, the API server and the operator...")
	cluster, err := local.Start(ctx, options)
	if err != nil {
		return err
	}
	defer cluster.Stop()

	fmt.Printf("Turning the module on, with the upstream %s%s...\n", upstream.Host, upstream.Path)
	if err := enable(ctx, cluster, *upstream); err != nil {
		return err
	}
	if example != nil {
		if err := example.pull(ctx, cluster); err != nil {
			return err
		}
	}
	return serve(ctx, cluster, filepath.Join(root, "bin"), example != nil)
}

func preparePrograms(ctx context.Context, dir string) error {
	for _, program := range []tools.Program{tools.Etcd, tools.Controller, tools.Agent, tools.Installer, tools.Syncer, tools.KubectlPlugin} {
		if _, err := tools.Find(ctx, program); err != nil {
			return err
		}
	}
	kubectl, err := tools.Find(ctx, tools.Kubectl)
	if err != nil {
		return err
	}
	// A link, so that PATH does not gain whatever lies beside kubectl.
	return errors.Join(os.MkdirAll(filepath.Join(dir, "bin"), 0o755), os.Symlink(kubectl, filepath.Join(dir, "bin", "kubectl")))
}

// networkEnvironment returns what the user's own upstream may take to reach and trust.
func networkEnvironment() []string {
	var env []string
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// enable gives up as soon as the upstream has failed its probe, since nothing would be switched on.
func enable(ctx context.Context, cluster *local.Cluster, upstream settings.Registry) error {
	if err := cluster.Configure(ctx, local.Cached(upstream)); err != nil {
		return err
	}
	var refusal error
	err := process.Poll(ctx, func(ctx context.Context) error {
		var config v1alpha1.RegistryConfig
		if err := cluster.Client.Get(ctx, client.ObjectKey{Name: platform.Module}, &config); err != nil {
			return err
		}
		if probe := config.Status.Probe; probe != nil && probe.Reason != v1alpha1.ReasonProbed {
			refusal = fmt.Errorf("the upstream failed its probe (%s): %s", probe.Reason, probe.Message)
			return nil
		}
		return cluster.CheckCache(ctx)
	})
	if err != nil {
		return fmt.Errorf("the module did not come up; see the logs in .run: %w", err)
	}
	return refusal
}

// serve keeps .run/env true until ctx ends: turning the module off and on makes new passwords and a new CA.
func serve(ctx context.Context, cluster *local.Cluster, binDir string, hasSample bool) error {
	if err := process.Poll(ctx, func(ctx context.Context) error { return writeEnv(ctx, cluster, binDir) }); err != nil {
		return err
	}
	fmt.Print(advice(hasSample))
	for {
		select {
		case <-ctx.Done():
			return os.Remove(filepath.Join(cluster.Dir, "env"))
		case <-time.After(time.Second):
			// While the cache is off or the API server is away, the file keeps its last content.
			_ = writeEnv(ctx, cluster, binDir)
		}
	}
}

func advice(hasSample bool) string {
	repository := "REPOSITORY"
	if hasSample {
		repository = sampleRepository
	}
	return `
Ready. In another terminal, try:

  source .run/env
  kubectl registry status
  kubectl get registryconfig,registrystorage,registrynode
  curl --cacert "$AGENT_CA" "$AGENT_URL/v2/` + platform.InClusterPath + "/" + repository + `/tags/list"
  kubectl edit moduleconfig registry
  touch .run/master-1.down; kill -9 "$(cat .run/master-1.pid)"   # lose a replica; remove the file to get it back

The logs are .run/*.log. Ctrl-C stops everything.
`
}
