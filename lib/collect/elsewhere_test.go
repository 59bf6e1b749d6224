package collect_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/collect"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/replica"
	"example.com/registry/tests/storetest"
)

// altering is a source whose blobs name another image in place of one.
type altering struct {
	upstream.Source
	from, to digest.Digest
}

func (a altering) Blob(ctx context.Context, repository string, dgst digest.Digest, part oci.Range) (*upstream.Blob, error) {
	blob, err := a.Source.Blob(ctx, repository, dgst, part)
	if err != nil {
		return nil, err
	}
	defer func(body io.Closer) { _ = body.Close() }(blob.ReadCloser)
	content, err := io.ReadAll(blob)
	blob.ReadCloser = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(content, []byte(a.from), []byte(a.to))))
	return blob, err
}

func TestFullStoreThatMissedTheDeployedReleaseReadsItsListElsewhere(t *testing.T) {
	s, holder, empty := newSite(t, store.Options{}), replica.Start(t, replica.Options{}), replica.Start(t, replica.Options{})
	old, deployed := newRelease(t, 1, 1).push(s), newRelease(t, 3, 1)
	deployed.carrier.Push(t, holder.Store, repo, deployed.version)
	s.SetLimits(store.Limits{Budget: 1})
	needs, shared := on(deployed, newRelease(t, 2, 1)), old.images[0]
	sound, lacking := &fill.Source{Registry: replica.Group(t, holder.Endpoint())}, &fill.Source{Registry: replica.Group(t, empty.Endpoint())}
	var sources fill.Sources
	s.Collector = collect.New(collect.Options{Store: s.Store, Now: s.clock.Now, Sources: func() fill.Sources { return sources }})
	s.clock.Advance(store.DefaultProtection)

	for cause, peers := range map[string]*fill.Source{
		"not read from elsewhere":   lacking,
		"does not match its digest": {Registry: altering{Source: sound.Registry, from: shared.Digest, to: digest.FromString("other")}},
	} {
		sources = fill.Sources{Peers: peers}
		_, err := s.Collect(t.Context(), needs)
		assert.ErrorContains(t, err, cause)
		old.requireWhole(s)
	}

	sources = fill.Sources{Peers: sound}
	_, err := s.Plan(t.Context(), needs)
	require.NoError(t, err)
	sources = fill.Sources{Peers: lacking, Origin: sound}
	assert.Equal(t, []string{old.version}, s.collect(needs).RemovedVersions)
	assert.True(t, s.holds(shared, repo, ""), "the deployed release lists it")
	assert.False(t, s.holds(old.images[2], repo, ""))
	assert.NoFileExists(t, storetest.BlobFile(s.path, deployed.carrier.Layer()))
}
