package watch

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"example.com/registry/tests/faulty"
)

func secretJSON(version int, value string) string {
	return fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"data":{"k":%q}}`, version, value)
}

func TestRunFollowsAnObjectThroughExpiryAndFailure(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		script := []struct {
			from   string
			status int
			body   string
		}{
			{"", 200, `{"metadata":{"resourceVersion":"1"},"items":[]}`},
			{"1", 200, `{"type":"ADDED","object":` + secretJSON(2, "YQ==") + `}{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}`},
			{"7", 200, `{"type":"DELETED","object":` + secretJSON(8, "YQ==") + `}{"type":"ERROR","object":{"code":410,"reason":"Expired"}}`},
			{"", 403, `{"code":403,"reason":"Forbidden","message":"not for you"}`},
			{"", 200, `{"metadata":{"resourceVersion":"9"},"items":[` + secretJSON(9, "Yg==") + `]}`},
		}
		var calls atomic.Int32
		network := faulty.NewNetwork(t)
		network.Serve("api.test:80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			call := int(calls.Add(1)) - 1
			if call >= len(script) {
				<-r.Context().Done()
				return
			}
			assert.Equal(t, "/api/v1/namespaces/ns/secrets", r.URL.Path)
			assert.Equal(t, "metadata.name=one", r.URL.Query().Get("fieldSelector"))
			assert.Equal(t, script[call].from, r.URL.Query().Get("resourceVersion"))
			w.WriteHeader(script[call].status)
			_, _ = io.WriteString(w, script[call].body)
		}))
		missing := errors.New("no kubeconfig yet")
		var loads atomic.Int32
		api := NewAPI(func() (*rest.Config, error) {
			if loads.Add(1) == 1 {
				return nil, missing
			}
			return &rest.Config{Host: "http://api.test", Dial: network.Dial, Proxy: http.ProxyURL(nil)}, nil
		})

		events := make(chan Event[Secret], 16)
		go Object[Secret]{API: api, Path: SecretsPath("ns"), Name: "one"}.Run(t.Context(), func(e Event[Secret]) { events <- e })

		require.ErrorIs(t, (<-events).Err, missing)
		assert.Zero(t, <-events)
		assert.Equal(t, "a", string((<-events).Object.Data["k"]))
		assert.Zero(t, <-events)
		assert.True(t, apierrors.IsForbidden((<-events).Err), "an expired version is not a failure, and a refusal is")
		assert.Equal(t, "b", string((<-events).Object.Data["k"]))
	})
}

func TestPatchReportsTheServersRefusal(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	api := NewAPI(func() (*rest.Config, error) { return &rest.Config{Host: server.URL}, nil })
	assert.True(t, apierrors.IsNotFound(api.Patch(t.Context(), "/x", types.MergePatchType, []byte("{}"))))
}
