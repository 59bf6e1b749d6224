package imageset

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
)

func FuzzRefsRoundTrip(f *testing.F) {
	sum := digest.FromString("1").String()
	for _, seed := range []string{"app/web:v1", " /app:v1\n", ":v1", "@" + sum, "app:v1@" + sum, "../app:v1", "host:5000/app:v1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseRef(text)
		if err != nil {
			return
		}
		again, err := ParseRef(ref.String())
		require.NoError(t, err)
		require.Equal(t, ref, again)
		require.True(t, ref.Repository == "" || oci.ValidRepository(ref.Repository))
		_, _, err = oci.ParseReference(ref.Reference())
		require.NoError(t, err)
	})
}

func FuzzListLosesNoImage(f *testing.F) {
	one, two := digest.FromString("1"), digest.FromString("2")
	f.Add(fmt.Sprintf(`{"m": {"a": %q, "b": %[1]q}}`, one), false)
	f.Add(fmt.Sprintf(`{"a/b": {"c": %q}, "a": {"b/c": %q}}`, one, two), false)
	f.Add("\ufeff"+`{"m": {"a": " v1"}, "n": null}`, true)
	f.Add("->"+platformList, true)
	f.Fuzz(func(t *testing.T, content string, tags bool) {
		name := platformList
		if tags {
			name = tagList
		}
		if strings.Contains(content, "\x00") {
			return // A tar cannot hold such a link.
		}
		refs, err := List(t.Context(), Platform, "r", []Filesystem{{blob("tar", archive(t, name, content))}})
		if err != nil {
			return
		}
		var modules map[string]map[string]string
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(content, "\ufeff")), &modules))
		want, got := map[string]bool{}, map[string]bool{}
		for _, images := range modules {
			for _, value := range images {
				want[strings.TrimSpace(value)] = true
			}
		}
		for _, ref := range refs {
			got[ref.Reference()] = true
		}
		require.Equal(t, want, got)
	})
}
