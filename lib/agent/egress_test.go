package agent

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http/httpproxy"
)

func TestTheProxyFileIsFollowedAndOutlivesItsDamage(t *testing.T) {
	path, e := t.TempDir()+"/proxy.json", new(egress)
	require.NoError(t, WriteEgress(path, httpproxy.Config{HTTPSProxy: "http://proxy.test", NoProxy: ".inside.test"}))
	require.NoError(t, e.load(path))
	require.NoError(t, os.Truncate(path, 5))
	require.ErrorContains(t, e.load(path), "damaged")
	for target, proxied := range map[string]bool{"https://outside.test": true, "https://r.inside.test": false, "http://outside.test": false} {
		proxy, err := e.choose(httptest.NewRequest("GET", target, nil))
		require.NoError(t, err)
		assert.Equal(t, proxied, proxy != nil, target)
	}

	require.NoError(t, WriteEgress(path, httpproxy.Config{}))
	require.NoError(t, e.load(path))
	assert.Nil(t, e.fromFile.Load())
}
