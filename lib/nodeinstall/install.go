package nodeinstall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/distribution/reference"
	"golang.org/x/net/http/httpproxy"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/nodefile"
)

const (
	// busyInterval is the pace while the installer or the cleaner waits for something.
	busyInterval = 500 * time.Millisecond
	// stepTimeout bounds one pass over the node, which may include a pull.
	stepTimeout  = 10 * time.Minute
	probeTimeout = 5 * time.Second
)

type installer struct {
	Config
	troubles *agent.Troubles
	manifest []byte
	// settled is set once the wanted agent has been seen ready. From then on its restarts are the kubelet's business.
	settled bool
	// dismissStandIn is set while a stand-in serves.
	dismissStandIn context.CancelFunc
	standIns       sync.WaitGroup
}

// Install keeps the node installed until ctx ends, and leaves it so. It is ready when the wanted
// agent is, and the node has the images that it will need.
func Install(ctx context.Context, config Config) error {
	state, stopProbes, err := serveProbes(config)
	if err != nil {
		return err
	}
	defer stopProbes()
	unlock, err := nodefile.Lock(ctx, config.StaticPodDir)
	if err != nil {
		return err
	}
	i := &installer{Config: config, troubles: state.troubles}
	var due time.Time
	agent.Every(ctx, min(busyInterval, config.Resync), func() {
		if time.Now().After(due) {
			err := i.step(ctx)
			if state.set("install the agent", err); err == nil || i.settled {
				due = time.Now().Add(config.Resync)
			}
		}
	})
	unlock()
	i.standIns.Wait()
	return nil
}

func (i *installer) step(life context.Context) error {
	ctx, cancel := context.WithTimeout(life, stepTimeout)
	defer cancel()
	// A static pod that is foreign or cannot be read is reported further on.
	if installed, _ := i.installedManifest(); installed != nil && !i.Deckhouse && !i.settled && i.agentReady(ctx) != nil {
		i.standIn(life)
	}
	err := withRuntime(ctx, i.ContainerdSocket, i.stepWith)
	if errors.Is(err, errNoRuntime) {
		i.troubles.Note("keep the images", err)
		if settings, err := containerd.ReadConfig(i.ContainerdConfig); i.troubles.Note("inspect containerd", err) {
			i.troubles.Note("report on containerd", agent.WriteRuntimeReport(i.RuntimeReport(), settings))
		}
		return i.installAgent(ctx)
	}
	return err
}

// stepWith goes in the order that leaves the node able to start its pods at every moment: new
// images are held before they are used, and old ones are let go last.
func (i *installer) stepWith(ctx context.Context, r runtime) error {
	settings, inspection := r.settings(ctx, i.ContainerdConfig)
	if i.troubles.Note("inspect containerd", inspection) {
		i.troubles.Note("report on containerd", agent.WriteRuntimeReport(i.RuntimeReport(), settings))
	}
	k, err := r.keeper(ctx)
	if err != nil {
		return err
	}
	spare := errors.Join(i.keep(ctx, k, settings.SandboxImage, false), i.keep(ctx, k, i.SyncerImage, false), i.keep(ctx, k, i.ControllerImage, false))
	i.troubles.Note("keep the images", spare)
	if err := i.keep(ctx, k, i.AgentImage, true); err != nil {
		return err
	}
	if err := i.installAgent(ctx); err != nil {
		return err
	}
	if inspection != nil || spare != nil {
		return nil
	}
	return k.releaseOthers(ctx)
}

// keep holds an image that the node has. One that it needs and lacks is pulled.
func (i *installer) keep(ctx context.Context, k *keeper, image string, needed bool) error {
	if image == "" {
		return nil
	}
	name, err := reference.ParseDockerRef(image)
	if err != nil {
		return fmt.Errorf("image %q: %w", image, err)
	}
	present, err := k.keep(ctx, name)
	if err == nil && needed && !present {
		if err = k.pull(ctx, name, i.PullSecret); err == nil {
			_, err = k.keep(ctx, name)
		}
	}
	if err != nil {
		return fmt.Errorf("keep image %s: %w", image, err)
	}
	return nil
}

func (i *installer) installAgent(ctx context.Context) (err error) {
	if i.Deckhouse {
		return nil
	}
	if i.manifest == nil {
		if i.manifest, err = i.readManifest(); err != nil {
			return err
		}
	}
	installed, err := i.installedManifest()
	if err != nil {
		return err
	}
	i.troubles.Note("write the bootstrap layout", i.writeBootstrapLayout())
	if err := errors.Join(i.writeKubeconfig(), agent.WriteEgress(i.EgressFile(), *httpproxy.FromEnvironment())); err != nil {
		return err
	}
	if !bytes.Equal(installed, i.manifest) {
		if err := errors.Join(i.writeFirstCertificate(ctx), nodefile.Write(i.staticPod(), i.manifest, 0o600)); err != nil {
			return err
		}
		i.Logger.Info("static pod written", "path", i.staticPod(), "revision", i.Revision)
	}
	if err := i.agentReady(ctx); err != nil {
		return err
	}
	if !i.settled {
		i.Logger.Info("the agent is ready", "revision", i.Revision)
	}
	i.settled = true
	if i.dismissStandIn != nil {
		i.dismissStandIn()
		i.dismissStandIn = nil
	}
	return nil
}

// standIn answers pulls from before the static pod is replaced until its successor is ready. The
// kubelet stops the old pod before it starts the new one, and the port would be closed in between.
func (i *installer) standIn(life context.Context) {
	if i.dismissStandIn != nil {
		return
	}
	ctx, dismiss := context.WithCancel(life)
	wait, err := agent.StandIn(ctx, i.Config.Config)
	if !i.troubles.Note("stand in for the agent", err) {
		dismiss()
		return
	}
	i.dismissStandIn = dismiss
	i.standIns.Go(func() { i.troubles.Note("stand in for the agent", wait()) })
}

func (i *installer) agentReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+i.MetricsAddress+"/readyz", nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return errors.New("waiting for the kubelet to start the agent")
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<10))
	switch {
	case err != nil || resp.StatusCode != http.StatusOK:
		return errors.New("waiting for the agent to get its layout")
	case string(body) != i.Revision:
		return errors.New("waiting for the kubelet to replace the agent")
	}
	return nil
}
