package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	kubeevents "github.com/flant/shell-operator/pkg/kube_events_manager"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

func TestMain(m *testing.M) {
	// One of them paces errors by the real clock, which the tests' clock is years behind.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

// server lists its pods in pages, and has the test send the watch events.
type server struct {
	dynamic.NamespaceableResourceInterface
	mu      sync.Mutex
	pods    []unstructured.Unstructured
	broken  bool
	lists   int
	watches []*watch.FakeWatcher
}

func (s *server) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return s
}
func (s *server) Namespace(string) dynamic.ResourceInterface { return s }

func (s *server) List(_ context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, _ := strconv.Atoi(options.Continue)
	if from == 0 {
		s.lists++
	} else if s.broken {
		return nil, errors.New("connection lost")
	}
	to := min(from+int(options.Limit), len(s.pods))
	page := &unstructured.UnstructuredList{Items: slices.Clone(s.pods[from:to])}
	page.SetResourceVersion("7")
	if to < len(s.pods) {
		page.SetContinue(strconv.Itoa(to))
	}
	return page, nil
}

func (s *server) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if options.ResourceVersion != "7" {
		return nil, fmt.Errorf("the watch starts at %q, not where the list ended", options.ResourceVersion)
	}
	s.watches = append(s.watches, watch.NewFake())
	return s.watches[len(s.watches)-1], nil
}

func pod(number int, image string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"image": image}}
	object.SetName(fmt.Sprintf("p%05d", number))
	object.SetResourceVersion("7")
	return object
}

type fixture struct {
	*testing.T
	*Manager
	server *server
	mu     sync.Mutex
	woken  []string
}

// start binds "name", "image" and a quiet "image" to so many pods.
func start(t *testing.T, pods int) *fixture {
	f := &fixture{T: t, server: &server{}}
	for i := range pods {
		f.server.pods = append(f.server.pods, *pod(i, "old"))
	}
	f.Manager = NewManager(t.Context(), kubeevents.NewKubeEventsManager(t.Context(), nil, nil), f.server)
	image := func(object *unstructured.Unstructured) (any, error) { return object.Object["image"], nil }
	for id, filter := range map[string]func(*unstructured.Unstructured) (any, error){
		"name": func(object *unstructured.Unstructured) (any, error) { return object.GetName(), nil }, "image": image, "quiet": image,
	} {
		config := &kubeevents.MonitorConfig{ApiVersion: "v1", Kind: "Pod", FilterFunc: filter}
		if config.Metadata.MonitorId = id; id != "quiet" {
			config.WithEventTypes(nil)
		}
		require.NoError(t, f.AddMonitor(config))
		f.StartMonitor(id)
	}
	require.Len(t, f.snapshot("name"), pods)
	go func() {
		for {
			select {
			case event := <-f.Ch():
				f.mu.Lock()
				f.woken = append(f.woken, event.MonitorId)
				f.mu.Unlock()
			case <-t.Context().Done():
				return
			}
		}
	}()
	synctest.Wait()
	return f
}

func (f *fixture) enable() {
	for _, id := range []string{"name", "image", "quiet"} {
		f.GetMonitor(id).EnableKubeEventCb()
	}
}

func (f *fixture) snapshot(id string) (results []any) {
	for _, item := range f.GetMonitor(id).Snapshot() {
		results = append(results, item.FilterResult)
	}
	return results
}

// events lets a minute pass, and returns the bindings that were woken since the last call.
func (f *fixture) events() (woken []string) {
	time.Sleep(time.Minute)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	woken, f.woken = f.woken, nil
	return woken
}

func TestBindingsShareAFeedAndWakeOnlyForTheirOwnChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, 2)
		f.enable()
		require.Empty(t, f.events())
		f.server.watches[0].Modify(pod(1, "old"))
		require.Empty(t, f.events())
		f.server.watches[0].Modify(pod(1, "new"))
		require.Equal(t, []string{"image"}, f.events())
		require.Equal(t, []any{"old", "new"}, f.snapshot("quiet"))
		f.server.watches[0].Delete(pod(0, "old"))
		require.ElementsMatch(t, []string{"name", "image"}, f.events())
		require.Equal(t, []any{"p00001"}, f.snapshot("name"))
		require.Equal(t, 1, f.server.lists)
		require.Len(t, f.server.watches, 1)

		require.NoError(t, errors.Join(f.StopMonitor("name"), f.StopMonitor("image")))
		require.False(t, f.HasMonitor("name"))
		synctest.Wait()
		require.False(t, f.server.watches[0].IsStopped())
		require.NoError(t, f.StopMonitor("quiet"))
		synctest.Wait()
		require.True(t, f.server.watches[0].IsStopped())
	})
}

func TestAChangeDuringTheFirstRunIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, 1)
		f.server.watches[0].Delete(pod(0, "old"))
		require.Empty(t, f.events())
		f.enable()
		require.ElementsMatch(t, []string{"name", "image"}, f.events())
		require.Empty(t, f.snapshot("name"))
	})
}

func TestOnlyAWholeListReplacesTheSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, 120)
		f.enable()
		f.server.pods, f.server.broken = f.server.pods[1:], true
		f.server.watches[0].Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		require.Empty(t, f.events())
		require.Len(t, f.snapshot("name"), 120)

		f.server.mu.Lock()
		f.server.broken = false
		f.server.mu.Unlock()
		require.ElementsMatch(t, []string{"name", "image"}, slices.Concat(f.events(), f.events()))
		require.Len(t, f.snapshot("name"), 119)
	})
}

func TestChangesToManyObjectsAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, 10_000)
		f.enable()
		for i := range 250 {
			f.server.watches[0].Modify(pod(i, "new"))
			time.Sleep(10 * time.Millisecond)
		}
		// At once, after one second and two, and for the rest after the third.
		require.Equal(t, []string{"image", "image", "image", "image"}, f.events())
		require.Equal(t, "new", f.snapshot("image")[249])
	})
}
