package nodeinstall

import (
	"context"
	"errors"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/nodepki"
)

// Clean removes what the installer and the agent wrote, but not the store's data, and is ready
// when that is done. It holds their locks until ctx ends, so that neither can put anything back.
func Clean(ctx context.Context, config Config) error {
	state, stopProbes, err := serveProbes(config)
	if err != nil {
		return err
	}
	defer stopProbes()
	const task = "clean the node"
	retry := func(step func() error) {
		attempts, succeed := context.WithCancel(ctx)
		defer succeed()
		agent.Every(attempts, busyInterval, func() {
			if err := step(); err != nil {
				state.set(task, err)
			} else {
				succeed()
			}
		})
	}

	unlockInstaller, err := nodefile.Lock(ctx, config.StaticPodDir)
	if err != nil {
		return err
	}
	defer unlockInstaller()
	retry(config.stopAgent)
	state.set(task, errors.New("waiting for the agent to stop"))
	unlockAgent, err := nodefile.Lock(ctx, config.StateDir())
	if err != nil {
		return err
	}
	defer unlockAgent()
	retry(func() error { return errors.Join(config.removeFiles(), config.releaseImages(ctx)) })
	if ctx.Err() == nil {
		state.set(task, nil)
		config.Logger.Info("the node is clean")
	}
	<-ctx.Done()
	return nil
}

// stopAgent takes the agent out of containerd's way first, so that no pull meets a closed port.
func (c Config) stopAgent() error {
	if c.Deckhouse {
		return nil
	}
	if err := c.removeHosts(); err != nil {
		return err
	}
	if _, err := c.installedManifest(); errors.Is(err, errForeignStaticPod) {
		return nil
	} else if err != nil {
		return err
	}
	return nodefile.Remove(c.staticPod())
}

func (c Config) removeHosts() error {
	var failures []error
	for _, dir := range append([]string{c.RegistryDir}, c.MoreRegistryDirs...) {
		_, err := containerd.Sync(dir, nil)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (c Config) removeFiles() error {
	err := errors.Join(c.removeHosts(), nodefile.Remove(c.LayoutCache, c.RuntimeReport(), c.EgressFile()))
	if _, foreign := c.installedManifest(); c.Deckhouse || errors.Is(foreign, errForeignStaticPod) {
		return err
	}
	return errors.Join(err, nodefile.Remove(c.BootstrapLayout, c.Kubeconfig, c.MetricsTextfile), nodepki.Dir(c.PKIDir).Remove())
}

func (c Config) releaseImages(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := withRuntime(ctx, c.ContainerdSocket, func(ctx context.Context, r runtime) error {
		k, err := r.keeper(ctx)
		if err != nil {
			return err
		}
		return k.releaseOthers(ctx)
	})
	if errors.Is(err, errNoRuntime) {
		return nil
	}
	return err
}
