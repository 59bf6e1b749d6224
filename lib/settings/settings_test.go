package settings_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/settings"
)

func parse(t *testing.T, text string) (settings.Settings, error) {
	document, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return settings.Parse(document)
}

func TestTypedSettingsBecomeCanonical(t *testing.T) {
	typed, err := os.ReadFile("testdata/typed.yaml")
	require.NoError(t, err)
	canonical, err := os.ReadFile("testdata/canonical.yaml")
	require.NoError(t, err)
	for _, text := range [][]byte{typed, canonical} {
		parsed, err := parse(t, string(text))
		require.NoError(t, err)
		encoded, err := json.Marshal(parsed)
		require.NoError(t, err)
		require.YAMLEq(t, string(canonical), string(encoded))
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	const managed, direct = "mode: Managed\n", "mode: Managed\nprimary: {upstream: {host: r}}\n"
	for text, want := range map[string]string{
		"[a]":                               "not an object",
		"mode: Direct":                      "mode:",
		"storage: {cache: true}":            "need mode Managed",
		managed:                             "storage.cache: must be true",
		managed + "storage: {cache: true}":  "storage.source: is required",
		managed + "primary: {upstream: {}}": "primary.upstream.host: is required",
		managed + "primary: {upstream: {Host: r}}":                                                              `unknown field "primary.upstream.Host"`,
		managed + "primary: {upstream: {host: r, auth: {auth: hunter2}}}":                                       "primary.upstream.auth.auth",
		managed + "primary: {upstream: {host: r, auth: {password: hunter2}}}":                                   "primary.upstream.auth: username and password go together",
		managed + "primary: {upstream: {host: r, auth: {username: u, password: 2222222}}}":                      "primary.upstream.auth.password: this number should be of type string",
		managed + "primary: {upstream: {host: r, mirrors: [{host: m, auth: {license: hunter2, username: u}}]}}": "mirrors[0].auth: give either",
		direct + "storage: {cache: 'yes'}":                                                                      "storage.cache: this string",
		direct + "storage: {size: 50GB}":                                                                        "storage.size:",
		direct + "storage: {reserve: -1Gi}":                                                                     "storage.reserve:",
		direct + "storage: {path: /}":                                                                           "storage.path:",
		direct + "storage: {nodeSelector: {'a b': c}}":                                                          "storage.nodeSelector:",
		direct + "storage: {source: {expectedDigests: -1}}":                                                     "storage.source.expectedDigests:",
		direct + "storage: {source: {images: [app]}}":                                                           "storage.source.images[0]:",
		direct + "storage: {source: {images: ['r/app:1']}}":                                                     `write "app:1"`,
		direct + "storage: {garbageCollection: {schedule: '@daily'}}":                                           "needs five",
		direct + "storage: {garbageCollection: {schedule: '0 25 * * *'}}":                                       "storage.garbageCollection.schedule:",
		direct + "storage: {garbageCollection: {schedule: '0 0 31 2 *'}}":                                       "never comes",
		"node: {staticPodDir: 'manifests'}":                                                                     "node.staticPodDir:",
		"node: {kubeletDir: '/a\"b'}":                                                                           "node.kubeletDir:",
		"proxy: {httpsProxy: 'u:hunter2@proxy'}":                                                                "proxy.httpsProxy:",
		"proxy: {httpsProxy: 'http://u:2222#hunter2@proxy'}":                                                    "write # as %23",
		"whitelistSourceRanges: ['::1']":                                                                        "whitelistSourceRanges[0]:",
		"ingressClass: a_b":                                                                                     "ingressClass:",
		"https: {mode: CustomCertificate}":                                                                      "https.customCertificate.secretName:",
	} {
		_, err := parse(t, text)
		require.ErrorContains(t, err, want, text)
		require.NotRegexp(t, "hunter2|2222222", settings.Refusal(err))
	}
}

func TestSettingsThatHelmCannotStoreAreRefused(t *testing.T) {
	list := func(count int, image func(i int) string) error {
		images := make([]string, count)
		for i := range images {
			images[i] = `"` + image(i) + `"`
		}
		_, err := settings.Parse([]byte(`{"mode": "Managed", "storage": {"cache": true, "source": {"images": [` + strings.Join(images, ",") + `]}}}`))
		return err
	}
	pinned := func(i int) string { return fmt.Sprintf("team/app%d@sha256:%x", i, sha256.Sum256(fmt.Append(nil, i))) }
	require.NoError(t, list(settings.MaxListedImages, func(i int) string { return fmt.Sprintf("team/app%d:v1.%d", i, i%100) }))
	require.NoError(t, list(2000, pinned))
	require.ErrorContains(t, list(4000, pinned), "shorten storage.source.images")
	require.ErrorContains(t, list(settings.MaxListedImages, func(i int) string { return fmt.Sprintf("%s:%d", strings.Repeat("a", 100), i) }), "the limits are")
}

func TestNoSettingsMeansUnmanaged(t *testing.T) {
	parsed, err := parse(t, "{}")
	require.NoError(t, err)
	require.EqualValues(t, "Unmanaged", parsed.Config().Mode)
}

func TestAFullNameIsRefusedEvenIfItsPortReadsAsATag(t *testing.T) {
	_, err := parse(t, "mode: Managed\nprimary: {upstream: {host: 'r:5000'}}\nstorage: {source: {images: ['r:5000@sha256:"+strings.Repeat("0f", 32)+"']}}")
	require.ErrorContains(t, err, "below the upstream's path")
}
