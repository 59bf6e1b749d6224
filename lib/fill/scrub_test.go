package fill

import (
	"context"
	"net/http"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/store"
	"example.com/registry/tests/storetest"
)

func unpaced(context.Context, int) error { return nil }

func TestScrubTakesFullBackUntilGoodCopiesArrive(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		release, images := up.release(t, "v1.0.0", 4)
		f := run(t, store.Options{}, Plan{Set: "a", Releases: []Release{release}}, leading(up))
		f.await(full)
		up.Refuse("sha256:", http.StatusNotFound)
		storetest.FlipBit(t, f.path, images[0].Digest, 0)
		storetest.FlipBit(t, f.path, images[1].Layer(), 0)
		require.NoError(t, os.Truncate(storetest.BlobFile(f.path, images[2].Layer()), 10))
		require.NoError(t, os.Remove(storetest.BlobFile(f.path, images[3].Layer())))

		assert.Zero(t, f.sweep(t.Context(), unpaced).Repaired)
		assert.False(t, f.await(func(r Report) bool { return len(r.Missing) == 4 }).Full)
		up.SetFault(nil)
		f.await(full)
		for _, image := range images {
			assert.NoError(t, image.Read(t.Context(), f.store, Stored(""), ""))
		}
	})
}

func TestScrubRepairsWhatIsOutsideTheSetAndCountsItsReads(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		up := newRegistry(t)
		image := up.images(t, "app", "app", 1)[0]
		f := run(t, store.Options{}, Plan{Set: "a"}, leading(up))
		image.Copy(t, f.store, Stored("app"), "v1")
		storetest.FlipBit(t, f.path, image.Layer(), 0)
		paced := 0
		result := f.sweep(t.Context(), func(_ context.Context, n int) error { paced += n; return nil })
		assert.Equal(t, ScrubResult{Checked: 4, Damaged: 1, Repaired: 1}, result)
		assert.GreaterOrEqual(t, paced, 4*scrubSeekCost+3000)
		assert.NoError(t, image.Read(t.Context(), f.store, Stored("app"), "v1"))
	})
}
