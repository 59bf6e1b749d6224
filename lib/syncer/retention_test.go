//go:build integration

package syncer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/operation"
	"example.com/registry/tests/fixture"
)

func TestPlainCacheMakesRoomAgainAndAgain(t *testing.T) {
	t.Parallel()
	const imageSize, budget = 100 << 10, 550 << 10
	ctx, w := t.Context(), newWorld(t)
	u := fixture.NewUpstream(t, fixture.UpstreamOptions{})
	var images fixture.Bundle
	for i := range 20 {
		images = append(images, fixture.Artifact{Repository: "app", Tag: fmt.Sprint(i), Content: fixture.ImageOf(fixture.Layer(fmt.Sprint(i), imageSize))})
	}
	require.NoError(t, images.Upload(ctx, u.Target()))
	spec := v1alpha1.RegistryStorageSpec{Upstream: w.upstream(u), Store: v1alpha1.Store{Size: fmt.Sprint(budget)}, ImagesInUse: []string{"app:0", "Not A Name"}}
	w.setSpec(spec)
	leader, followers := w.leader(w.start(2)...)
	replicas := append(followers, leader)
	holds := func(r *replica, image fixture.Artifact) error {
		return r.store.Whole(fill.Stored(image.Repository), digest.Digest(image.Digest().String()))
	}

	for i, image := range images {
		require.NoError(t, images[i:i+1].Verify(ctx, followers[0].reader()))
		for _, r := range replicas {
			w.eventually(func(context.Context) error { return holds(r, image) })
			assert.LessOrEqual(t, must(r.store.Usage()).Used, int64(budget))
		}
	}
	for _, r := range replicas {
		require.NoError(t, holds(r, images[0]), "the oldest is in use")
		require.Error(t, holds(r, images[1]))
		assert.Nil(t, must(r.store.Usage()).Refusal)
	}
	require.NoError(t, images[1:2].Verify(ctx, leader.reader()))
	w.eventually(func(context.Context) error { return holds(leader, images[1]) })

	t.Log("with the set unknown, nothing is removed and both ways to ask say why")
	spec.Set.Error = "two releases are deployed"
	w.setSpec(spec)
	w.hand("unknown", leader.options.NodeName)
	entry := w.awaitPart("unknown", leader.options.NodeName, "Failed/OperationFailed")
	assert.Regexp(t, "nothing was removed.*two releases are deployed", entry.Message)
	assert.Nil(t, entry.GarbageCollection)
	w.await(leader, func(e v1alpha1.ReplicaStatus) bool {
		return e.CollectionError == entry.Message && e.CollectedAt == nil && e.Error != ""
	})
	reply := httptest.NewRecorder()
	leader.servePlan(reply, httptest.NewRequest(http.MethodGet, operation.PlanPath, nil))
	assert.Equal(t, http.StatusConflict, reply.Code)
	assert.Contains(t, reply.Body.String(), "two releases are deployed")
}
