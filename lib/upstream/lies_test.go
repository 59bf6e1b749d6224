package upstream

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/tests/faulty"
)

var auditing = GroupOptions{VerifyBelow: 1000, Audit: true}

// fetch reads as containerd does: no further than one byte past the size in the manifest.
func (w world) fetch(group *Group, like source) (sound bool) {
	blob, err := group.Blob(w.Context(), "app", like.BlobDigest, oci.Range{})
	require.NoError(w, err)
	data, err := io.ReadAll(io.LimitReader(blob, blobSize+1))
	require.NoError(w, err)
	closeBody(blob)
	synctest.Wait()
	return slices.Equal(like.Blob, data)
}

func flipped(blob []byte) []byte {
	blob[len(blob)/3] ^= 1
	return blob
}

func TestAWrongLayerFailsOnePullHoweverLateTheNext(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"a bit":  flipped,
		"short":  func(blob []byte) []byte { return blob[:blobSize/2] },
		"longer": func(blob []byte) []byte { return append(blob, blob...) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				liar, honest := w.source("liar.test", nil), w.source("honest.test", nil)
				liar.Blob = damage(liar.Blob)
				group := inOrder(auditing, liar, honest)
				assert.False(w, w.fetch(group, honest))
				assert.ErrorIs(w, group.States()[0].Failure, errWrongBytes)

				time.Sleep(time.Hour)
				group.Recheck(w.Context())
				require.Nil(w, group.States()[0].Failure, "it is still good for other blobs")
				honest.Set(faulty.Cut(blobSize / 4))
				assert.True(w, w.fetch(group, honest))

				liar.Blob = honest.Blob
				honest.stop()
				assert.True(w, w.fetch(group, honest), "it stays the last resort")
			})
		})
	}
}

func TestSourcesBlamedTogetherAreThenToldApart(t *testing.T) {
	inWorld(t, func(w world) {
		liar, honest := w.source("liar.test", faulty.Cut(blobSize/2)), w.source("honest.test", nil)
		liar.Blob = flipped(liar.Blob)
		group := inOrder(auditing, liar, honest)
		assert.False(w, w.fetch(group, honest))
		liar.Set(nil)
		assert.False(w, w.fetch(group, honest))
		assert.True(w, w.fetch(group, honest))
	})
}

func TestAReaderThatLeavesEarlyBlamesNoSoundSource(t *testing.T) {
	inWorld(t, func(w world) {
		first := w.source("a.test", nil)
		group := inOrder(auditing, first, w.source("b.test", nil))
		blob, err := group.Blob(w.Context(), "app", first.BlobDigest, oci.Range{})
		require.NoError(w, err)
		_, err = io.CopyN(io.Discard, blob, blobSize/2)
		require.NoError(w, err)
		closeBody(blob)
		synctest.Wait()
		assert.Nil(w, group.States()[0].Failure)
	})
}

func TestNothingIsHashedWhereItCouldChangeNothing(t *testing.T) {
	inWorld(t, func(w world) {
		outside, replica := w.source("a.test", nil), w.sourceAt(Endpoint{Host: "b.test", Direct: true}, nil)
		outside.Blob, replica.Blob = flipped(outside.Blob), flipped(replica.Blob)
		for _, group := range []*Group{inOrder(auditing, outside), inOrder(auditing, replica, outside)} {
			w.fetch(group, outside)
			assert.Nil(w, group.States()[0].Failure)
		}
	})
}

func TestAReplicaThatCutsBeforeDamageCostsNothingAndIsSoonUsedAgain(t *testing.T) {
	for _, at := range []int{0, 1, 999, 1000, 1001, 32 << 10, 64 << 10, blobSize - 1} {
		inWorld(t, func(w world) {
			damaged, sound := w.sourceAt(Endpoint{Host: "a.test", Direct: true}, faulty.Cut(at)), w.source("b.test", nil)
			group, started := inOrder(auditing, damaged, sound), time.Now()
			assert.True(w, w.fetch(group, sound), at)
			assert.Zero(w, time.Since(started))
			require.Len(w, sound.Requests(""), 1)
			resumed, _ := oci.ParseRange(sound.Requests("")[0].Header.Get("Range"))
			assert.EqualValues(w, at, resumed.Offset)

			time.Sleep(minRest)
			group.Recheck(w.Context())
			assert.Nil(w, group.States()[0].Failure)
		})
	}
}
