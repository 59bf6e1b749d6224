package trace_test

import (
	"net/url"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/store"
	"example.com/registry/lib/trace"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
)

func TestReplicaIsAskedForEveryLayer(t *testing.T) {
	origin, r := replica.Start(t, replica.Options{}), replica.Start(t, replica.Options{})
	whole := fixture.Artifact{Repository: "app", Tag: "whole", Content: fixture.MultiPlatform("whole", 100)}
	bare := fixture.Artifact{Repository: "app", Tag: "bare", Content: fixture.Image("bare", 100)}
	require.NoError(t, fixture.Bundle{whole}.Upload(t.Context(), r.Pusher()))
	require.NoError(t, fixture.Bundle{bare}.Upload(t.Context(), origin.Pusher()))
	body, err := bare.Content.RawManifest()
	require.NoError(t, err)
	_, err = r.Store.PutManifest(t.Context(), platform.InClusterPath+"/app", bare.Tag, body, store.PulledThrough)
	require.NoError(t, err)

	table, err := route.Compile(route.Layout{Backends: []route.Backend{{Name: route.Storage, Endpoint: route.Endpoint{Host: r.ReadHost}}}}, "")
	require.NoError(t, err)
	client, err := upstream.New(r.Endpoint(), upstream.Options{})
	require.NoError(t, err)
	defer client.Close()
	ask := func(tag string) trace.Answer {
		question := trace.Question{Repository: platform.InClusterPath + "/app", Reference: tag}
		return trace.Run(t.Context(), table, question, func(upstream.Endpoint) *upstream.Client { return client }).Sources[0]
	}

	assert.Equal(t, trace.Held, ask("whole").Outcome)
	assert.Equal(t, digest.Digest(whole.Digest().String()), ask("whole").Digest)
	assert.Equal(t, trace.NotFound, ask("bare").Outcome)
	assert.Contains(t, ask("bare").Detail, "its part sha256:")
	r.Cache.SetSources(cache.Sources{Upstream: replica.Group(t, origin.Endpoint())})
	assert.Equal(t, trace.Available, ask("bare").Outcome, "it can fetch the layers, and does not hold them")
}

func TestQuestionsAreChecked(t *testing.T) {
	for _, question := range []trace.Question{{Repository: "../a", Reference: "1"}, {Repository: "a", Reference: "1/../2"}, {}} {
		query, err := url.ParseQuery(question.Query())
		require.NoError(t, err)
		_, err = trace.ParseQuery(query)
		assert.Error(t, err, question)
	}
}
