package settings_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/settings"
)

func FuzzParsingItsOwnResultChangesNothing(f *testing.F) {
	typed, err := os.ReadFile("testdata/typed.yaml")
	require.NoError(f, err)
	const direct = "mode: Managed\nprimary: {upstream: {host: r}}\n"
	for _, seed := range []string{
		string(typed), "{}", "[a]", direct,
		direct + "storage: {size: 50 Gi, reserve: 1G, path: /a/, nodeSelector: {a: b}}",
		direct + "storage: {source: {images: ['app:1', '/r/app:1']}}",
		direct + "storage: {garbageCollection: {schedule: '0 0 31 2 *'}}",
		"mode: Managed\nprimary: {upstream: {host: r, mirrors: [{host: m, auth: {license: key}}]}}",
		"node: {kubeletDir: '/a/../b'}", "proxy: {httpsProxy: 'http://u:p@proxy', noProxy: 'a, b'}",
		"whitelistSourceRanges: ['10.0.0.1/8']", "https: {mode: CustomCertificate}",
	} {
		document, err := yaml.YAMLToJSON([]byte(seed))
		require.NoError(f, err)
		f.Add(document)
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		parsed, err := settings.Parse(document)
		if err != nil {
			return
		}
		canonical, err := json.Marshal(parsed)
		require.NoError(t, err)
		parsed, err = settings.Parse(canonical)
		require.NoError(t, err, "%s", canonical)
		again, err := json.Marshal(parsed)
		require.NoError(t, err)
		require.Equal(t, string(canonical), string(again))
	})
}
