//go:build cluster

package cluster_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"example.com/registry/tests/chaos"
	"example.com/registry/tests/cluster"
	"example.com/registry/tests/fixture"
)

// newImage puts an image that nobody has seen on some registries, in a repository of its own.
func newImage(t *testing.T, prefix string, registries ...*fixture.Upstream) fixture.Artifact {
	repository := prefix + strings.ToLower(rand.Text())
	image := fixture.Artifact{Repository: repository, Tag: "1", Content: fixture.Image(repository, 512<<10)}
	for _, registry := range registries {
		require.NoError(t, fixture.Bundle{image}.Upload(t.Context(), registry.Target()))
	}
	return image
}

// pullCold holds a fault of the upstream while the nodes pull what no replica has. An image that the mirror has too
// must come. One that only the upstream has must not, and must come once the fault is over.
func (s *storm) pullCold(t *testing.T, fault chaos.Fault, leader *cluster.Node) {
	ctx, worker := t.Context(), s.node(chaos.Worker)
	// Until a new upstream or password is in effect, the lone image would fail for another reason.
	honest := newImage(t, mayFail, s.upstream)
	s.await(t, func(ctx context.Context) error { return s.pull(ctx, worker, honest) })

	prefix := "cold/"
	if fault.Kind == chaos.WrongLayer {
		prefix = mayFail
	}
	mirrored, lone := newImage(t, prefix, s.upstream, s.mirror), newImage(t, mayFail, s.upstream)
	recant := func() {}
	switch fault.Kind {
	case chaos.WrongLayer:
		flipBit(t, s.upstreamBlob(firstLayer(t, mirrored)))
		flipBit(t, s.upstreamBlob(firstLayer(t, lone)))
		recant = func() { flipBit(t, s.upstreamBlob(firstLayer(t, lone))) }
	case chaos.WrongManifest:
		// The upstream is the authority on its tags, so only a pull by digest can be lied to.
		mirrored.Tag, lone.Tag = "", ""
		s.swapManifest(t, mirrored)
		recant = s.swapManifest(t, lone)
	}

	s.hold(t, fault, leader, func() {
		if fault.Kind == chaos.WrongLayer {
			// A layer shows as wrong only when it has been passed on, so the first pull may fail.
			s.await(t, func(ctx context.Context) error { return s.pull(ctx, worker, mirrored) })
		}
		var nodes errgroup.Group
		for _, node := range s.Nodes() {
			nodes.Go(func() error { return s.pull(ctx, node, mirrored) })
		}
		require.NoError(t, nodes.Wait(), "the mirror has this image")
		// A pull from a stalled upstream takes long to fail.
		if fault.Kind != chaos.StallUpstream {
			err := s.pull(ctx, worker, lone)
			require.Error(t, err, "no source has a sound copy of this image")
			require.NotErrorIs(t, err, errWrongImage)
		}
		for _, master := range s.masters() {
			for _, blob := range []v1.Hash{mirrored.Digest(), lone.Digest(), firstLayer(t, mirrored), firstLayer(t, lone)} {
				if err := blobSound(master, blob); err != nil {
					require.ErrorIs(t, err, fs.ErrNotExist)
				}
			}
		}
	})
	recant()
	s.await(t, func(ctx context.Context) error { return s.pull(ctx, worker, lone) })
}

func (s *storm) upstreamDir() string { return filepath.Dir(s.upstream.CAFile) }

func (s *storm) upstreamBlob(blob v1.Hash) string {
	return blobFile(filepath.Join(s.upstreamDir(), "data"), blob)
}

// swapManifest has the upstream answer for an image with the manifest of another, whose blobs it has too.
func (s *storm) swapManifest(t *testing.T, image fixture.Artifact) (undo func()) {
	impostor := fixture.Artifact{Repository: image.Repository, Content: fixture.Image(rand.Text(), 512<<10)}
	require.NoError(t, fixture.Bundle{impostor}.Upload(t.Context(), s.upstream.Target()))
	answerWith := func(answer fixture.Artifact) {
		manifest, err := answer.Content.RawManifest()
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(s.upstreamBlob(image.Digest()), manifest, 0o644))
	}
	answerWith(impostor)
	return func() { answerWith(image) }
}
