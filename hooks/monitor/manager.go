// Package monitor feeds the hooks' snapshots, in place of shell-operator's own event manager.
//
// That one keeps every watched object whole, lists a kind in one piece and once more for each binding, queues a task
// for each event, and never forgets an object that was deleted between its list and its watch. Here an object is
// dropped as soon as the filters have seen it, and the bindings of the same objects share one paged list and one watch.
package monitor

import (
	"context"
	"fmt"
	"sync"

	kubeevents "github.com/flant/shell-operator/pkg/kube_events_manager"
	"k8s.io/client-go/dynamic"

	"example.com/registry/lib/kube"
)

// Manager is a KubeEventsManager for the bindings that hook.Bind makes.
type Manager struct {
	// The stock manager lends its channel, which addon-operator already reads.
	kubeevents.KubeEventsManager
	ctx    context.Context
	client dynamic.Interface

	mu       sync.Mutex
	monitors map[string]*monitor
	// unfed are the monitors that no feed has taken yet, by what they watch.
	unfed map[selection][]*monitor
}

// NewManager returns a manager that watches until ctx ends. The client must have no timeout.
func NewManager(ctx context.Context, stock kubeevents.KubeEventsManager, client dynamic.Interface) *Manager {
	return &Manager{KubeEventsManager: stock, ctx: ctx, client: client, monitors: map[string]*monitor{}, unfed: map[selection][]*monitor{}}
}

// AddMonitor registers a binding.
func (m *Manager) AddMonitor(config *kubeevents.MonitorConfig) error {
	watched, err := selectionOf(config)
	if err != nil {
		return fmt.Errorf("binding %s: %w", config.Metadata.DebugName, err)
	}
	added := newMonitor(m.ctx, config, m.Ch(), m.startFeeds)
	m.mu.Lock()
	defer m.mu.Unlock()
	if replaced := m.monitors[config.Metadata.MonitorId]; replaced != nil {
		replaced.Stop()
	}
	m.monitors[config.Metadata.MonitorId], m.unfed[watched] = added, append(m.unfed[watched], added)
	return nil
}

// StartMonitor leaves the start to the first snapshot. By then addon-operator has added the bindings of all hooks,
// so they can share feeds.
func (m *Manager) StartMonitor(string) {}

func (m *Manager) startFeeds() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for watched, monitors := range m.unfed {
		go feed(monitors).run(m.ctx, m.client, watched)
	}
	clear(m.unfed)
}

// HasMonitor reports whether a binding is registered.
func (m *Manager) HasMonitor(id string) bool { return m.GetMonitor(id) != nil }

// GetMonitor returns a binding's monitor, or nil.
func (m *Manager) GetMonitor(id string) kubeevents.Monitor {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.monitors[id]; found != nil {
		return found
	}
	return nil
}

// StopMonitor removes a binding.
func (m *Manager) StopMonitor(id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.monitors[id]; found != nil {
		found.Stop()
		delete(m.monitors, id)
	}
	return nil
}

// selection is the objects that a binding watches.
type selection struct {
	kube.Ref
	labels string
}

func selectionOf(config *kubeevents.MonitorConfig) (watched selection, err error) {
	watched.Ref = kube.Ref{APIVersion: config.ApiVersion, Kind: config.Kind}
	if config.NameSelector != nil {
		watched.Name = config.NameSelector.MatchNames[0]
	}
	if config.NamespaceSelector != nil {
		watched.Namespace = config.NamespaceSelector.NameSelector.MatchNames[0]
	}
	watched.labels, err = kubeevents.FormatLabelSelector(config.LabelSelector)
	return watched, err
}
