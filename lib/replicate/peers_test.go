package replicate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/storetest"
)

func TestStateThatIsCutOrTooLargeIsRefusedWhole(t *testing.T) {
	for name, padding := range map[string]int{"cut": 0, "too large": MaxStateSize >> 20} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"version": "1", "inventory": {"repositories": [`)
			for range padding {
				_, _ = io.WriteString(w, strings.Repeat(" ", 1<<20))
			}
			if padding > 0 {
				_, _ = io.WriteString(w, "]}}")
			}
		}))
		t.Cleanup(server.Close)
		client, err := upstream.New(upstream.Endpoint{Scheme: "http", Host: server.Listener.Addr().String(), Direct: true}, upstream.Options{})
		require.NoError(t, err)
		reply, _, err := ask(t.Context(), client, "")
		assert.ErrorContains(t, err, "at most 64 MiB", name)
		assert.Zero(t, reply, name)
	}
}

func TestCollectedImageIsNoSingleCopyUntilItIsPushedAgain(t *testing.T) {
	t.Parallel()
	leader := storetest.Open(t, store.Options{})
	image := storetest.New("old").Push(t, leader, app, "")
	own := leader.Inventory()
	record := own.Repositories[0].Manifests[0].ManifestRecord

	collector := storetest.Open(t, store.Options{Protection: -1})
	image.Copy(t, collector, app, "")
	require.NoError(t, collector.ApplyManifest(app, record))
	removed, err := collector.Remove(t.Context(), []store.Sighting{{Repository: app, Image: collector.Inventory().Repositories[0].Manifests[0]}})
	require.NoError(t, err)
	require.Len(t, removed, 1)
	peers := []*store.Inventory{new(collector.Inventory())}
	assert.Zero(t, singleCopies(&own, peers))

	image.Push(t, leader, app, "")
	assert.Equal(t, 1, singleCopies(new(leader.Inventory()), peers))
}
