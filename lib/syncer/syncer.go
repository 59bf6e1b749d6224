// Package syncer runs one replica of the store. It wires the store, its listeners, the fill and
// replication to RegistryStorage, the module's Secrets and the leader Lease, and reports on them.
//
// Serving needs none of those: a replica starts from the copy of its configuration on disk.
package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/cache"
	"example.com/registry/lib/collect"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/lease"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/replicate"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

// Options say where a replica runs.
type Options struct {
	NodeName string
	// NodeIP is listened on and advertised.
	NodeIP    netip.Addr
	StorePath string
	// StateDir takes the copy of the configuration, credentials included.
	StateDir string
	// MetricsAddress serves /metrics, /healthz and /readyz.
	MetricsAddress string
	// LocalReadAddress and LocalWriteAddress, if set, serve the two listeners once more. A port-forward
	// arrives on the node's localhost.
	LocalReadAddress, LocalWriteAddress string
	// Reserve, if set, replaces the space that the store leaves free on its filesystem.
	Reserve *int64
	// Protection and PushQuiet, if set, replace the store's defaults.
	Protection, PushQuiet time.Duration
	// API loads the connection to the API server. It is called again after a failure.
	API func() (*rest.Config, error)
	Log *slog.Logger
}

// Syncer is one replica.
type Syncer struct {
	options   Options
	log       *slog.Logger
	startedAt time.Time

	store      *store.Store
	cache      *cache.Cache
	server     *serve.Server
	copier     *fill.Copier
	releases   *fill.Releases
	filler     *fill.Filler
	peers      *replicate.Peers
	replicator *replicate.Replicator
	collector  *collect.Collector
	metrics    *metrics
	// changed fires when something that the status entry shows is different.
	changed wake.Signal

	// applying is held while the configuration in effect is replaced. It guards the fields below it.
	applying            sync.Mutex
	clients             clients
	identity            identity
	unsaved, saveFailed bool

	mu sync.Mutex
	state
}

// state is what a replica's loops share. They work on copies of it.
type state struct {
	observed observed
	// config, plan and wiring are in effect; configErr is why a newer configuration is not.
	config    configuration
	plan      fill.Plan
	wiring    wiring
	configErr error
	// elector is nil until the connection to the API server is loaded.
	elector *lease.Elector
	// term is nil unless this replica leads. It ends before the lease can pass on.
	term       context.Context
	yieldedAt  time.Time
	health     health
	collection collection
}

func (s *Syncer) snapshot() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *Syncer) update(change func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	s.changed.Fire()
}

// spec returns the spec in effect, which is empty until RegistryStorage has been read.
func (st state) spec() v1alpha1.RegistryStorageSpec {
	if st.config.Spec == nil {
		return v1alpha1.RegistryStorageSpec{}
	}
	return *st.config.Spec
}

// New opens the store and takes up the configuration on disk, if there is one.
func New(options Options) (*Syncer, error) {
	s := &Syncer{options: options, log: options.Log, startedAt: time.Now()}
	var err error
	s.store, err = store.Open(store.Options{
		Path:       options.StorePath,
		Limits:     store.Limits{Reserve: options.Reserve},
		Protection: options.Protection,
		PushQuiet:  options.PushQuiet,
		// In a pod these files are mounted from the kubelet's and containerd's directories.
		NodeDirs: []string{"/etc/hosts", "/etc/resolv.conf"},
		Log:      s.log,
	})
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	s.metrics = newMetrics(s)
	s.cache = cache.New(s.store, cache.Options{Log: s.log})
	s.server = serve.New(serve.Options{
		Store: s.store, Cache: s.cache, Log: s.log, Admit: s.admitPush, Observe: s.metrics.observe,
		Peer: s.peerHandler(),
	})
	s.copier = fill.NewCopier(s.store, s.metrics.copied)
	s.releases = fill.NewReleases(s.store)
	s.peers = replicate.NewPeers(s.log)
	s.filler = fill.New(s.copier, s.releases, s.peers, s.log)
	s.collector = collect.New(collect.Options{Store: s.store, Releases: s.releases, Sources: s.filler.Sources, Log: s.log})
	s.store.OnShortage(s.makeRoom)
	s.replicator = replicate.New(s.store, s.copier, s.peers, s.log)

	saved, err := loadConfiguration(options.StateDir)
	if err == nil {
		err = s.adopt(saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn("the configuration on disk is unusable; waiting for the API server", "error", err)
	}
	s.apply()
	return s, nil
}

// Run serves until ctx ends. It then gives up the lease, lets requests finish and closes the store.
func (s *Syncer) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, s.store.Close()) }()
	group, ctx := errgroup.WithContext(ctx)
	// The listeners outlast the lease, so that the next leader finds this replica's last pushes.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	read := func(l net.Listener) error { return s.server.Serve(serving, serve.Read, l) }
	write := func(l net.Listener) error { return s.server.Serve(serving, serve.Write, l) }
	readAt, writeAt := s.address(platform.StoreReadPort), s.address(platform.StoreWritePort)
	for address, run := range map[string]func(net.Listener) error{
		readAt: read, cmp.Or(s.options.LocalReadAddress, readAt): read,
		writeAt: write, cmp.Or(s.options.LocalWriteAddress, writeAt): write,
		s.options.MetricsAddress: func(l net.Listener) error { return s.serveMetrics(serving, ctx, l) },
	} {
		group.Go(func() error {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return run(listener)
		})
	}
	scrub := func(ctx context.Context) { s.filler.Scrub(ctx, s.metrics.swept) }
	for _, loop := range []func(context.Context){s.store.Run, s.filler.Run, scrub, s.peers.Run, s.replicator.Run, s.watchHealth, s.keepApplied} {
		group.Go(func() error { loop(ctx); return nil })
	}
	group.Go(func() error {
		defer stopServing()
		err := s.join(ctx)
		s.handOverPushes(serving)
		return err
	})
	s.log.Info("replica started", "node", s.options.NodeName, "address", s.address(platform.StoreReadPort), "store", s.options.StorePath)
	return group.Wait()
}

// handOverPushes gives the peers a moment to take what was pushed just before the end.
func (s *Syncer) handOverPushes(ctx context.Context) {
	const moment = 3 * time.Second
	if s.peers.Answering() > 0 && time.Since(s.store.LastPush()) < moment {
		wake.Wait(ctx, moment)
	}
}

func (s *Syncer) address(port uint16) string {
	return netip.AddrPortFrom(s.options.NodeIP, port).String()
}
