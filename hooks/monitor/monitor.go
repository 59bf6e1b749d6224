package monitor

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	kubeevents "github.com/flant/shell-operator/pkg/kube_events_manager"
	"github.com/flant/shell-operator/pkg/kube_events_manager/types"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// pausePerObject spaces a binding's events. A run costs time for each object of its snapshots, so this holds a hook
// to a small share of a core however many there are and however fast they change: 20,000 pods make it 2 s.
const pausePerObject = 100 * time.Microsecond

// results are what a binding's filter returned, by namespace and name.
type results map[string]any

// monitor is the snapshot of one binding.
type monitor struct {
	config     *kubeevents.MonitorConfig
	events     chan<- types.KubeEvent
	startFeeds func()
	ctx        context.Context
	cancel     context.CancelFunc
	// listed is closed after the first list.
	listed chan struct{}
	// changed merges the changes that no event has announced yet.
	changed chan struct{}

	mu      sync.Mutex
	results results
	// sorted is the last snapshot, until a change.
	sorted     []types.ObjectAndFilterResult
	announcing bool
}

func newMonitor(ctx context.Context, config *kubeevents.MonitorConfig, events chan<- types.KubeEvent, startFeeds func()) *monitor {
	m := &monitor{config: config, events: events, startFeeds: startFeeds, listed: make(chan struct{}), changed: make(chan struct{}, 1)}
	m.ctx, m.cancel = context.WithCancel(ctx)
	return m
}

func (m *monitor) filter(object *unstructured.Unstructured) any {
	result, _ := m.config.FilterFunc(object) // the filters of hook.Bind cannot fail
	return result
}

func (m *monitor) replace(next results) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil {
		close(m.listed)
	} else if !reflect.DeepEqual(m.results, next) {
		m.noteChange()
	}
	m.results = next
}

func (m *monitor) put(key string, result any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old, found := m.results[key]; !found || !reflect.DeepEqual(old, result) {
		m.results[key] = result
		m.noteChange()
	}
}

func (m *monitor) remove(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.results, key)
	m.noteChange()
}

func (m *monitor) noteChange() {
	m.sorted = nil
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// Snapshot returns the results in the order of namespace and name. It waits for the first list even if the process
// is ending, since a hook would take an empty snapshot for an empty cluster.
func (m *monitor) Snapshot() []types.ObjectAndFilterResult {
	m.startFeeds()
	<-m.listed
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sorted == nil {
		m.sorted = make([]types.ObjectAndFilterResult, len(m.results))
		for i, key := range slices.Sorted(maps.Keys(m.results)) {
			m.sorted[i].FilterResult = m.results[key]
		}
	}
	return m.sorted
}

// EnableKubeEventCb has every change since the first list run the hook, unless the binding is quiet.
func (m *monitor) EnableKubeEventCb() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.announcing && len(m.config.EventTypes) > 0 {
		m.announcing = true
		go m.announce()
	}
}

func (m *monitor) announce() {
	// A Go hook sees only snapshots, so the event need not say what happened.
	event := types.KubeEvent{MonitorId: m.config.Metadata.MonitorId, Type: types.TypeEvent, WatchEvents: []types.WatchEventType{types.WatchEventModified}}
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-m.changed:
		}
		select {
		case <-m.ctx.Done():
			return
		case m.events <- event:
		}
		time.Sleep(time.Duration(m.size()) * pausePerObject)
	}
}

func (m *monitor) size() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.results)
}

func (m *monitor) Stop() { m.cancel() }

func (m *monitor) GetConfig() *kubeevents.MonitorConfig { return m.config }

func (m *monitor) SnapshotOperations() (total, last *kubeevents.CachedObjectsInfo) {
	return &kubeevents.CachedObjectsInfo{Count: uint64(m.size())}, &kubeevents.CachedObjectsInfo{}
}

// Only the stock manager calls these three.

func (m *monitor) CreateInformers() error { return nil }
func (m *monitor) Start(context.Context)  {}
func (m *monitor) PauseHandleEvents()     {}
