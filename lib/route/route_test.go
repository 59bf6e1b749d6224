package route

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
)

const spec = `{"cache":true,"backends":[
 {"name":"Storage","host":"10.0.0.1:4281","path":"/system/deckhouse","ca":"STORE","auth":{"secretRef":{"name":"registry-resolved-auth","key":"s"}},
  "mirrors":[{"host":"10.0.0.2:4281","path":"/system/deckhouse","failover":true},{"host":"old.test","path":"/d8","scheme":"HTTP"}]},
 {"name":"Upstream","host":"Up.Test","path":"/deckhouse/ee/","auth":{"secretRef":{"name":"registry-resolved-auth","key":"u"}},
  "mirrors":[{"host":"mirror.test:5000","failover":true},{"host":"up.test","path":"/deckhouse/ee/copy"}]}],
 "additionalRoutes":[
 {"match":"vendor.test","host":"a.test","path":"/virt","mirrors":[{"host":"b.test"}]},
 {"match":"vendor.test:8443","host":"c.test","auth":{"username":"me","password":"inline"}}]}`

func secret() map[string][]byte {
	return map[string][]byte{
		"s": []byte(base64.StdEncoding.EncodeToString([]byte("registry-ro:read"))),
		"u": []byte(base64.StdEncoding.EncodeToString([]byte("license-token:a:b"))),
	}
}

func compile(spec string) (*Table, error) {
	layout, err := Resolve([]byte(spec), secret())
	if err != nil {
		return nil, err
	}
	return Compile(layout, "EXTRA")
}

func TestDecide(t *testing.T) {
	table, err := compile(spec)
	require.NoError(t, err)
	for _, c := range []struct {
		ns, repository string
		way            Way
		relative, host string
	}{
		{"", "system/deckhouse", ToPrimary, "", ""},
		{platform.InClusterHost, "system/deckhouse/modules/a", ToPrimary, "modules/a", ""},
		{"", "system/deckhouse-x", ToOrigin, "system/deckhouse-x", "up.test"},
		{"UP.test:443", "deckhouse/ee/install", ToPrimary, "install", ""},
		{"up.test", "deckhouse/ee/copy/install", ToPrimary, "install", ""},
		{"up.test", "deckhouse/eee", ToOrigin, "deckhouse/eee", "up.test"},
		{"up.test", "system/deckhouse", ToOrigin, "system/deckhouse", "up.test"},
		{"mirror.test:5000", "any/thing", ToPrimary, "any/thing", ""},
		{"old.test:80", "d8/a", ToPrimary, "a", ""},
		{"old.test", "other", ToOrigin, "other", "old.test"},
		{"10.0.0.2:4281", "system/deckhouse/a", ToPrimary, "a", ""},
		{"vendor.test", "app", ToRoute, "app", "a.test"},
		{"vendor.test:8443", "app", ToRoute, "app", "c.test"},
		{"vendor.test:9", "app", Nowhere, "", ""},
		{"mirror.test", "app", Nowhere, "", ""},
		{"a.test", "virt/app", Nowhere, "", ""},
		{"127.0.0.1:5001", "system/deckhouse", Nowhere, "", ""},
	} {
		got := table.Decide(c.ns, c.repository)
		require.Equal(t, c.way, got.Way, c)
		assert.Equal(t, c.relative, got.Repository, c)
		switch c.way {
		case ToOrigin:
			assert.Equal(t, c.host, got.Host.Origin.String(), c)
		case ToRoute:
			assert.Equal(t, c.host, got.Host.Sources[0][0].Host, c)
		}
	}
}

func TestSourcesKeepTheirOrderAndTheirOwnCredentials(t *testing.T) {
	table, err := compile(spec)
	require.NoError(t, err)
	var tiers [][]string
	for _, tier := range table.Primary {
		var names []string
		for _, e := range tier {
			names = append(names, e.String()+" "+e.Password+" "+e.CA)
		}
		tiers = append(tiers, names)
	}
	assert.Equal(t, [][]string{
		{"10.0.0.1:4281/system/deckhouse read STORE", "10.0.0.2:4281/system/deckhouse  "},
		{"up.test/deckhouse/ee a:b \nEXTRA"},
		{"mirror.test:5000  \nEXTRA"},
	}, tiers)
	assert.Equal(t, table.Primary[0], table.Replicas)
	assert.True(t, table.Replicas[1].Direct)
	assert.Equal(t, "inline", table.Hosts["vendor.test:8443"].Sources[0][0].Password)
}

func TestWithoutAnUpstreamOtherRepositoriesGoNowhere(t *testing.T) {
	table, err := compile(`{"backends":[{"name":"Storage","host":"10.0.0.1:4281","path":"/system/deckhouse"}]}`)
	require.NoError(t, err)
	assert.Equal(t, Nowhere, table.Decide("", "other").Way)
	table, err = compile(`{}`)
	require.NoError(t, err)
	assert.Empty(t, table.Hosts)
}

func TestDockerHubIsKnownByTheNameThatImagesUse(t *testing.T) {
	table, err := compile(`{"backends":[{"name":"Upstream","host":"registry-1.docker.io","path":"/acme"}]}`)
	require.NoError(t, err)
	assert.Equal(t, ToPrimary, table.Decide("docker.io", "acme/app").Way)
	assert.Equal(t, ToOrigin, table.Decide("docker.io", "library/nginx").Way)
}

func TestABadLayoutIsRefusedByName(t *testing.T) {
	for want, spec := range map[string]string{
		"read the layout":     `{"backends":7}`,
		`no key "gone"`:       `{"backends":[{"host":"a.test","auth":{"secretRef":{"name":"registry-resolved-auth","key":"gone"}}}]}`,
		`Secret "other"`:      `{"backends":[{"host":"a.test","auth":{"secretRef":{"name":"other","key":"u"}}}]}`,
		"backends[0]: name":   `{"backends":[{"name":"Peer","host":"a.test"}]}`,
		"host is not":         `{"backends":[{"name":"Upstream","host":"../etc"}]}`,
		"repository prefix":   `{"backends":[{"name":"Upstream","host":"a.test","path":"/a/../b"}]}`,
		"login is not base64": `{"backends":[{"name":"Upstream","host":"a.test","auth":{"auth":"%"}}]}`,
		`match "_default"`:    `{"additionalRoutes":[{"match":"_default","host":"a.test"}]}`,
		"already taken":       `{"backends":[{"name":"Upstream","host":"a.test"}],"additionalRoutes":[{"match":"A.test:443","host":"b.test"}]}`,
	} {
		_, err := compile(spec)
		assert.ErrorContains(t, err, want)
	}
}
