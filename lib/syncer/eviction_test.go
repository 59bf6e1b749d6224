package syncer

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/store"
	"example.com/registry/lib/watch"
	"example.com/registry/tests/storetest"
)

func TestEvictionGoesByWhatTheClusterSaysNow(t *testing.T) {
	const size = 100 << 10
	// The missing credential keeps every spec from the API server out of effect.
	upstream := &v1alpha1.MirroredEndpoint{Endpoint: v1alpha1.Endpoint{Auth: &v1alpha1.AuthRef{SecretRef: &v1alpha1.SecretKeyRef{Key: "absent"}}}}
	var served atomic.Pointer[v1alpha1.RegistryStorageSpec]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch spec := served.Load(); {
		case spec == nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Query().Has("watch"):
			// Has the client list again.
			w.WriteHeader(http.StatusGone)
		default:
			assert.NoError(t, json.NewEncoder(w).Encode(v1alpha1.RegistryStorageList{Items: []v1alpha1.RegistryStorage{{Spec: *spec}}}))
		}
	}))
	defer server.Close()

	s, err := New(Options{StorePath: t.TempDir(), StateDir: t.TempDir(), Reserve: new(int64), Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer func() { assert.NoError(t, s.store.Close()) }()
	s.update(func(st *state) { st.config.Spec = &v1alpha1.RegistryStorageSpec{Upstream: upstream} })
	s.store.SetLimits(store.Limits{Budget: size * 3 / 2})
	images := 0
	fits := func() bool {
		images++
		seed := fmt.Sprint(images)
		err := storetest.New(seed, storetest.Bytes(seed, size)).Put(t.Context(), s.store, fill.Stored("app"), seed, store.Copied)
		require.True(t, err == nil || store.OutOfRoom(err), "%v", err)
		return err == nil
	}
	require.True(t, fits())
	require.False(t, fits(), "only the copy from the disk says that there is an upstream")

	ctx, cancel := context.WithCancel(t.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	following.Go(func() {
		s.followStorage(ctx, watch.NewAPI(func() (*rest.Config, error) { return &rest.Config{Host: server.URL}, nil }))
	})
	serve := func(spec *v1alpha1.RegistryStorageSpec) {
		served.Store(spec)
		require.Eventually(t, func() bool {
			seen := s.snapshot().observed
			if spec == nil {
				return seen.storageErr != nil
			}
			return seen.storageErr == nil && seen.storage != nil && seen.storage.Spec.AirGapRequested == spec.AirGapRequested
		}, time.Minute, 5*time.Millisecond)
	}
	serve(&v1alpha1.RegistryStorageSpec{Upstream: upstream, AirGapRequested: true})
	require.False(t, fits(), "an air gap is on its way")
	serve(&v1alpha1.RegistryStorageSpec{Upstream: upstream})
	require.True(t, fits())
	serve(nil)
	require.False(t, fits(), "the replica is cut off")
	serve(&v1alpha1.RegistryStorageSpec{Upstream: upstream})
	require.True(t, fits())
}
