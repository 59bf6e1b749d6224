//go:build integration

package airgap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

type cluster struct {
	*local.Cluster
	t *testing.T
}

func airGapped(source v1alpha1.Source) settings.Settings {
	wanted := local.Cached(settings.Registry{})
	wanted.Primary, wanted.Storage.Source = nil, &source
	return wanted
}

// await returns RegistryStorage once it is as wanted.
func (c cluster) await(what string, wanted func(v1alpha1.RegistryStorage) bool) (storage v1alpha1.RegistryStorage) {
	c.t.Helper()
	c.t.Log(what)
	require.NoError(c.t, process.Poll(c.t.Context(), func(ctx context.Context) error {
		storage = v1alpha1.RegistryStorage{}
		if err := c.Client.Get(ctx, client.ObjectKey{Name: platform.Module}, &storage); err != nil {
			return err
		}
		if !wanted(storage) {
			return fmt.Errorf("waiting until %s: %+v", what, storage.Status)
		}
		return nil
	}))
	return storage
}

// awaitSafe waits until every replica holds the set of that many digests, and all that was pushed.
func (c cluster) awaitSafe(digests int) v1alpha1.RegistryStorage {
	c.t.Helper()
	return c.await(fmt.Sprintf("every replica holds %d digests", digests), func(s v1alpha1.RegistryStorage) bool {
		for _, replica := range s.Status.Replicas {
			if int(replica.VerifiedDigests) != digests || replica.TotalDigests < replica.VerifiedDigests {
				return false
			}
		}
		return len(s.Status.Replicas) == len(c.Nodes) && s.Status.AllReplicasFull && s.Status.Phase == v1alpha1.StorageReady &&
			says(s, v1alpha1.ConditionReplicated, "True", "")
	})
}

func says(storage v1alpha1.RegistryStorage, kind, status, part string) bool {
	for _, condition := range storage.Status.Conditions {
		if condition.Type == kind {
			return string(condition.Status) == status && strings.Contains(condition.Message, part)
		}
	}
	return false
}

func (c cluster) agent() fixture.Target {
	endpoint, err := c.AgentEndpoint()
	require.NoError(c.t, err)
	return endpoint.Target()
}

func (c cluster) push(bundle fixture.Bundle) {
	c.t.Helper()
	endpoint, err := c.PushEndpoint(c.t.Context())
	require.NoError(c.t, err)
	require.NoError(c.t, bundle.MirrorPush(c.t.Context(), endpoint.Target()))
}

// keepPulling pulls a bundle through the agent over and over. The returned function ends that, and
// fails the test if any pull failed.
func (c cluster) keepPulling(bundle fixture.Bundle) (stop func()) {
	agent, done := c.agent(), make(chan struct{})
	var pulling sync.WaitGroup
	var failure error
	rounds := 0
	pulling.Go(func() {
		for ; failure == nil; rounds++ {
			select {
			case <-done:
				return
			// Pulls with no pause would take the cores from the cluster.
			case <-time.After(20 * time.Millisecond):
				failure = bundle.Verify(context.WithoutCancel(c.t.Context()), agent)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		pulling.Wait()
		assert.NoError(c.t, failure)
		assert.Positive(c.t, rounds)
	})
	c.t.Cleanup(stop)
	return stop
}

// aloneOn pulls a bundle from one replica with the others down, so that it can only come from its disk.
func (c cluster) aloneOn(node string, bundle fixture.Bundle) {
	c.t.Helper()
	endpoints, err := c.StoreEndpoints(c.t.Context())
	require.NoError(c.t, err)
	var target fixture.Target
	for i, other := range c.Nodes {
		if other.Name == node {
			target = endpoints[i].Target()
		} else {
			err = errors.Join(err, c.Process(other.Name).Down())
		}
	}
	require.NoError(c.t, err)
	assert.NoError(c.t, bundle.Verify(c.t.Context(), target))
	for _, other := range c.Nodes {
		require.NoError(c.t, c.Process(other.Name).Up())
	}
}
