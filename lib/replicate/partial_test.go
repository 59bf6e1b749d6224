package replicate

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/fill"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

func TestWipedReplicaRefillsAnIndexThatLacksAPlatform(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		present := storetest.New("amd64")
		index := storetest.Index(present, storetest.New("arm64"))
		for _, ref := range []imageset.Ref{{Repository: "app", Tag: "v1"}, {Repository: "app", Digest: index.Digest}} {
			peer, wiped := newMember(t), newMember(t)
			present.Copy(t, peer.Store, app, "")
			_, err := peer.Store.PutManifest(t.Context(), app, "v1", index.Body, store.PulledThrough)
			require.NoError(t, err)
			filler := wiped.fillFrom(wiped.follow(peer), fill.Plan{Set: "a", InUse: []imageset.Ref{ref}, InUseSet: "used"})
			wiped.awaitImage("", present)
			wiped.await(func(context.Context) error {
				if held, err := wiped.Store.Manifest(app, ref.Tag, ref.Digest); held.Digest != index.Digest {
					return fmt.Errorf("%s is not the index: %w", ref, err)
				}
				return nil
			})
			taken, _ := wiped.Store.Tag(app, "v1")
			assert.Zero(t, taken.Stamp, "or it would beat the values of other replicas")
			report, _ := filler.Report()
			assert.Equal(t, []imageset.Ref{ref}, report.Unavailable)
		}
	})
}
