package replicate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/upstream"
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
