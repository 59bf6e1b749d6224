//go:build cluster

package cluster_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/chaos"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/testca"
)

// change asks for a change, and returns what waits for it to take effect.
func (s *storm) change(t *testing.T, change chaos.Change) (finish func()) {
	switch change {
	case chaos.AirGap:
		return s.enterAirGap(t)
	case chaos.Collect:
		return s.collect(t)
	}
	s.leaveAirGap(t)
	switch change {
	case chaos.ListImage:
		image := newImage(t, "listed/", s.upstream)
		s.request(t, s.listing(image.Repository))
		return func() { s.await(t, func(context.Context) error { return s.everyMasterHas(fixture.Bundle{image}) }) }
	case chaos.EarlyAirGap:
		wanted := s.listing("nowhere")
		wanted.Primary.Upstream = nil
		s.request(t, wanted)
		return func() {
			s.await(t, s.airGapRequested(true))
			s.traffic.rush()
			s.requireUpstreamKept(t)
			s.request(t, s.managed(true))
			s.await(t, s.airGapRequested(false))
		}
	case chaos.ChangePassword:
		s.secrets = append(s.secrets, rand.Text())
		require.NoError(t, s.upstream.SetPassword(s.secrets[len(s.secrets)-1]))
	case chaos.ChangeUpstream:
		s.upstream = map[*fixture.Upstream]*fixture.Upstream{s.home: s.second, s.second: s.home}[s.upstream]
	}
	s.request(t, s.managed(true))
	return func() {
		for _, node := range s.Nodes() {
			s.await(t, func(context.Context) error { return s.holdsPassword(node) })
		}
	}
}

func (s *storm) airGapped() bool { return s.settings.Primary.Upstream == nil }

// enterAirGap lists one more image as it asks. If the gate opened before that was fetched, it would never come.
func (s *storm) enterAirGap(t *testing.T) (finish func()) {
	if s.airGapped() {
		return func() {}
	}
	s.lastFetched = fixture.Bundle{newImage(t, "listed/", s.upstream)}
	wanted := s.listing(s.lastFetched[0].Repository)
	wanted.Primary.Upstream = nil
	s.request(t, wanted)
	return func() {
		s.await(t, s.authoritative)
		require.NoError(t, errors.Join(s.upstream.Stop(), s.mirror.Stop()))
		s.await(t, func(context.Context) error { return s.everyMasterHas(s.lastFetched) })
	}
}

// leaveAirGap brings the registries back, for the settings to name them again.
func (s *storm) leaveAirGap(t *testing.T) {
	s.lastFetched = nil
	require.NoError(t, errors.Join(s.upstream.Start(t.Context()), s.mirror.Start(t.Context())))
}

func (s *storm) airGapRequested(wanted bool) func(context.Context) error {
	return func(ctx context.Context) error {
		storage, err := s.storage(ctx)
		if err == nil && storage.Spec.AirGapRequested != wanted {
			return fmt.Errorf("airGapRequested is not %t", wanted)
		}
		return err
	}
}

// requireUpstreamKept needs no watch: an upstream that was dropped stays so until the settings name it again.
func (s *storm) requireUpstreamKept(t *testing.T) {
	storage, err := s.storage(t.Context())
	require.NoError(t, err)
	require.NotNil(t, storage.Spec.Upstream, "the store lost its upstream early")
	require.False(t, storage.Status.SafeToDropUpstream)
	for _, node := range s.Nodes() {
		layout, err := s.layout(t.Context(), node)
		require.NoError(t, err)
		require.NotNil(t, layout.Spec.Backend(v1alpha1.BackendUpstream), "%s lost its upstream early", node.Name)
	}
}

// collect returns as soon as a replica has taken a new collection up. A fault may fail it, but it has to end.
func (s *storm) collect(t *testing.T) (finish func()) {
	s.inGC++
	s.endCollections(t)
	operation := &v1alpha1.RegistryOperation{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "gc-chaos-"},
		Spec:       v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection},
	}
	require.NoError(t, s.api.Create(t.Context(), operation))
	s.await(t, func(ctx context.Context) error {
		err := s.api.Get(ctx, client.ObjectKeyFromObject(operation), operation)
		takenUp := slices.ContainsFunc(operation.Status.Replicas, func(r v1alpha1.OperationReplica) bool { return r.Phase != v1alpha1.ReplicaPending })
		if err == nil && !takenUp && operation.Status.FinishedAt == nil {
			return errors.New("no replica has taken the collection up")
		}
		return err
	})
	return func() { s.endCollections(t) }
}

// endCollections pauses the pusher, for whom a leader would wait for ever, until no collection is active.
func (s *storm) endCollections(t *testing.T) {
	s.pusher.pushing.Lock()
	defer s.pusher.pushing.Unlock()
	s.await(t, s.announcePushEnd)
	s.await(t, func(ctx context.Context) error {
		var operations v1alpha1.RegistryOperationList
		err := s.api.List(ctx, &operations)
		for _, operation := range operations.Items {
			if operation.Status.FinishedAt == nil {
				var replicas []string
				for _, replica := range operation.Status.Replicas {
					replicas = append(replicas, fmt.Sprint(replica.Node, " ", replica.Phase, " ", replica.Reason))
				}
				return fmt.Errorf("%s is active: %q", operation.Name, replicas)
			}
		}
		return err
	})
}

// announcePushEnd does what the plugin does after a bundle, to every replica, since any may have led.
func (s *storm) announcePushEnd(ctx context.Context) error {
	_, state, err := s.accessState(ctx)
	if err != nil {
		return err
	}
	transport := testca.Transport([]byte(state.Bundle()))
	defer transport.CloseIdleConnections()
	for _, master := range s.masters() {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprint("https://", master.Address, ":", platform.StoreReadPort, holdings.PushEndPath), nil)
		if err != nil {
			return err
		}
		request.SetBasicAuth(platform.SyncAccount, state.Passwords.Sync)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(fmt.Errorf("%s answers %s to the end of a push", master.Name, response.Status), err)
		}
	}
	return nil
}
